"""The texts of an agent's steps share their parts, and what is remembered never changes how a text is split."""

import pickle
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import genai_nb as gn
from genai_nb.entities.sharing_span import footprint
from genai_nb.store.tracing.traces import TraceWrite
from genai_nb.values import json_parts
from genai_nb.values.json import dumps
from genai_nb.values.json_parts import parts_of, split

SYSTEM = {"role": "system", "content": "The same rules for every conversation. " * 30}
BITS = ["word ", '"', "\\", '\\"', '},{"', "\n", "北京", "x" * 95]


def some_message(rng):
    return {"content": "".join(rng.choices(BITS, k=rng.randrange(9))), "n": rng.choice([1, True, 1.0])}


def texts_of_a_conversation(seed):
    rng, messages = random.Random(seed), [SYSTEM]
    for _ in range(150):
        messages.append(some_message(rng))
        if len(messages) > 2 and rng.random() < 0.2:
            at = rng.randrange(1, len(messages))
            messages[at : at + 1] = rng.choice([[], [some_message(rng)]])
        yield dumps(rng.choice([{"messages": messages}, {"messages": messages, "tools": [SYSTEM]}]))


@pytest.mark.parametrize("most", [30_000, json_parts.MAX_CHARACTERS])
def test_conversations_that_run_at_once_are_split_as_if_nothing_were_remembered(monkeypatch, most):
    monkeypatch.setattr(json_parts, "MAX_CHARACTERS", most)

    def converse(seed):
        for text in texts_of_a_conversation(seed):
            held = split(text)
            assert (list(held.parts), str(held), len(held)) == (parts_of(text), text, len(text))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(8)))


def test_no_string_is_parted():
    for text in texts_of_a_conversation(0):
        assert all(part.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 0 for part in parts_of(text))


@pytest.mark.parametrize("content", ["Short.", "A long message. " * 20])
def test_histories_that_take_turns_are_not_searched_again_from_their_start(monkeypatch, content):
    searched = []
    monkeypatch.setattr(json_parts, "parts_of", lambda text: searched.append(len(text)) or parts_of(text))
    histories = [[SYSTEM] for _ in range(3)]
    whole = 0
    for step in range(400):
        for number, history in enumerate(histories):
            history.append({"role": "user", "content": f"{number} {step} {content}"})
            whole += len(split(dumps(history)))
    assert sum(searched) < whole / 5


def test_only_so_much_is_remembered(monkeypatch):
    monkeypatch.setattr(json_parts, "MAX_CHARACTERS", 20_000)
    for n in range(200):
        split(dumps([n % 3, SYSTEM, f"{n} " * 500]))
    memory = json_parts._memory
    texts = [earlier.text for recent in memory.recent.values() for earlier in recent]
    assert sum(map(len, [*memory.parts, *texts])) < 45_000


def test_an_open_trace_holds_its_history_once():
    messages = [{"role": "user", "content": f"Message {n}. " * 200} for n in range(100)]
    with gn.start_span("agent"):
        tracemalloc.start()
        try:
            for step in range(100):
                with gn.start_span("chat") as span:
                    span.set_inputs(messages[:step])
                    span.set_outputs({"state": messages[: step + 1]})
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert held < 20 * len(dumps(messages))  # Each span's whole text would be 100 times.


def test_a_span_that_holds_parts_is_like_the_stored_one():
    with gn.start_span("chat") as live:
        live.set_inputs([SYSTEM, SYSTEM])
    [ended] = live.recording.to_trace().data.spans
    [stored] = gn.get_trace(live.trace_id).data.spans
    assert ended == stored == pickle.loads(pickle.dumps(ended))
    assert (repr(ended), ended.inputs) == (repr(stored), [SYSTEM, SYSTEM])
    ended.inputs_json = "1"
    assert ended.inputs == 1 and ended != stored


def test_a_waiting_trace_weighs_its_history_once_and_a_forwarded_span_weighs_all_of_it():
    messages = [{"role": "user", "content": f"Weighed {n}. " * 200} for n in range(50)]
    with gn.start_span("agent") as root:
        for step in range(1, 51):
            gn.start_span_no_context("chat", parent_span=root, inputs=messages[:step]).end()
    trace, history = root.recording.to_trace(), len(dumps(messages))
    assert history < TraceWrite(trace.info, trace.data.spans).size < 2 * history
    assert footprint(trace.data.spans[-1]) > history


def test_a_waiting_trace_weighs_a_document_that_was_split_before_and_after_masking():
    document = "A document of its own. " * 5000
    with gn.start_span("read") as span:
        span.set_inputs({"document": document, "note": "password=hunter22x"})
    trace = span.recording.to_trace()
    assert "hunter22x" not in trace.data.root.inputs_json
    assert TraceWrite(trace.info, trace.data.spans).size > len(document)
