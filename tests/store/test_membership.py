"""A filter finds the same traces in the form for few matches and in that for many."""

import json
import random

import pytest

import genai_nb as gn
from genai_nb.exceptions import InvalidInput
from genai_nb.store.query import membership, pages
from genai_nb.views.tracing.trace_table import ExperimentTraces
from tests.views.screen import Screen

VALUES = ["yes", "No", "maybe", "5", "", "好", True, False, 5, 1, 0, -2.5, 0.25, ["a"], {"k": 1}]


@pytest.fixture(params=["few", "many"])
def form(request, monkeypatch):
    monkeypatch.setattr(membership, "FEW", 1000 if request.param == "few" else 0)


def record(count):
    """Each trace's id, with its tag, its feedback and its run, any of which may be None."""
    dice, made, app = random.Random(count), {}, gn.trace(lambda: None)
    for part in range(3):
        run_id = gn.start_run().info.run_id if part else None
        for _ in range(count // 3):
            tag, value = dice.choice([None, "a", "b", "7"]), dice.choice([None, *VALUES])
            with gn.tracing.context(tags={"t": tag} if tag else {}):
                app()
            trace_id = gn.get_last_active_trace_id()
            if value is not None:
                gn.log_feedback(trace_id=trace_id, name="f", value=value)
            made[trace_id] = (tag, value, run_id)
        gn.end_run()
    return made


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def test_both_forms_agree_with_plain_python(form):
    made = record(150)
    run_id = list(made.values())[75][2]

    def number(value):
        return isinstance(value, int | float)

    models = {
        "tags.t = 'a'": lambda t, v, r: t == "a",
        "tags.t != 'a'": lambda t, v, r: t not in (None, "a"),
        "tags.t = 'absent'": lambda t, v, r: False,
        "NOT tags.t = 'absent'": lambda t, v, r: True,
        "tags.t > 3": lambda t, v, r: t == "7",
        f"run_id = '{run_id}'": lambda t, v, r: r == run_id,
        f"NOT run_id = '{run_id}'": lambda t, v, r: r != run_id,
        "feedback.f = 'no'": lambda t, v, r: v == "No" or v is False,
        "feedback.f = true": lambda t, v, r: v == "yes" or v is True,
        "feedback.f = '5'": lambda t, v, r: v in ("5", 5),
        "feedback.f = '[\"a\"]'": lambda t, v, r: v == ["a"],
        "feedback.f IN ('好', '0.25', '')": lambda t, v, r: v in ("好", 0.25, ""),
        "feedback.f != 'yes'": lambda t, v, r: v not in (None, "yes") and v is not True,
        "feedback.f != false": lambda t, v, r: v not in (None, "No") and v is not False,
        "feedback.f NOT IN ('5', 'maybe')": lambda t, v, r: v not in (None, "5", 5, "maybe"),
        "feedback.f LIKE '%a%'": lambda t, v, r: v is not None and "a" in as_text(v),
        "feedback.f > 0": lambda t, v, r: number(v) and v > 0,
        "feedback.f <= 0.25": lambda t, v, r: number(v) and v <= 0.25,
        "feedback.f != 5": lambda t, v, r: number(v) and v != 5,
        "feedback.f IS NULL": lambda t, v, r: v is None,
        "tags.t = 'b' AND feedback.f != 'yes' OR feedback.f = 1": lambda t, v, r: (
            (t == "b" and v not in (None, "yes")) or v in (1, "yes")
        ),
    }
    for text, model in models.items():
        found = gn.search_traces(filter_string=text, return_type="list", include_spans=False)
        assert [trace.trace_id for trace in found] == [key for key in reversed(made) if model(*made[key])], text


@pytest.mark.parametrize("stored", [("yes", "no"), ("Pass", "FAIL"), (True, False), (1, 0), (1.0, 0.0)])
def test_a_pass_or_a_fail_is_found_in_any_spelling(form, stored):
    for name, value, stars in zip(("passed", "failed"), stored, (5, 1), strict=True):
        gn.trace(lambda: None, name=name)()
        gn.log_feedback(trace_id=gn.get_last_active_trace_id(), name="correct", value=value)
        gn.log_feedback(trace_id=gn.get_last_active_trace_id(), name="stars", value=stars)

    def names(text):
        return [trace.info.name for trace in gn.search_traces(filter_string=text, return_type="list")]

    for passing, failing in (("1", "0"), ("true", "false"), ("'yes'", "'no'")):
        assert names(f"feedback.correct = {passing}") == names(f"feedback.correct != {failing}") == ["passed"]
        assert names(f"feedback.correct = {failing}") == names(f"feedback.correct NOT IN ({passing})") == ["failed"]
        assert names(f"feedback.correct IN ({passing}, {failing})") == ["failed", "passed"]
    assert (names("feedback.stars = 'Pass'"), names("feedback.stars = 1")) == ([], ["failed"])


def test_both_forms_find_span_types_and_durations(form):
    dice, made = random.Random(0), {}
    for number in range(60):
        steps = [(dice.choice(["TOOL", "LLM", "TASK"]), dice.choice("ab")) for _ in range(dice.randrange(3))]
        root = gn.start_span_no_context("root", "AGENT", start_time_ns=10**15)
        for kind, name in steps:
            gn.start_span_no_context(name, kind, parent_span=root).end()
        root.end(end_time_ns=10**15 + number * 10**6)
        made[root.trace_id] = (steps, {kind for kind, _ in steps}, number)
    models = {
        "span.type = 'TOOL'": lambda steps, kinds, ms: "TOOL" in kinds,
        "NOT span.type = 'TOOL'": lambda steps, kinds, ms: "TOOL" not in kinds,
        "span.type != 'AGENT'": lambda steps, kinds, ms: kinds,
        "span.type IN ('LLM', 'TASK')": lambda steps, kinds, ms: kinds - {"TOOL"},
        "span.type LIKE 'T%'": lambda steps, kinds, ms: kinds - {"LLM"},
        "span.type = 'PARSER'": lambda steps, kinds, ms: False,
        "span.type = 'TOOL' AND span.name = 'a'": lambda steps, kinds, ms: ("TOOL", "a") in steps,
        "span.type = 'TOOL' AND span.type = 'LLM'": lambda steps, kinds, ms: False,
        "span.type = 'LLM' AND execution_time_ms > 30": lambda steps, kinds, ms: "LLM" in kinds and ms > 30,
        "span.type = 'LLM' OR execution_time_ms < 9": lambda steps, kinds, ms: "LLM" in kinds or ms < 9,
    }
    for text, model in models.items():
        found = gn.search_traces(filter_string=text, return_type="list", include_spans=False)
        assert [trace.trace_id for trace in found] == [key for key in reversed(made) if model(*made[key])], text


def test_a_count_that_takes_too_long_is_left_to_a_click(monkeypatch):
    monkeypatch.setattr(pages.Listing, "count_within", lambda listing, store, seconds: None)
    app = gn.trace(lambda n: f"number {n}")
    for n in range(530):
        with gn.tracing.context(tags={"kept": n >= 10}):
            app(n)
    screen = Screen(ExperimentTraces(filter_string="tags.kept = true"))
    table = screen.view
    assert "100+ of 530 Count them" in screen.text
    for _ in range(5):
        screen.do(table, "page", by=1)
        assert screen.text
    assert "101–120 of 400+" in screen.text
    screen.do(table, "count_all")
    assert "101–120 of 520" in screen.text and "Count them" not in screen.text
    screen.do(table, "search", text="n")
    screen.do(table, "pick_all", everything=True)
    assert len(table.selection) == 520


def test_a_slow_count_is_cut_short_and_leaves_the_store_usable():
    endless = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n)"
    everything = membership.Sql("1")
    assert pages.Listing("i", endless, [], everything).count_within(gn.store.current(), 0) is None
    assert pages.of_traces([], None, False).count_within(gn.store.current(), 0) == 0


def test_an_order_means_what_its_key_means_in_a_filter():
    for name in "bca":
        gn.trace(lambda: None, name=name)()
    for key in ("name", "trace.name", "attributes.name", "tags.`mlflow.traceName`"):
        found = gn.search_traces(order_by=[f"{key} ASC"], return_type="list")
        assert [trace.data.root.name for trace in found] == ["a", "b", "c"]
    for key in ("span.name", "feedback.status"):
        with pytest.raises(InvalidInput, match="Cannot order traces"):
            gn.search_traces(order_by=[key])
