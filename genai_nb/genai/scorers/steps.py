"""Reads what an app did out of its trace: the documents it retrieved and the tools it called."""

from __future__ import annotations

from typing import Any

from genai_nb.entities import Document, Span, SpanStatusCode, SpanType, Trace
from genai_nb.exceptions import InvalidInput
from genai_nb.genai.judges.text import listed
from genai_nb.genai.scorers.common import required

NO_TOOL_CALLS = 'No tool was called. Calls are recorded by @trace(span_type="TOOL").'


def retrieved_documents(trace: Trace) -> list[Document]:
    """What the retrievers returned, in order. One inside another is left out, as the outer one has the last word."""
    spans = required(trace).search_spans(SpanType.RETRIEVER)
    if not spans:
        raise InvalidInput(
            'The trace has no RETRIEVER span. Put @trace(span_type="RETRIEVER") on the function that finds documents.'
        )
    return [document for span in _outermost(spans, trace) for document in Document.parse_all(span.outputs)]


def tool_calls(trace: Trace) -> list[dict[str, Any]]:
    """The `name`, `arguments` and `outputs` or `exception` of each TOOL span, in order."""
    return [_tool_call(span) for span in required(trace).search_spans(SpanType.TOOL)]


def offered_tools(trace: Trace) -> list[Any]:
    """The definitions of the tools that the app's models could choose from."""
    tools: list[Any] = []
    for span in trace.data.spans:
        for tool in listed(span.own_attributes.get("mlflow.chat.tools") or model_request(span).get("tools")):
            if tool not in tools:
                tools.append(tool)
    return tools


def model_request(span: Span) -> dict[str, Any]:
    """The arguments of a model call; nothing for any other span."""
    inputs = span.inputs if span.span_type in (SpanType.CHAT_MODEL, SpanType.LLM) else None
    return inputs if isinstance(inputs, dict) else {}


def _tool_call(span: Span) -> dict[str, Any]:
    failed = span.status.status_code is SpanStatusCode.ERROR
    outcome = {"exception": span.status.description} if failed else {"outputs": span.outputs}
    return {"name": span.name, "arguments": span.inputs or {}, **outcome}


def _outermost(spans: list[Span], trace: Trace) -> list[Span]:
    chosen = {span.span_id for span in spans}
    return [span for span in spans if chosen.isdisjoint(ancestors(span, trace))]


def ancestors(span: Span, trace: Trace) -> list[str]:
    """The ids of the spans that enclose `span`, the nearest first."""
    parents = {other.span_id: other.parent_id for other in trace.data.spans}
    found: list[str] = []
    parent = span.parent_id
    while parent in parents:
        found.append(parent)
        parent = parents.pop(parent)  # removed, so that an imported trace with a cycle still ends
    return found
