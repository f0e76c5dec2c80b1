"""OTLP in protobuf's binary encoding."""

from __future__ import annotations

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from genai_nb.entities import SpanEvent
from genai_nb.exceptions import InvalidInput
from genai_nb.interop.otlp.wire import Decoded, WireSpan, grouped
from genai_nb.runtime.extras import optional


def messages() -> ModuleType:
    return optional("opentelemetry.proto.collector.trace.v1.trace_service_pb2", "otel", "OTLP in protobuf")


def status(message: str) -> bytes:
    """The body of a refusal."""
    return optional("google.rpc.status_pb2", "otel", "OTLP in protobuf").Status(message=message).SerializeToString()


def decode(data: bytes) -> Decoded:
    request = messages().ExportTraceServiceRequest()
    try:
        request.ParseFromString(data)
    except optional("google.protobuf.message", "otel", "OTLP in protobuf").DecodeError:
        raise InvalidInput("This is not an OTLP ExportTraceServiceRequest in protobuf, or it is cut short.") from None
    decoded = Decoded()
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            decoded.spans += [_span(span, scope, resource) for span in scoped.spans]
    return decoded


def encode(spans: Iterable[WireSpan]) -> bytes:
    request = messages().ExportTraceServiceRequest()
    for resource, scopes in grouped(spans):
        group = request.resource_spans.add()
        _write_attributes(group.resource.attributes, resource)
        for scope, members in scopes.items():
            scoped = group.scope_spans.add(scope={"name": scope})
            for span in members:
                _write(scoped.spans, span)
    return request.SerializeToString()


def _span(span: Any, scope: str, resource: dict[str, Any]) -> WireSpan:
    status, events, links = span.status, span.events, span.links
    return WireSpan(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.kind,
        span.flags,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code,
        status.message,
        _attributes(span.attributes),
        [SpanEvent(e.name, e.time_unix_nano, _attributes(e.attributes)) for e in events] if events else (),
        [_link(link) for link in links] if links else (),
        scope,
        resource,
    )


def _link(link: Any) -> dict[str, Any]:
    return {"trace_id": link.trace_id.hex(), "span_id": link.span_id.hex(), "attributes": _attributes(link.attributes)}


def _attributes(pairs: Any) -> dict[str, Any]:
    # Most values are strings, and a slice spares the IndexError with which iterating over the container ends.
    return {pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs[:]}


def _value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case kind:
            return getattr(value, kind)


def _write(spans: Any, span: WireSpan) -> None:
    written = spans.add(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_id),
        name=span.name,
        kind=span.kind,
        flags=span.flags,
        start_time_unix_nano=span.start_ns,
        end_time_unix_nano=span.end_ns,
        status={"code": span.status, "message": span.message},
    )
    _write_attributes(written.attributes, span.attributes)
    for event in span.events:
        _write_attributes(
            written.events.add(name=event.name, time_unix_nano=event.timestamp).attributes, event.attributes
        )
    for link in span.links:
        ids = {name: bytes.fromhex(link[name]) for name in ("trace_id", "span_id")}
        _write_attributes(written.links.add(**ids).attributes, link["attributes"])


def _write_attributes(pairs: Any, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        _write_value(pairs.add(key=key).value, value)


def _write_value(target: Any, value: Any) -> None:
    match value:
        case None:
            target.SetInParent()
        case bool():
            target.bool_value = value
        case int() if value.bit_length() < 64:
            target.int_value = value
        case float():
            target.double_value = value
        case list():
            target.array_value.SetInParent()
            for item in value:
                _write_value(target.array_value.values.add(), item)
        case dict():
            target.kvlist_value.SetInParent()
            _write_attributes(target.kvlist_value.values, value)
        case _:
            target.string_value = str(value)
