"""What has been masked once is not searched again, and that never changes what is stored."""

import random

import pytest

import genai_nb as gn
from genai_nb.values import masking
from genai_nb.values.json import dumps, loads, masked
from genai_nb.values.masking import known, prefilter, repeats

SECRET = "q7Lm2Xv9Rt4Zp8Kw"
SUSPECTS = [
    {"password": SECRET},
    {"content": f"password: {SECRET}"},
    {"content": f'{{"api_key":"{SECRET}"}},{{'},
    {"content": "ends with Known4Secret9},{", "next": 1},
    {"content": f"密码是 {SECRET}"},
    {"name": "api_key", "between": [{"a": 1}, {"b": 2}], "value": SECRET},
    {"credentials": [{"id": f"{SECRET}{n}"} for n in range(5)]},
    {"content": f"postgres://app:{SECRET}@db/shop"},
    {"content": f"It repeats {SECRET}."},
    {"api_key": "x" * 120 + SECRET},
    {"content": "a long line " * 20 + "Known4Secret9},{"},
]


def history(count):
    return [{"role": "user", "content": f"Message {n}. " + "Nothing to hide. " * 20} for n in range(count)]


def recorded(messages):
    with gn.start_span("chat") as span:
        span.set_inputs({"messages": messages})
    return gn.get_trace(span.trace_id).inputs["messages"]


@pytest.mark.parametrize("seed", range(5))
def test_it_masks_as_if_nothing_were_remembered(seed, monkeypatch):
    rng, plain, messages = random.Random(seed), history(30), []
    for _ in range(150):
        messages.insert(rng.choice([len(messages), 0]), rng.choice(SUSPECTS if rng.random() < 0.1 else plain))
        messages = [item for item in messages if rng.random() < (0.7 if item in SUSPECTS else 0.97)]
        text = dumps(rng.choice([messages, {"messages": messages}, {"secrets": messages, "tools": plain[:5]}]))
        if rng.random() < 0.1:
            monkeypatch.setattr(known, "_remembered", dict.fromkeys(rng.sample([SECRET, "Known4Secret9},{"], 1)))
        before = dict(known._remembered)
        with monkeypatch.context() as unaided:
            unaided.setattr(known, "_remembered", before)
            unaided.setattr(repeats, "suspects", lambda items: [True] * len(items))
            expected = masking.current.value(loads(text))
        assert loads(masked(text)) == expected


def test_a_growing_history_is_searched_about_once(monkeypatch):
    searched = []
    search = prefilter.may_hold_credential
    monkeypatch.setattr(prefilter, "may_hold_credential", lambda text, *_: searched.append(len(text)) or search(text))
    messages = history(200)
    for step in range(200):
        masked(dumps({"messages": messages[:step], "tools": messages[:10]}))
    assert sum(searched) < 4 * len(dumps(messages))


def test_a_message_that_is_changed_in_place_is_recorded_and_masked_as_it_now_is():
    messages = [item | {"n": 1, "parts": ["a"]} for item in history(20)]
    assert recorded(messages) == recorded(messages) == messages
    messages[3]["n"] = True
    messages[6]["n"] = 1.0
    messages[4]["parts"].append("b")
    messages[5]["role"] = messages[5].pop("role")
    assert dumps(recorded(messages)) == dumps(messages)
    messages[2]["content"] += f"password: {SECRET}"
    assert SECRET not in dumps(recorded(messages))


def test_a_secret_that_becomes_known_is_masked_in_a_message_that_was_passed_before(monkeypatch):
    messages = [{"role": "user", "content": f"It repeats {SECRET}."}, *history(20)]
    assert recorded(messages) == recorded(messages) == messages
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    assert SECRET not in dumps(recorded(messages))
    monkeypatch.delenv("SHOP_API_KEY")
    assert recorded(messages) == messages
    assert SECRET not in dumps(recorded([*messages, {"api_key": SECRET}]))


def test_new_settings_apply_to_messages_that_were_passed_before(monkeypatch):
    messages = [*history(20), {"password": "hunter-42"}]
    assert recorded(messages)[:-1] == messages[:-1]
    monkeypatch.setattr(masking, "current", masking.Masker(hook=str.upper, keep=frozenset(["password"])))
    *others, last = recorded(messages)
    assert last == messages[-1] and [item["content"] for item in others] == [m["content"].upper() for m in history(20)]


def test_only_so_much_text_is_remembered(monkeypatch):
    monkeypatch.setattr(repeats, "MAX_CHARACTERS", 50_000)
    for n in range(100):
        masked(dumps([{"content": f"{n} {item}"} for item in history(10)]))
    assert sum(map(len, repeats._memory.passed)) < 60_000
