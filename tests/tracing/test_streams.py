import asyncio

import pytest

import genai_nb as gn
from genai_nb.tracing import streams
from tests import processes
from tests.tracing.test_trace import last, leaf, tree


def test_a_generator_has_an_event_for_each_item_and_does_not_capture_its_consumers_spans():
    @gn.trace(output_reducer="".join)
    def stream():
        with gn.start_span("inside"):
            yield "Pa"
            yield leaf("ris")

    with gn.start_span("consumer"):
        for _ in stream():
            leaf(0)
    trace = last()
    span = trace.search_spans(name="stream")[0]
    assert span.outputs == "Paris"
    assert [event.name for event in span.events] == ["mlflow.chunk.item.0", "mlflow.chunk.item.1"]
    expected = [("", "consumer"), *[("consumer", "leaf")] * 2, ("consumer", "stream"), ("inside", "leaf")]
    assert tree(trace) == [*expected, ("stream", "inside")]


def test_send_throw_and_return_pass_through():
    @gn.trace
    def talk():
        try:
            yield (yield "first") * 2
        except KeyError:
            yield "caught"
        return "done"

    stream = talk()
    assert [next(stream), stream.send(21), stream.throw(KeyError())] == ["first", 42, "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert last().outputs == ["first", 42, "caught"]


def test_a_stream_that_fails_keeps_what_it_gave():
    @gn.trace
    def stream():
        yield 1
        raise OSError("cut")

    with pytest.raises(OSError, match="cut"):
        list(stream())
    assert (last().info.state, last().outputs) == ("ERROR", [1])


@pytest.mark.parametrize("lingers", [*range(6), 50])
def test_nested_async_streams_that_are_left_early_nest_and_are_stored(lingers, caplog):
    cleaned = []

    @gn.trace
    async def inner():
        try:
            for i in range(10):
                yield i
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    @gn.trace
    async def outer():
        async for i in inner():
            yield i * 10

    async def consume():
        async for item in outer():
            if item == 20:
                break
        for _ in range(lingers):  # the loop shuts down before, during or after the closing of the streams
            await asyncio.sleep(0)

    with asyncio.Runner() as runner:  # not `asyncio.run`, which nest_asyncio may have replaced in an earlier test
        runner.run(consume())
    (trace,) = gn.search_traces(return_type="list")
    root, child = trace.data.spans
    assert tree(trace) == [("", "outer"), ("outer", "inner")]
    assert (root.outputs, child.outputs, trace.info.state) == ([0, 10, 20], [0, 1, 2], "OK")
    assert root.events[-1].timestamp <= child.end_time_ns <= root.end_time_ns
    assert not caplog.records
    assert cleaned or lingers < 50


def test_an_endless_stream_is_recorded_only_up_to_the_limit_of_one_value(monkeypatch):
    monkeypatch.setattr(streams, "MAX_VALUE_BYTES", 2500)

    @gn.trace
    def pages():
        yield from ["x" * 1000] * 50

    assert len(list(pages())) == 50
    assert last().outputs == ["x" * 1000] * 2 + ["<the further items are over the limit for one value>"]


def test_outputs_that_a_span_processor_removes_do_not_stay_in_the_events():
    @gn.trace
    def stream():
        yield "ada@example.org"

    with gn.tracing.configure(span_processors=[lambda span: span.set_outputs("hidden")]):
        list(stream())
    assert last().outputs == "hidden"
    assert b"ada@" not in processes.stored_bytes()
