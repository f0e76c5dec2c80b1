"""A search finds the same whether a value is stored whole or in pieces."""

import json
import random
import re

import pytest

import genai_nb as gn
from genai_nb.entities import SpanStatus
from genai_nb.exceptions import InvalidInput
from genai_nb.store.query import pages, span_scan
from genai_nb.store.query.filters import MAX_NESTING, join
from genai_nb.store.tracing import trace_search
from genai_nb.values.json import dumps
from genai_nb.values.json_cuts import uncut_part
from tests.store.test_pieces import all_pieces, message, some_value


def record(name, inputs=None, outputs=None, attributes=None):
    gn.start_span_no_context(name, inputs=inputs, attributes=attributes).end(outputs=outputs)


def row_by_row(store, condition):
    """The keys of the traces that meet a condition as it is written, with no scan before it. The newest is first."""
    with store.read() as db:
        sql = f"SELECT id FROM traces t WHERE {condition.text} ORDER BY start_ms DESC, id DESC"
        return [key for (key,) in db.execute(sql, condition.parameters)]


def filtered(text):
    """The names of the traces found. Neither the scan nor a limit, which cuts the scan short, may change them."""
    store = gn.store.current()
    every, *pages_of = (gn.search_traces(filter_string=text, return_type="list", max_results=n) for n in (None, 1, 3))
    assert pages_of == [every[:1], every[:3]]
    expected = pages.trace_ids(store, row_by_row(store, trace_search.matching(text)))
    assert [trace.info.trace_id for trace in every] == expected
    return sorted(trace.info.name for trace in every)


def searched(store, text):
    condition = pages.searched(store, text)
    keys = pages.of_traces([condition], None, False).first(store, -1)
    assert keys == row_by_row(store, condition)
    return sorted(gn.get_trace(trace_id).info.name for trace_id in pages.trace_ids(store, keys))


def test_the_uncut_part_of_any_stretch_lies_within_one_piece():
    rng = random.Random(0)
    for _ in range(300):
        text = dumps([some_value(rng), "z" * rng.randrange(1990, 2010) + "\\\n\\n\n" * 5])
        cut = all_pieces(text)
        at = len("".join(cut[: rng.randrange(len(cut))]))
        part = uncut_part([text[max(0, at - rng.randrange(9)) : at + rng.randrange(9)]])
        assert any(part in piece for piece in cut)


def test_filters_find_text_in_groups_and_across_cuts():
    values = {str(count): [message(n) for n in range(count)] for count in (1, 5, 20, 300)}
    for name, value in values.items():
        record(name, value)
    rng = random.Random(0)
    patterns = ["%m-3 %", "%m-19 %", "%m-100 %", "%m-299 %", "%m-1 %m-19 %", "%m-19 %m-1 %", "%user_,_content%", "%17%"]
    patterns += ["[{%", "m-0%", "%}]", "%" + values["20"][9]["content"][-6:] + "_},{_role%", f"%{rng.random()}%"]
    for pattern in patterns:
        wanted = re.compile(re.escape(pattern).replace("%", ".*").replace("_", "."))
        expected = sorted(name for name, value in values.items() if wanted.fullmatch(dumps(value)))
        assert filtered(f"trace.text LIKE '{pattern}'") == filtered(f"span.inputs LIKE '{pattern}'") == expected
        assert filtered(f"trace.text ILIKE '{pattern.upper()}'") == expected
        assert filtered(f"trace.text NOT LIKE '{pattern}'") == sorted(values.keys() - expected)
        assert filtered(f"span.outputs LIKE '{pattern}'") == []
    assert filtered("trace.text LIKE '[1%'") == []  # The ids of pieces are not text.
    assert filtered("trace.text RLIKE 'm-4 .*m-19 '") == ["20", "300"]


@pytest.mark.parametrize("padding", [0, 40])
def test_any_stretch_of_a_text_is_found_in_just_the_values_that_have_it(fresh_store, padding):
    rng = random.Random(0)
    texts = {str(n): "".join(rng.choices("qzQZéÉжЖ北 !*[?", k=30)) for n in range(20)}
    for name, text in texts.items():
        record(name, [*(message(n) for n in range(padding)), text])
    for text in texts.values():
        at = rng.randrange(20)
        stretch = text[at : at + rng.randrange(3, 10)]
        exact = sorted(name for name in texts if stretch in texts[name])
        any_case = sorted(name for name in texts if stretch.lower() in texts[name].lower())
        assert filtered(f"trace.text LIKE '%{stretch}%'") == exact
        assert filtered(f"span.inputs ILIKE '%{stretch.swapcase()}%'") == any_case
        assert searched(fresh_store, stretch.swapcase()) == any_case


def test_a_pattern_with_no_text_finds_a_span_with_no_values():
    record("bare")
    assert filtered("trace.text LIKE '%%'") == ["bare"]


def test_a_span_whose_error_is_plain_text_can_be_ruled_out():
    record("long", [message(n) for n in range(20)])
    failed = gn.start_span_no_context("failed", inputs=[1, 2, 3])
    failed.end(status=SpanStatus("ERROR", "The tool timed out."))
    assert filtered("span.content NOT LIKE '%m-3 %'") == ["failed"]
    assert filtered("span.content NOT ILIKE '%TIMED%'") == ["long"]


@pytest.mark.parametrize("padding", [0, 40])
def test_chinese_is_found_in_json_that_a_string_holds(fresh_store, padding):
    others = [message(n) for n in range(padding)]
    escaped = json.dumps({"city": "去北京 😀"})
    record("plain", [{"content": "去北京 😀"}, *others])
    record("escaped", [{"arguments": escaped}, *others])
    record("upper", outputs=[re.sub(r"(?<=\\u)\w{4}", lambda digits: digits[0].upper(), escaped), *others])
    record("key", [{"北京": 1}, *others], attributes={"note": "南京"})
    record("neither", [json.dumps("南京"), *others])
    for text in ("去北京", "北京 😀"):
        for operator in ("LIKE", "ILIKE"):
            assert filtered(f"trace.text {operator} '%{text}%'") == ["escaped", "plain", "upper"]
    assert searched(fresh_store, "北京") == ["escaped", "plain", "upper"]
    assert searched(fresh_store, "content") == []
    assert len(searched(fresh_store, "M-3 ")) == (5 if padding else 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_page_is_the_same_however_far_the_scan_gets(fresh_store, monkeypatch, seed):
    monkeypatch.setattr(span_scan, "_MOST_AT_ONCE", 7)
    monkeypatch.setattr(span_scan, "_MOST_SUSPECTS", 25)
    rng, late = random.Random(seed), []

    def some_inputs():
        start = rng.randrange(40)
        return rng.choice([f"note {start}", [message(n) for n in range(start, start + rng.choice([5, 40, 300]))]])

    for number in range(40):  # Traces are stored in another order than they began in, and some get a span later.
        root = gn.start_span_no_context(str(number), inputs=some_inputs(), start_time_ns=rng.randrange(10**12))
        spans = [gn.start_span_no_context("step", parent_span=root, inputs=some_inputs()) for _ in range(3)]
        spans[0].end(outputs=some_inputs())
        spans[1].end()
        root.end()
        late.append(spans[2])
    gn.flush_trace_async_logging()
    for span in rng.sample(late, len(late)):
        span.end()
    counts = set()
    messages = [f"m-{n} " for n in rng.sample(range(45), 8)]
    for text in ("note 7", "note 1", *messages, "m-330 ", "m-60 %m-61 ", "m-61 %m-60 ", "absent", ""):
        for condition in (trace_search.matching(f"trace.text LIKE '%{text}%'"), pages.searched(fresh_store, text)):
            conditions = [trace_search.matching("name != '3'"), condition]
            expected = row_by_row(fresh_store, join("AND", conditions))
            listing = pages.of_traces(conditions, None, False)
            for limit in (0, 1, 2, 5, 20, 100):
                assert listing.first(fresh_store, limit) == expected[:limit]
            assert listing.first(fresh_store, -1) == expected
            counts.add(len(expected))
    assert len(counts) > 4


def test_a_search_of_a_few_traces_does_not_scan_the_store(monkeypatch):
    scans, scan = [], span_scan._scan
    monkeypatch.setattr(span_scan, "_scan", lambda *arguments: scans.append(1) or scan(*arguments))
    for _ in range(100):
        record("other", "zebra")
    gn.set_experiment("small")
    record("ours", "zebra")
    assert len(gn.search_traces(filter_string="trace.text LIKE '%zebra%'")) == 1 and not scans
    assert len(gn.search_traces(["0"], "trace.text LIKE '%zebra%'")) == 100 and scans


def test_a_deeply_nested_search_is_answered_or_refused_as_a_filter():
    record("found", "北京 zebra")
    text, answered = "trace.text ILIKE '%北京%'", 0
    for depth in range(MAX_NESTING):
        text = f"name != 'x' AND ({text})" if depth % 2 else f"name = 'x' OR ({text})"
        try:
            found = gn.search_traces(filter_string=f"trace.text LIKE '%zebra%' AND ({text})", return_type="list")
        except InvalidInput as error:
            assert "nested" in str(error)
        else:
            answered += len(found) == 1
    assert answered >= 4
