"""Searches traces: what each key of a filter or an ordering means in SQL. The table is `t`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from genai_nb.entities import SpanStatusCode, Trace, TraceState
from genai_nb.exceptions import InvalidInput
from genai_nb.store.db.database import Store
from genai_nb.store.db.pieces import whole
from genai_nb.store.db.span_values import ALL_ATTRIBUTES
from genai_nb.store.db.sql import limit_value
from genai_nb.store.query import issue_members, text_search
from genai_nb.store.query.filters import Comparison, Sql, as_number, compile_filter, group_and_name, join, parse_order
from genai_nb.store.query.membership import Rows, among, probe
from genai_nb.store.query.span_scan import SomeSpan, quickest
from genai_nb.store.tracing import later_spans, traces
from genai_nb.values import keys, pass_fail
from genai_nb.values.json import dumps

_END = "(t.start_ms + t.duration_ms)"
_NUMBERS = {
    **dict.fromkeys(("timestamp_ms", "timestamp", "request_time"), "t.start_ms"),
    **dict.fromkeys(("execution_time_ms", "execution_time", "execution_duration"), "t.duration_ms"),
    **dict.fromkeys(("end_time_ms", "end_time"), _END),
}
_TEXTS = {
    **dict.fromkeys(("status", "state"), "t.state"),
    **dict.fromkeys(("trace_id", "request_id"), "t.trace_id"),
    "name": "t.name",
    "client_request_id": "t.client_request_id",
}
_ATTRIBUTE_GROUPS = ("trace", "attribute", "attributes")
_FIELD_KINDS = {"tag": "tag", "tags": "tag"} | dict.fromkeys(
    ("metadata", "request_metadata", "trace_metadata"), "metadata"
)
_SPAN_TYPES = (
    "WITH RECURSIVE used(type) AS (SELECT min(type) FROM spans UNION ALL"
    " SELECT (SELECT min(type) FROM spans WHERE type > used.type) FROM used WHERE type NOT NULL) SELECT type FROM used"
)
"""The few types that spans have, found by jumping through the index from each to the next."""
_SPAN_CONTENT = ("s.inputs", "s.outputs", ALL_ATTRIBUTES, "s.status_message")
_SPAN_ATTRIBUTES = {keys.SPAN_INPUTS: "s.inputs", keys.SPAN_OUTPUTS: "s.outputs", keys.SPAN_TYPE: "s.type"}
# This must match the expression of the index feedback_by_value, in which true is 1 and numbers sort before text.
_VALUE = "json_extract(a.value, '$')"
_VALUE_AS_TEXT = f"iif(json_type(a.value) = 'text', {_VALUE}, a.value)"
_MAX_GAPS = 8
"""A filter that excludes more values than this reads the whole index, and not the ranges between them."""
_KEYS = (
    "trace.status, trace.name, trace.timestamp_ms, trace.execution_time_ms, trace.end_time_ms, trace.text, "
    "trace.run_id, trace.client_request_id, tags.<key>, metadata.<key>, span.name, span.type, span.status, "
    "span.attributes.<key>, prompt, issue.id, feedback.<name> and expectation.<name>"
)


def search(
    store: Store, conditions: Sequence[Sql], order_by: Sequence[str], limit: int | None, *, spans: bool
) -> list[Trace]:
    """The traces that meet every condition; newest first, unless ordered otherwise."""
    order = ordering(order_by)
    with store.read() as db:
        where = quickest(db, conditions, limit)
        rows = db.execute(
            f"SELECT t.id FROM traces t WHERE {where.text} ORDER BY {order.text} LIMIT ?",
            (*where.parameters, *order.parameters, limit_value(limit)),
        )
        found = [key for (key,) in rows]
        return later_spans.load(store, db, found) if spans else traces.load(db, found, spans=False)


def matching(filter_string: str | None, with_verdict: Callable[[str, bool], Sql | None] | None = None) -> Sql:
    """The condition for a filter string.

    `with_verdict(name, passed)` may give the meaning of `feedback.<name> = 'Pass'` or `'Fail'`. A run's table knows it
    better than a value can tell, since a scorer may have a `pass_if` or count true as a failure.
    """

    def translate(comparison: Comparison) -> Sql:
        group, name = group_and_name(comparison.key)
        words = {str(value).lower() for value in comparison.values}
        if with_verdict and group == "feedback" and comparison.names_values and words in ({"pass"}, {"fail"}):
            return with_verdict(name, ("pass" in words) != comparison.excludes) or _translate(comparison)
        return _translate(comparison)

    return compile_filter(filter_string, translate, _on_one_span)


def in_experiments(experiment_ids: Sequence[str]) -> Sql:
    return Sql(f"t.experiment IN ({','.join('?' * len(experiment_ids))})", [int(key) for key in experiment_ids])


def in_run(run_id: str) -> Sql:
    """The traces that were recorded during the run, evaluated by it, or are in its labeling session."""
    return _translate(Comparison(["run_id"], "=", [run_id]))


def with_metadata(key: str, value: str) -> Sql:
    return _translate(Comparison(["metadata", key], "=", [value]))


def latest_values(store: Store, conditions: Sequence[Sql], key: str, limit: int | None) -> list[str]:
    """The distinct values of a metadata key among the matching traces, most recently used first."""
    where = join("AND", conditions)
    with store.read() as db:
        rows = db.execute(
            "SELECT f.value FROM trace_fields f JOIN traces t ON t.id = f.trace WHERE f.kind = 'metadata' AND f.key = ?"
            f" AND {where.text} GROUP BY f.value ORDER BY max(t.start_ms) DESC, max(t.id) DESC LIMIT ?",
            (key, *where.parameters, limit_value(limit)),
        )
        return [value for (value,) in rows]


def ordering(order_by: Sequence[str]) -> Sql:
    terms, parameters = [], []
    for clause in order_by:
        key, direction = parse_order(clause)
        group, name = group_and_name(key)
        attribute = name if group in _ATTRIBUTE_GROUPS else ".".join(key)
        if (_FIELD_KINDS.get(group), name) == ("tag", keys.TRACE_NAME):
            column = "t.name"
        elif group in _FIELD_KINDS and name:
            column = "(SELECT value FROM trace_fields WHERE trace = t.id AND kind = ? AND key = ?)"
            parameters += [_FIELD_KINDS[group], name]
        elif attribute in _NUMBERS | _TEXTS:
            column = (_NUMBERS | _TEXTS)[attribute]
        else:
            raise InvalidInput(f"Cannot order traces by {clause!r}. Use {', '.join(_NUMBERS | _TEXTS)} or a tag.")
        terms.append(f"{column} {direction} NULLS LAST")
        if column == "t.start_ms":  # Traces of the same millisecond keep the order in which they came.
            terms.append(f"t.id {direction}")
    return Sql(", ".join([*terms, "t.start_ms DESC", "t.id DESC"]), parameters)


def _translate(comparison: Comparison) -> Sql:
    group, name = group_and_name(comparison.key)
    if not name or group in _ATTRIBUTE_GROUPS:
        return _on_trace(comparison, name or group)
    if group in _FIELD_KINDS:
        return _on_field(comparison, _FIELD_KINDS[group], name)
    if (group, name) == ("issue", "id"):
        members = issue_members.of_issues(comparison.on_text("issue_id"))
        return Sql(f"t.id IN ({members.text})", members.parameters)
    if group == "span":
        return _on_spans(comparison, name)
    if group in ("feedback", "expectation"):
        return _on_assessments(comparison, group, name)
    raise _unknown(comparison)


def _on_trace(comparison: Comparison, name: str) -> Sql:
    if name in _NUMBERS:
        return comparison.on_number(_NUMBERS[name])
    if name in ("status", "state"):
        return comparison.on_choice("t.state", list(TraceState))
    if name in _TEXTS:
        return comparison.on_text(_TEXTS[name])
    if name == "text":
        found = SomeSpan.where(text_search.matches(comparison._replace(negated=False), _SPAN_CONTENT))
        return Sql(f"NOT {found.text}", found.parameters) if comparison.negated else found
    if name == "prompt":
        return _on_prompts(comparison)
    if name == "run_id":
        return _on_runs(comparison)
    raise _unknown(comparison)


def _on_runs(comparison: Comparison) -> Sql:
    runs = comparison.on_text("run_id")
    test = Sql(f"run IN (SELECT id FROM runs WHERE {runs.text})", runs.parameters)
    items = "labeling_sessions s JOIN labeling_items i ON session = s.id"
    members = [
        Rows("traces m", "m.id", test),
        Rows("run_rows m", "m.trace", test),
        Rows(items, "i.trace", test),
        Rows(items, "i.other", join("AND", [test, Sql("i.other NOT NULL")])),
    ]
    return among(members, bounded=True)


def _on_prompts(comparison: Comparison) -> Sql:
    """The condition for `prompt = 'qa/1'`. Thousands of traces share a value of the tag, so each is parsed once."""
    addresses = [str(value).removeprefix("prompts:/") for value in comparison.values]
    have_versions = all(address.rsplit("/", 1)[-1].isdecimal() for address in addresses)
    if comparison.names_values and not have_versions:
        raise InvalidInput("Name a prompt with its version, prompt = 'qa/1', or take them all: prompt LIKE 'qa/%'.")
    address = "iif(j.type = 'object', json_extract(j.value, '$.name') || '/' || json_extract(j.value, '$.version'), '')"
    test = comparison._replace(values=[*addresses]).on_text(address)
    tagged = f"FROM trace_fields WHERE kind = 'tag' AND key = '{keys.LINKED_PROMPTS}'"
    links = f"(SELECT DISTINCT value AS tag {tagged}), json_each(iif(json_valid(tag), tag, '[]')) j"
    return Sql(
        f"t.id IN (SELECT trace {tagged} AND value IN (SELECT tag FROM {links} WHERE {test.text}))", test.parameters
    )


def _on_field(comparison: Comparison, kind: str, name: str) -> Sql:
    if (kind, name) == ("tag", keys.TRACE_NAME):
        return comparison.on_text("t.name")
    if (kind, name) == ("metadata", keys.SOURCE_RUN):
        return comparison.on_text("(SELECT run_id FROM runs WHERE id = t.run)")
    if comparison.operator in ("<", "<=", ">", ">=") and not isinstance(comparison.values[0], str):
        test = comparison.on_number(as_number("value"))
    else:
        test = _either_case_of_bools(comparison).on_text("value")
    test = join("AND", [Sql("f.kind = ? AND f.key = ?", [kind, name]), test])
    return among([Rows("trace_fields f", "f.trace", test)], bounded=_asks_for_listed_values(comparison))


def _on_spans(comparison: Comparison, name: str) -> Sql:
    if name == "status":
        return _OnSpan.where(comparison.on_choice("s.status", list(SpanStatusCode)))
    if name == "name":
        return _OnSpan.where(comparison.on_text("s.name"))
    if name in ("type", "span_type"):
        test = comparison.on_text("type")
        return _OnSpan.indexed(Sql(f"s.type IN ({_SPAN_TYPES} WHERE {test.text})", test.parameters))
    if name in ("content", "inputs", "outputs"):
        return _OnSpan.where(_in_content(comparison, _SPAN_CONTENT if name == "content" else [f"s.{name}"]))
    group, _, attribute = name.partition(".")
    if group != "attributes" or not attribute:
        raise _unknown(comparison)
    if attribute in _SPAN_ATTRIBUTES:
        return _OnSpan.where(_in_content(comparison, [_SPAN_ATTRIBUTES[attribute]]))
    if comparison.values and not isinstance(comparison.values[0], str):
        test = comparison.on_number("iif(j.type = 'text', NULL, j.value)")
    else:
        test = comparison.on_text("iif(j.type IN ('true', 'false'), j.type, CAST(j.value AS TEXT))")
    text = f"EXISTS (SELECT 1 FROM json_each({whole(ALL_ATTRIBUTES)}) j WHERE j.key = ? AND {test.text})"
    return _OnSpan.where(Sql(text, [attribute, *test.parameters]))


def _in_content(comparison: Comparison, columns: Sequence[str]) -> Sql:
    found = text_search.matches(comparison._replace(negated=False), columns)
    # As a condition of `iif`, unlike a value, it is worked out only as far as is needed.
    return Sql(f"iif({found.text}, 0, 1)", found.parameters) if comparison.negated else found


class _OnSpan(SomeSpan):
    """A condition on a `span.` key. Those that an AND joins are about one span."""

    is_indexed = False

    @classmethod
    def indexed(cls, test: Sql) -> _OnSpan:
        """As `where`, for a test that an index can answer."""
        found = cls(*among([Rows("spans s", "s.trace", test)], bounded=True))
        found.test, found.is_indexed = test, True
        return found


def _on_one_span(parts: list[Sql]) -> list[Sql]:
    """As in MLflow, `span.name = 'search' AND span.status = 'ERROR'` asks for one span of which both are true."""
    tests = [part.test for part in parts if isinstance(part, _OnSpan)]
    if len(tests) < 2:
        return parts
    # An indexed condition stays as well, since it narrows down the traces whose spans must be read.
    others = [part for part in parts if not isinstance(part, _OnSpan) or part.is_indexed]
    return [*others, _OnSpan.where(join("AND", tests))]


def _on_assessments(comparison: Comparison, kind: str, name: str) -> Sql:
    is_named = Sql(f"a.kind = '{kind}' AND a.status = 'valid' AND a.name = ?", [name])
    searches = _value_searches(comparison, kind)
    if kind == "feedback" and comparison.names_values:
        searches = _with_other_spellings(searches, comparison, is_named)
    members = [Rows("assessments a", "a.trace", join("AND", [is_named, search])) for search in searches]
    return among(members, bounded=_asks_for_listed_values(comparison)) if kind == "feedback" else probe(members[0])


def _with_other_spellings(searches: list[Sql], comparison: Comparison, is_named: Sql) -> list[Sql]:
    """In a pass/fail score, 1 is the same as any word for a pass, and 0 as any word for a fail."""
    if _has_number(comparison):
        verdicts = {value == 1 for value in comparison.values if value in (0, 1)}
        if verdicts and comparison.excludes:
            verdicts = {True, False} - verdicts
        words = [pass_fail.write(verdict, "yes") for verdict in sorted(verdicts)]
        return searches + _value_searches(Comparison(comparison.key, "IN", [*words]), "feedback") if words else searches
    numbers = sorted({int(read) for value in comparison.values if (read := pass_fail.read(str(value))) is not None})
    if not numbers:
        return searches
    # Among other numbers, as in a rating from 1 to 5, a 1 is no pass. Each of these is one look into the index.
    no_other_number = [
        Sql(f"NOT EXISTS (SELECT 1 FROM assessments a WHERE {is_named.text} AND {other})", is_named.parameters)
        for other in (f"{_VALUE} < 0", f"{_VALUE} > 0 AND {_VALUE} < 1", f"{_VALUE} > 1 AND {_VALUE} < ''")
    ]
    as_numbers = join("AND", [Sql(f"{_VALUE} IN ({','.join('?' * len(numbers))})", numbers), *no_other_number])
    if comparison.excludes:
        return [join("AND", [search, Sql(f"NOT ({as_numbers.text})", as_numbers.parameters)]) for search in searches]
    return [*searches, as_numbers]


def _has_number(comparison: Comparison) -> bool:
    return any(type(value) in (int, float) for value in comparison.values)


def _value_searches(comparison: Comparison, kind: str) -> list[Sql]:
    """Conditions on an assessment's value, of which a match meets one. Each is a single search of the index."""
    tests = []
    ranges = [Sql("1")]
    if comparison.operator in ("<", "<=", ">", ">=") or _has_number(comparison):
        # Numbers sort before all text, so the second test leaves out the values that are text.
        tests += [comparison.on_number(_VALUE), Sql(f"+{_VALUE} < ''")]
    elif comparison.operator != "IS NOT NULL":
        spelled = _either_case_of_bools(_in_any_words(comparison) if kind == "feedback" else comparison)
        tests += [Sql("a.value != 'null'"), spelled.on_text(_VALUE_AS_TEXT)]
        if kind == "feedback" and comparison.names_values:
            ranges = _index_ranges(spelled)
    return [join("AND", [part, *tests]) for part in ranges]


def _index_ranges(comparison: Comparison) -> list[Sql]:
    """The ranges of the index that hold every match of a comparison of texts."""
    texts = comparison.on_text("").parameters
    if _asks_for_listed_values(comparison):
        # A text may also spell a value of another type: '5' finds the number 5, and 'true' the boolean.
        spelled = "SELECT iif(json_valid(value), json_extract(value, '$'), value) FROM json_each(?)"
        return [Sql(f"{_VALUE} IN (SELECT value FROM json_each(?) UNION {spelled})", [dumps(texts)] * 2)]
    # The ranges need only hold every match, so they pass over just the usual spelling of a pass/fail word.
    gaps = {text.lower() if pass_fail.pair_of(text) else text for text in texts} & set(texts)
    if len(gaps) > _MAX_GAPS:
        return [Sql("1")]
    ends = [-math.inf, *sorted(gaps), b""]  # SQLite sorts these two before and after every value.
    return [Sql(f"{_VALUE} > ? AND {_VALUE} < ?", gap) for gap in pairwise(ends)]


def _asks_for_listed_values(comparison: Comparison) -> bool:
    return comparison.operator in ("=", "IN") and not comparison.negated


def _either_case_of_bools(comparison: Comparison) -> Comparison:
    """JSON writes `true` and Python writes `True`, and a filter may use either. So too for each pass/fail word."""
    words = [str(value).lower() for value in comparison.values]
    spellings = [form for word in words if pass_fail.pair_of(word) for form in (word, word.title(), word.upper())]
    if not spellings or not comparison.names_values:
        return comparison
    return Comparison(comparison.key, "IN", list(dict.fromkeys([*comparison.values, *spellings])), comparison.excludes)


def _in_any_words(comparison: Comparison) -> Comparison:
    """A table shows "no", false and "incorrect" all as Fail, so any word for a fail finds them all. So too a pass."""
    verdicts = {pass_fail.read(str(value)) for value in comparison.values} - {None}
    if not verdicts or not comparison.names_values:
        return comparison
    words = [word for pair in pass_fail.PAIRS for word in pair if pass_fail.read(word) in verdicts]
    return Comparison(comparison.key, "IN", [*comparison.values, *words], comparison.excludes)


def _unknown(comparison: Comparison) -> InvalidInput:
    return InvalidInput(f"{comparison.name} is not a key of traces. The keys are {_KEYS}.")
