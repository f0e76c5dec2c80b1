"""Small runs whose every score is written in the data."""

import genai_nb as gn

CRASH, FAULT = "crash", "fault"


@gn.scorer
def grade(outputs):
    if outputs["value"] == FAULT:
        raise RuntimeError("the scorer broke")
    return outputs["value"]


def graded(**settings):
    """`grade`, with a direction or a range."""
    return gn.scorer(name="grade", **settings)(grade.function)


def run(name, values, *, scorers=(grade,), questions=None, texts=None, extra=None, repeats=1):
    """One row for each value, which `grade` gives as its score. A tuple holds a value for each repeat."""
    questions = range(len(values)) if questions is None else questions
    answers = [
        {"value": value, "text": texts[row] if texts else f"{name} {row}"}
        for row, given in enumerate(values)
        for value in (given if isinstance(given, tuple) else [given] * repeats)
    ]
    pending = iter(answers)

    def app(question):
        answer = next(pending)
        if answer["value"] == CRASH:
            raise ValueError("the app broke")
        return answer

    data = [{"inputs": {"question": q}, **(extra[row] if extra else {})} for row, q in enumerate(questions)]
    return gn.evaluate(data, list(scorers), app, name=name, repeats=repeats, max_workers=1)


def label(result, row, value, name="grade"):
    source = gn.entities.AssessmentSource("HUMAN", "reviewer")
    return gn.log_feedback(trace_id=result.traces[row].trace_id, name=name, value=value, source=source)
