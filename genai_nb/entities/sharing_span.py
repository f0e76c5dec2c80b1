"""A span whose large values share memory with those of other spans."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from operator import attrgetter

from genai_nb.entities.span import Span, span_fields
from genai_nb.values.json import encode
from genai_nb.values.json_parts import LARGE, MAX_CHARACTERS, Held, SplitText, split


class SharingSpan(Span):
    """Holds large inputs and outputs as parts, and joins them when they are read.

    An agent's spans then hold its history once between them, and the store takes the parts as they are.
    """

    __slots__ = ("held_inputs", "held_outputs")

    held_inputs: Held
    held_outputs: Held

    def __repr__(self) -> str:
        # A scorer is given such a span, and to its author it is simply a `Span`.
        return super().__repr__().replace("SharingSpan", "Span", 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and span_fields(self) == span_fields(other)

    @property
    def inputs_json(self) -> str | None:
        return None if self.held_inputs is None else str(self.held_inputs)

    @inputs_json.setter
    def inputs_json(self, text: Held) -> None:
        self.held_inputs = split(text) if type(text) is str and LARGE <= len(text) <= MAX_CHARACTERS else text

    @property
    def outputs_json(self) -> str | None:
        return None if self.held_outputs is None else str(self.held_outputs)

    @outputs_json.setter
    def outputs_json(self, text: Held) -> None:
        self.held_outputs = split(text) if type(text) is str and LARGE <= len(text) <= MAX_CHARACTERS else text


_SPAN_BYTES = 600
_REFERENCE_BYTES = 8
_HELD_AS = {"inputs_json": "held_inputs", "outputs_json": "held_outputs"}
_held_fields = attrgetter(*(_HELD_AS.get(field.name, field.name) for field in fields(Span)))


def ended_copy(span: SharingSpan) -> Span:
    """A copy that has only a span's fields, and still shares its parts if it has any."""
    has_parts = type(span.held_inputs) is SplitText or type(span.held_outputs) is SplitText
    return (SharingSpan if has_parts else Span)(*_held_fields(span))


def held_values(span: Span) -> tuple[Held, Held]:
    """The JSON of the inputs and of the outputs of any span, without joining them."""
    if isinstance(span, SharingSpan):
        return span.held_inputs, span.held_outputs
    return span.inputs_json, span.outputs_json


def footprint(span: Span) -> int:
    """About how many bytes of memory the span takes, if it shares nothing."""
    inputs, outputs = held_values(span)
    return _size_without_values(span) + len(inputs or "") + len(outputs or "")


def joint_footprint(spans: Iterable[Span]) -> int:
    """About how many bytes of memory the spans take together. A part that their values share counts once."""
    size = 0
    parts: set[str] = set()
    for span in spans:
        size += _size_without_values(span)
        for held in held_values(span):
            if isinstance(held, SplitText):
                parts.update(held.parts)
                size += _REFERENCE_BYTES * len(held.parts)
            elif held:
                size += len(held)
    return size + sum(map(len, parts))


def _size_without_values(span: Span) -> int:
    if span.own_attributes or span.events:
        return _SPAN_BYTES + len(encode([span.own_attributes, *(event.attributes for event in span.events)]))
    return _SPAN_BYTES
