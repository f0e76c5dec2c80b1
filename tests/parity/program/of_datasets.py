import json

import mlflow
import pandas as pd
from mlflow.genai import datasets
from mlflow.genai.datasets import EvaluationDataset, create_dataset, get_dataset, search_datasets
from observing import attempt, fields, kinds, last_trace, outcome, probe


def records(dataset):
    rows = dataset.to_df()[["inputs", "outputs", "expectations", "tags", "source_type"]].to_dict("records")
    for row in rows:
        row["outputs"] = row["outputs"] or None
        row["tags"] = {key: value for key, value in row["tags"].items() if not key.startswith("mlflow.")}
    return sorted(rows, key=lambda row: str(row["inputs"]))


@probe
def merging():
    experiment_id = mlflow.get_experiment_by_name("datasets.merging").experiment_id
    dataset = create_dataset(name="merged", experiment_id=experiment_id, tags={"team": "a"})
    yield "new", [fields(dataset, "dataset_id name"), dataset.tags["team"], dataset.experiment_ids == [experiment_id]]
    yield (
        "kinds",
        [isinstance(dataset, EvaluationDataset), kinds(dataset, "digest created_time"), dataset.has_records()],
    )
    first = {"inputs": {"q": "a"}, "expectations": {"x": 1}, "tags": {"t": "1"}}
    yield "returns the dataset", dataset.merge_records([first]).dataset_id == dataset.dataset_id
    dataset.merge_records(pd.DataFrame([{"inputs": {"q": "a"}, "expectations": {"y": 2}, "tags": {"u": "2"}}]))
    mlflow.trace(lambda q: {"answer": q})("b")
    mlflow.log_expectation(trace_id=last_trace().info.trace_id, name="x", value=3)
    dataset.merge_records([last_trace()])
    dataset = get_dataset(dataset_id=dataset.dataset_id)
    yield "records", records(dataset)
    yield "no outputs", [value for value in dataset.to_df()["outputs"] if not value]
    yield "columns", list(dataset.to_df().columns)
    yield "record id", dataset.to_df()["dataset_record_id"][0][:3]
    yield "schema", {group: json.loads(dataset.schema)[group] for group in ("inputs", "expectations")}
    yield "profile", json.loads(dataset.profile)["num_records"]
    form = dataset.to_dict()
    yield "to_dict", [form["name"], form["dataset_id"], len(form["records"]), form["experiment_ids"] == [experiment_id]]
    yield "from_dict", records(EvaluationDataset.from_dict(form)) == records(dataset)
    yield "to_json", attempt(lambda: json.loads(dataset.to_json())["name"])
    yield "source_type", attempt(lambda: dataset.source_type)
    has_x = mlflow.genai.scorer(lambda expectations: expectations["x"], name="x")
    yield "evaluated", mlflow.genai.evaluate(dataset, [has_x], lambda q: q).metrics
    yield (
        "deleted records",
        [dataset.delete_records(list(dataset.to_df()["dataset_record_id"][:1])), len(dataset.to_df())],
    )
    yield "refuses a record without inputs", attempt(dataset.merge_records, [{"expectations": {"x": 1}}])
    yield "versions", [outcome(dataset.list_versions), outcome(get_dataset, name="merged", version=1)]


@probe
def catalog():
    own, other = mlflow.get_experiment_by_name("datasets.catalog").experiment_id, mlflow.create_experiment("other")
    dataset_id = create_dataset("数据", experiment_id=[own]).dataset_id
    create_dataset("second", experiment_id=own)

    def names(**options):
        return [dataset.name for dataset in search_datasets(**options)]

    yield "by name", get_dataset(name="数据").dataset_id == dataset_id
    yield (
        "search",
        [names(filter_string="name = 'second'"), names(experiment_ids=[own], order_by=["name ASC"], max_results=1)],
    )
    datasets.set_dataset_tags(dataset_id, {"a": "1", "b": "2"})
    datasets.delete_dataset_tag(dataset_id, "a")
    yield "tags", {key: get_dataset(dataset_id=dataset_id).tags.get(key) for key in "ab"}
    yield "added", len(datasets.add_dataset_to_experiments(dataset_id, [other]).experiment_ids)
    yield "removed", datasets.remove_dataset_from_experiments(dataset_id, [own]).experiment_ids == [other]
    mlflow.genai.delete_dataset(dataset_id=dataset_id)
    yield "refuses a deleted one", attempt(get_dataset, dataset_id=dataset_id)
    create_dataset("second", experiment_id=own)
    yield "created twice", [names(filter_string="name = 'second'"), outcome(get_dataset, name="second")]
