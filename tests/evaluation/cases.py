"""Rows and scorers that the evaluation tests share."""

import genai_nb as gn
from genai_nb.entities import AssessmentSource


@gn.scorer
def exact(outputs, expectations):
    return outputs == expectations["expected_response"]


def questions(n):
    """Rows on which an app that returns `i` is right."""
    return [{"inputs": {"i": i}, "expectations": {"expected_response": i}} for i in range(n)]


def answered(*outputs):
    return [row | {"outputs": output} for row, output in zip(questions(len(outputs)), outputs, strict=True)]


def returning(*values, **settings):
    """The result of a scorer named `s` that gives these values in turn, raising those that are exceptions."""

    def s(inputs):
        if isinstance(value := values[inputs["i"]], Exception):
            raise value
        return value

    criteria = settings.pop("quality_criteria", None)
    return gn.evaluate(answered(*range(len(values))), [gn.scorer(s, **settings)], quality_criteria=criteria)


def counts(result, name="s"):
    """n, errors, skipped and app errors."""
    return tuple(int(result.summary[column][name]) for column in ("n", "errors", "skipped", "app_errors"))


def label(result, row, name, value, by="a"):
    trace_id = result.traces[row].trace_id
    return gn.log_feedback(trace_id=trace_id, name=name, value=value, source=AssessmentSource("HUMAN", by))
