import functools

import numpy as np
import pandas as pd
import pytest

import genai_nb as gn
from genai_nb.entities import Trace
from genai_nb.exceptions import InvalidInput
from genai_nb.genai.scorers import ExactMatch
from tests.evaluation.cases import answered, counts, exact, questions


def test_an_answer_sheet_gives_each_row_a_trace_and_mlflows_columns():
    result = gn.evaluate([row | {"topic": "sums", "tags": {"n": 1}} for row in answered(0, 5)], [exact])
    frame = result.result_df
    assert list(frame.columns[:4]) == ["trace_id", "exact/value", "expected_response/value", "trace"]
    assert (frame["exact/value"].tolist(), frame["response"].tolist()) == ([True, False], [0, 5])
    assert result.tables["eval_results"] is frame
    trace = gn.get_trace(frame["trace_id"][1])
    (feedback,) = trace.search_assessments(type="feedback")
    assert trace.info.tags == {"mlflow.traceName": "root_span", "topic": "sums", "n": "1"}
    assert trace.info.trace_metadata["mlflow.sourceRun"] == feedback.metadata["mlflow.assessment.sourceRunId"]
    assert (feedback.span_id, feedback.source.source_id) == (trace.data.spans[0].span_id, "exact")
    assert trace.expectations == {"expected_response": 1}
    assert trace.data.root.end_time_ns == trace.data.root.start_time_ns
    run = gn.get_run(result.run_id)
    assert (run.info.status, run.data.tags["mlflow.runType"]) == ("FINISHED", "genai_evaluate")
    assert run.data.metrics == result.metrics == {"exact/mean": 0.5}


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_row_without_expectations_is_skipped_by_the_scorers_that_need_them(missing):
    frame = pd.DataFrame(answered(0, 1, 2), dtype=object)
    frame.loc[1, "expectations"] = missing
    result = gn.evaluate(frame, [exact, gn.scorer(lambda expectations: len(expectations), name="size")])
    assert counts(result, "exact") == (2, 0, 1, 0)
    assert result.result_df["size/value"].tolist() == [1, 0, 1]
    assert [type(value) for value in result.result_df["expected_response/value"]] == [int, type(None), int]


def test_an_empty_output_cell_is_a_fail_and_reaches_no_scorer():
    frame = pd.DataFrame(answered("0", np.nan))
    result = gn.evaluate(frame, [gn.scorer(lambda outputs: outputs.isdigit(), name="s")])
    assert (result.metrics["s/mean"], counts(result)) == (0.5, (2, 0, 0, 1))


def test_rows_with_equal_inputs_stay_two_rows():
    result = gn.evaluate([answered(0)[0], answered(7)[0]], [exact])
    assert result.result_df["exact/value"].tolist() == [True, False]
    assert result.result_df["trace_id"].nunique() == 2


@pytest.mark.parametrize("form", ["frame", "no spans", "list", "json", "result", "result_df"])
def test_existing_traces_are_scored_in_place(form):
    first = gn.evaluate(questions(3), [], predict_fn=lambda i: i and 1)
    data = {
        "frame": gn.search_traces,
        "no spans": lambda: gn.search_traces(include_spans=False),
        "list": lambda: gn.search_traces(return_type="list"),
        "json": lambda: [{"trace": trace.to_json()} for trace in first.traces],
        "result": lambda: first,
        "result_df": lambda: first.result_df,
    }[form]()
    result = gn.evaluate(data, [exact])
    assert result.metrics == {"exact/mean": pytest.approx(2 / 3)}
    assert len(gn.search_traces()) == len(gn.search_traces(run_id=result.run_id)) == 3
    assert [len(trace.info.assessments) for trace in result.traces] == [2, 2, 2]
    assert [list(trace.info.tags) for trace in result.traces] == [["mlflow.traceName"]] * 3
    assert first.metrics == {} and "exact/value" not in first.result_df


def test_a_new_version_runs_on_old_traffic():
    old = gn.evaluate([row | {"topic": "t"} for row in answered(9, 9)], [exact])
    for data in (gn.search_traces(), old, answered(9, 9)):
        new = gn.evaluate(data, [exact], predict_fn=lambda i: i)
        assert new.metrics == {"exact/mean": 1.0}
        assert not set(new.result_df["trace_id"]) & set(old.result_df["trace_id"])
    assert old.metrics == {"exact/mean": 0.0}


def test_traces_from_elsewhere_are_filed_here(shared):
    lines = (shared / "data/mlflow/traces.jsonl").read_text(encoding="utf-8").splitlines()
    data = [Trace.from_json(line) for line in lines]
    result = gn.evaluate(data, [gn.scorer(lambda trace: len(trace.data.spans), name="s")])
    assert counts(result) == (11, 0, 0, 1)
    stored = gn.search_traces(return_type="list")
    assert sum(len(trace.data.spans) for trace in stored) == 23
    assert sum(len(trace.info.assessments) for trace in stored) == 11 + 11


def test_expectations_given_to_a_later_run_do_not_alter_an_earlier_one():
    first = gn.evaluate(answered(0), [exact])
    second = gn.evaluate([{"trace": first.traces[0], "expectations": {"expected_response": 9}}], [exact])
    assert [run.result_df["expected_response/value"][0] for run in (first, second)] == [0, 9]
    assert first.rescore([exact]).passed and not second.passed


def app(i):
    raise AssertionError("it was called")


def wrapped(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": []}, "no rows"),
        ({"data": pd.DataFrame()}, "no rows"),
        ({"data": questions(1)[0]}, r"data=\[row\]"),
        ({"data": ["What?"]}, 'Row 0 is the str "What\\?"'),
        ({"data": [*questions(2), {"inputs": "What?"}]}, "Row 2: `inputs` must be a dict, such as"),
        ({"data": [{"question": "What?"}]}, r"Row 0: it has no `inputs`, only \['question'\]"),
        ({"data": [{"inputs": {"i": 1}, "expectations": "x"}]}, "Row 0: `expectations` must be a dict"),
        ({"data": [{"inputs": {"i": 1}, "expected_response": "x"}]}, "Move it inside"),
        ({"data": [*questions(1), {"inputs": {"j": 1}}]}, r"Row 1: its inputs \['j'\] do not fit app\(i\)"),
        ({"data": [{"inputs": {"j": 1}}], "predict_fn": wrapped(gn.trace(app))}, "do not fit"),
        ({"data": [{"trace": "tr-123"}]}, "Row 0: `trace` is the str"),
        ({"predict_fn": None}, "Row 0: it has no `outputs`.*pass predict_fn"),
        ({"predict_fn": "app"}, "must be a function"),
        ({"scorers": exact}, "must be a list"),
        ({"scorers": [ExactMatch]}, r"Pass an instance of it: ExactMatch\(\)"),
        ({"scorers": [app]}, "Put @scorer on"),
        ({"scorers": [gn.scorer(lambda output: 1)]}, "parameter 'output'.*Rename it"),
        ({"scorers": [exact, exact]}, "Two scorers are named 'exact'"),
        ({"quality_criteria": "exat >= 1"}, "names 'exat'"),
        ({"quality_criteria": "exact >= 1 OR exact <= 0"}, "Cannot read"),
        ({"repeats": 0}, "`repeats` must be a whole number"),
        ({"max_workers": 1.5}, "`max_workers` must be a whole number"),
        ({"max_cost": -1}, "max_cost"),
    ],
)
def test_bad_input_is_refused_before_any_call_and_leaves_nothing(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        gn.evaluate(**{"data": questions(2), "scorers": [exact], "predict_fn": app} | arguments)
    assert gn.search_runs().empty and gn.search_traces().empty


def test_a_trace_with_outputs_by_hand_is_refused():
    trace = gn.evaluate(answered(0), []).traces[0]
    with pytest.raises(InvalidInput, match="Row 0: it has both `trace` and `outputs`"):
        gn.evaluate([{"trace": trace, "outputs": 1}], [exact])
    assert len(gn.search_runs()) == 1


@pytest.mark.parametrize(
    ("system", "right", "low", "high"),
    [
        ("6b_finetuning", 286, 0.1954, 0.2399),
        ("6b_verification", 515, 0.3645, 0.4171),
        ("175b_finetuning", 458, 0.3220, 0.3733),
        ("175b_verification", 742, 0.5356, 0.5891),
    ],
)
def test_gsm8k_gives_the_published_accuracies(shared, system, right, low, high):
    table = pd.read_csv(shared / "data/gsm8k_runs.csv", dtype=str)
    rows = [
        {"inputs": {"question": question}, "outputs": answer, "expectations": {"expected_response": reference}}
        for question, answer, reference in table[["question", f"{system}_answer", "reference"]].itertuples(index=False)
    ]

    @gn.scorer
    def s(outputs, expectations):
        return outputs.replace(",", "") == expectations["expected_response"].replace(",", "")

    summary = gn.evaluate(rows, [s]).summary.loc["s"]
    assert (summary["mean"], summary["n"]) == (right / 1319, 1319)
    assert (round(summary["low"], 4), round(summary["high"], 4)) == (low, high)
