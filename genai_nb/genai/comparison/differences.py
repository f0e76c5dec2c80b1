"""What was different about two runs, apart from their scores."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from genai_nb.entities.encoding import dumps
from genai_nb.genai.comparison.pairing import Side

Kind = Literal["app", "prompt", "parameter", "dataset", "scorer", "setting"]


@dataclass(frozen=True, slots=True)
class Difference:
    """One thing that the baseline and a candidate did not share. A side that lacks it has None."""

    kind: Kind
    name: str
    baseline: str | None
    candidate: str | None
    run: str
    """The candidate's name."""
    texts: tuple[str, str] | None = None
    """For a prompt, the two templates."""

    @property
    def alters_test(self) -> bool:
        """Whether the scores may have moved with no change in the app."""
        return self.kind in ("dataset", "scorer")


def differences(baseline: Side, candidate: Side) -> list[Difference]:
    found = []
    for kind, read in _FACTS:
        before, after = read(baseline), read(candidate)
        found += [
            Difference(kind, name, before.get(name), after.get(name), candidate.name)
            for name in _differing(before, after)
        ]
    return found + _scorers(baseline, candidate)


def _app(side: Side) -> dict[str, Any]:
    details = side.evaluation.details
    return {"function": details.get("app"), "version": details.get("model_id")}


def _prompts(side: Side) -> dict[str, str]:
    versions: dict[str, list[str]] = {}
    for prompt in side.evaluation.details.get("prompts") or ():
        versions.setdefault(prompt["name"], []).append(f"v{prompt['version']}")
    return {name: ", ".join(sorted(used)) for name, used in versions.items()}


def _dataset(side: Side) -> dict[str, str]:
    dataset = side.evaluation.details.get("dataset")
    return {"version": f"{dataset['name']} v{dataset['version']}"} if dataset else {}


_FACTS: list[tuple[Kind, Callable[[Side], Mapping[str, Any]]]] = [
    ("prompt", _prompts),
    ("app", _app),
    ("parameter", lambda side: side.run.data.params),
    ("setting", lambda side: {"repeats": str(side.repeats)}),
    ("dataset", _dataset),
]


def _scorers(baseline: Side, candidate: Side) -> list[Difference]:
    found = []
    before, after = baseline.evaluation.scorers, candidate.evaluation.scorers
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if old is None or new is None:
            found.append(Difference("scorer", name, old and "used", new and "used", candidate.name))
        elif not old.same_test(new.definition):
            was, now = _definition(old.definition), _definition(new.definition)
            found += [
                Difference("scorer", f"{name}: {part}", was.get(part), now.get(part), candidate.name)
                for part in _differing(was, now)
            ]
    return found


def _definition(definition: Mapping[str, Any]) -> dict[str, str]:
    parts = {**(definition.get("settings") or {}), "code": str(definition.get("code"))[:12]}
    return {name: value if isinstance(value, str) else dumps(value) for name, value in parts.items()}


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]
