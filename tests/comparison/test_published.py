"""The counts and p-values that ../shared/data/SOURCES.md lists, from rows in shuffled order."""

import csv
import functools
import random
import re

import pytest

import genai_nb as gn


@gn.scorer
def published(outputs):
    return [gn.entities.Feedback(name=name, value=bool(int(value))) for name, value in outputs.items() if value]


def table(shared, heading):
    text = (shared / "data/SOURCES.md").read_text(encoding="utf-8")
    lines = re.search(re.escape(heading) + r".*\n.*\n((?:\|.*\n)+)", text)[1].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def read(shared, name):
    with (shared / "data" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def evaluate(name, rows):
    random.Random(name).shuffle(rows)
    data = [{"inputs": {"question": question}, "outputs": verdicts} for question, verdicts in rows]
    return gn.evaluate(data, [published], name=name)


def test_gsm8k(shared):
    rows = read(shared, "gsm8k_runs.csv")
    run = functools.cache(lambda name: evaluate(name, [(r["question"], {"ok": r[f"{name}_correct"]}) for r in rows]))
    expected = table(shared, "| A | B | only A right")
    assert len(expected) == 6
    for a, b, only_a, only_b, p in expected:
        found = gn.compare(run(a), run(b)).summary.loc["ok"]
        assert (found.n, found.regressed, found.improved) == (1319, int(only_a), int(only_b))
        assert found.p_value == pytest.approx(float(p), rel=6e-4, abs=0)
        assert found.verdict == ("better" if int(only_b) > int(only_a) else "worse")


def test_nq301(shared):
    rows = read(shared, "nq301_runs.csv")

    @functools.cache
    def run(name):
        own = [row for row in rows if row["system"] == name]
        return evaluate(name, [(r["question"], {m: r[m] for m in ("exact_match", "human", "gpt4")}) for r in own])

    expected = table(shared, "| A | B | measure")
    assert len(expected) == 18
    for a, b, measure, n, only_a, only_b, p in expected:
        found = gn.compare(run(a), run(b)).summary.loc[measure]
        assert (found.n, found.regressed, found.improved) == (int(n), int(only_a), int(only_b))
        assert found.p_value == pytest.approx(float(p), rel=6e-4, abs=0)
