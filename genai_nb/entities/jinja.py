"""Prompt templates with `{% %}`, which are rendered in Jinja's sandbox and nowhere else."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sized
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from genai_nb.exceptions import InvalidInput

MAX_OUTPUT = 20_000_000
_MAX_POWER_BITS = 10_000


class _Missing(jinja2.Undefined):
    """`{% if hint %}` may ask for a value that was not given. Printing it or looping over it is an error."""

    __str__ = __iter__ = __len__ = jinja2.Undefined._fail_with_undefined_error


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            huge = isinstance(left, int) and isinstance(right, int) and left.bit_length() * right > _MAX_POWER_BITS
        else:
            pairs = ((left, right), (right, left))
            huge = any(isinstance(a, Sized) and isinstance(n, int) and len(a) * n > MAX_OUTPUT for a, n in pairs)
        if huge:
            raise OverflowError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


_sandbox = _Sandbox(undefined=_Missing, keep_trailing_newline=True)


def variables(template: str) -> set[str]:
    """The names that the template reads and does not set. Raises `InvalidInput` if it is not valid Jinja."""
    try:
        tree = _sandbox.parse(template)
        if tree.find((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):  # type: ignore[arg-type]
            raise InvalidInput("A prompt cannot include, import or extend another template. Pass its text as a value.")
        return meta.find_undeclared_variables(tree)
    except jinja2.TemplateSyntaxError as error:
        raise InvalidInput(
            f"The template has {{% %}}, so it is read as Jinja, and line {error.lineno} is not valid: {error.message} "
            "Put text that is not Jinja between {% raw %} and {% endraw %}."
        ) from None
    except RecursionError:
        raise InvalidInput("The template's Jinja is nested too deeply.") from None


def render(template: str, values: Mapping[str, Any]) -> str:
    pieces, size = [], 0
    try:
        for piece in _compiled(template).generate(values):
            if (size := size + len(piece)) > MAX_OUTPUT:
                raise OverflowError(f"the text is longer than {MAX_OUTPUT:,} characters")
            pieces.append(piece)
    except (jinja2.TemplateError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InvalidInput(f"The template cannot be filled: {error}") from None
    return "".join(pieces)


@functools.lru_cache(maxsize=256)
def _compiled(template: str) -> jinja2.Template:
    return _sandbox.from_string(template)
