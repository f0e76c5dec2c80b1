"""The baseline file: its shape, and its bytes."""

from __future__ import annotations

import contextlib
import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Required, Self

import jiter
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic needs this one.

from genai_nb.entities.run_metric import Measure
from genai_nb.exceptions import InvalidInput, NotFound
from genai_nb.values.json import dumps, encode, loads
from genai_nb.values.text import shorten

FORMAT = "genai_nb baseline"
VERSION = 1
MAX_BYTES = 200_000_000
HOW_TO_SAVE = "genai-nb eval FILE.py --save-baseline PATH writes one, and so does gn.save_baseline(result, path)."

_Name = Annotated[str, Field(min_length=1)]
_Number = Annotated[int, Field(gt=-(10**300), lt=10**300)] | float
_STRICT = ConfigDict(extra="forbid", strict=True)


class _Part(BaseModel):
    model_config = _STRICT


class OwnGrade(_Part):
    """What the scorer itself gave, where a person's label stands in its place."""

    value: Any
    passed: Annotated[float, Field(ge=0, le=1)] | None = None


class Grade(_Part):
    """A score that its value alone does not settle. The fields are those of `Cell`."""

    value: Any
    number: float | None = None
    passed: Annotated[float, Field(ge=0, le=1)] | None = None
    human: bool = False
    disputed: bool = False
    scorer: OwnGrade | None = None
    """With `human`, if the scorer gave a value. A gate needs it to tell what the label has changed."""


# A file may have hundreds of thousands of rows and answers. As plain dicts they are several times quicker than models.
@with_config(_STRICT)
class Answer(TypedDict, total=False):
    """One call of the app."""

    output: Any
    error: _Name | None
    session: int | None
    """Calls of one conversation share a number. Its id is left out, since an app may make up a new one on every run."""
    scores: dict[str, bool | _Number | str | Grade | None]
    """None where the scorer skipped the row. After an error it has only people's labels."""
    masked: list[_Name] | None
    """The parts of the call that masking has changed. Earlier releases did not say, and left only their marker."""


@with_config(_STRICT)
class Row(TypedDict, total=False):
    inputs: Required[Any]
    inputs_hash: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None
    """What the row pairs by, where that cannot be worked out from `inputs` as they are written."""
    expectations: dict[_Name, Any]
    group: str | None
    """Its value of the tag that `group_by` names."""
    answers: Required[list[Answer]]
    """One for each repeat."""


class RunMetric(_Part):
    """The fields are those of `RunMetricInfo`."""

    measure: Measure | None = None
    label: str | None = None
    weighted: bool = False
    expected: str | None = None
    output: str | None = None
    ignore_case: bool = True
    takes: Annotated[list[Literal["inputs", "outputs", "expectations", "rows"]], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.measure is None) == (self.takes is None):
            raise ValueError("it must have either a measure or the parameters that it takes")
        return self


class Scorer(_Part):
    """The fields are those of `ScorerInfo`. There is no import path, so a file cannot name code to run."""

    scores: Annotated[list[_Name], Field(min_length=1)]
    settings: dict[str, Any] | None = None
    code: str | None = None
    fingerprint: dict[str, str] | None = None
    default_judge: str | None = None
    expectations_read: list[str] | None = None
    greater_is_better: bool | None = None
    value_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    has_pass_if: bool = False
    measures_time: bool = False
    per_session: bool = False
    run_metric: RunMetric | None = None


class Document(_Part):
    """A run without its ids, times, costs and rationales, so that the same answers give the same bytes."""

    format: str
    version: int
    parameters: dict[str, str] = {}
    models: list[str] = []
    """Those that the app called."""
    group_by: Annotated[list[str], Field(min_length=2)] | Literal[False] | None = None
    simulator: dict[str, str] | None = None
    simulated_repeats: int | None = None
    mixed: str | None = None
    """This and the three before it are as in the run's details."""
    scorers: Annotated[dict[_Name, Scorer], Field(min_length=1)]
    rows: Annotated[list[Row], Field(min_length=1)]

    @property
    def repeats(self) -> int:
        return len(self.rows[0]["answers"])

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        names = sorted(name for scorer in self.scorers.values() for name in scorer.scores)
        if len(set(names)) < len(names):
            raise ValueError("two scorers give one score")
        repeats, every_name = self.repeats, set(names)
        for index, row in enumerate(self.rows):
            if not row["answers"] or len(row["answers"]) != repeats:
                raise ValueError(f"rows.{index} has {len(row['answers'])} answers, not {repeats or 1}")
            for answer in row["answers"]:
                scores = answer.get("scores", {})
                wanted = {name for name in names if is_label(scores.get(name))} if answer.get("error") else every_name
                if scores.keys() != wanted:
                    raise ValueError(f"rows.{index} has the scores {sorted(scores)}, not {sorted(wanted)}")
        return self

    def to_bytes(self) -> bytes:
        """One value a line, so that a diff shows which score of which row has moved."""
        return self.model_dump_json(exclude_defaults=True, indent=1).encode() + b"\n"


def grouping_tag(group_by: Any) -> str | None:
    """The tag that a run's rows are grouped by. An input field needs no keeping, since the file has the inputs."""
    return group_by[1] if group_by and group_by[0] == "tags" else None


def is_label(grade: object) -> bool:
    return isinstance(grade, Grade) and grade.human


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InvalidInput(f"The baseline {path} is over the limit of {MAX_BYTES:,} bytes.")
        return path.read_bytes()
    except FileNotFoundError:
        raise NotFound(f"There is no baseline at {path}. {HOW_TO_SAVE}") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read the baseline {path}: {error.strerror}.") from None


def as_saved(data: bytes) -> bytes:
    """The file without what Windows may have done to it: another encoding, a byte order mark, or other line ends."""
    encoding = json.detect_encoding(data)
    utf8 = data if encoding == "utf-8" else data.decode(encoding, "replace").encode()
    return utf8.replace(b"\r\n", b"\n") if b"\r" in utf8 else utf8  # One byte is far quicker to look for.


def parse(data: bytes, path: Path) -> Document:
    try:
        found = _parsed(data)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, _why_not_json(data, error)) from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InvalidInput(f"{path} is not a baseline file. {HOW_TO_SAVE}")
    version = found.get("version")
    if isinstance(version, int) and version != VERSION:
        raise InvalidInput(f"{path} is a baseline of version {version}, and this release reads {VERSION}. Upgrade it.")
    try:
        return Document.model_validate(found)
    except ValidationError as error:
        first = error.errors()[0]
        cause = [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]
        raise _damaged(path, ": ".join(filter(None, cause))) from None


def _parsed(data: bytes) -> Any:
    """The quick parser reads a file as it was saved. The standard one reads the others, or says what is wrong."""
    with contextlib.suppress(ValueError):
        found = jiter.from_json(data, allow_inf_nan=False, cache_mode="all", catch_duplicate_keys=True)
        # It reads 1e999 as infinity, which `encode` writes as null.
        if encode(found).count(b"null") == data.count(b"null"):
            return found
    found = json.loads(data, object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite)
    return loads(dumps(found))  # The round trip escapes any lone surrogate.


def _damaged(path: Path, cause: str) -> InvalidInput:
    return InvalidInput(f"The baseline {path} is damaged: {shorten(cause, 300)}. Restore it from git or save it again.")


def _why_not_json(data: bytes, error: Exception) -> str:
    if b"\n<<<<<<< " in data:
        return "it holds a merge conflict"
    if data.startswith(b"version https://git-lfs"):
        return "it is only a pointer, which git lfs pull replaces with the file"
    return str(error) if data.strip() else "it is empty"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge that keeps both sides of a line leaves valid JSON, in which the later value would win unseen."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice in one object")
        found[key] = value
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
