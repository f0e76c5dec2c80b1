"""Labels for tests: simulated ones, and the published ones of NQ301."""

import pandas as pd

import genai_nb as gn
from genai_nb import store
from genai_nb.entities import AssessmentSource


def give(trace, value, name="grade", by="simulated", rationale=None):
    source = AssessmentSource("HUMAN", by)
    return gn.log_feedback(trace_id=trace.trace_id, name=name, value=value, source=source, rationale=rationale)


def give_all(traces, values, name="grade", by="simulated"):
    """`values` has one for each trace, with None for no label, or is a function of a trace."""
    values = map(values, traces) if callable(values) else values
    with store.current().edit():
        for trace, value in zip(traces, values, strict=True):
            if value is not None:
                give(trace, value, name, by)


def verdicts(column):
    return [None if pd.isna(value) else bool(value) for value in column]


def replayed(frame, column, name="run"):
    """A run over NQ301's answers whose score `correct` replays a published column."""
    published = verdicts(frame[column])

    @gn.scorer
    def correct(inputs):
        return published[inputs["row"]]

    answers = zip(frame["question"], frame["answer"].fillna(""), strict=True)
    rows = [{"inputs": {"question": q, "row": row}, "outputs": answer} for row, (q, answer) in enumerate(answers)]
    return gn.evaluate(rows, [correct], name=name)


def system(shared, name):
    runs = pd.read_csv(shared / "data/nq301_runs.csv")
    return runs[runs["system"] == name].sort_values("question_id")
