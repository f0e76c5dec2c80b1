import re

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from observing import attempt, fields, kinds, outcome, probe


@probe
def experiments():
    yield "uri", [mlflow.get_tracking_uri().startswith("sqlite:///"), mlflow.get_tracking_uri().endswith("parity.db")]
    yield "default", fields(mlflow.set_experiment(experiment_id="0"), "experiment_id name")
    created = mlflow.create_experiment("实验", artifact_location="file:///artifacts", tags={"team": "a"})
    found = mlflow.get_experiment_by_name("实验")
    yield "created", [created.isdecimal(), found.experiment_id == created, fields(found, "name tags artifact_location")]
    yield "set by name", mlflow.set_experiment(experiment_name="实验").experiment_id == created
    yield "unknown name", mlflow.get_experiment_by_name("nobody")
    yield "refuses a second of one name", attempt(mlflow.create_experiment, "实验")
    yield "refuses an unknown id", attempt(mlflow.set_experiment, experiment_id="999")
    yield "one exception", MlflowException is mlflow.MlflowException
    yield "subpackages", [callable(f) for f in (mlflow.genai.evaluate, mlflow.openai.autolog, mlflow.pyfunc.log_model)]


@probe
def logging():
    yield "none active", mlflow.active_run()
    with mlflow.start_run(run_name="outer", tags={"stage": "dev"}, description="why") as run:
        yield "active", [mlflow.active_run().info.run_id == run.info.run_id, fields(run.info, "run_id run_name status")]
        yield "log_param returns", mlflow.log_param("k", 3)
        mlflow.log_params({"temperature": 0.5, "none": None, "flag": True}, synchronous=True)
        yield "refuses a changed parameter", attempt(mlflow.log_param, "k", 4)
        mlflow.log_metric("loss", 2, step=1)
        mlflow.log_metric("loss", 3, step=0)
        mlflow.log_metric("late", 1, timestamp=2000, synchronous=True)
        mlflow.log_metric("late", 2, timestamp=1000)
        mlflow.log_metrics({"a": 1, "b": 2.5}, step=2)
        mlflow.set_tag("n", 1)
        mlflow.set_tags({"语言": "中文"})
        yield "refuses a second run", attempt(mlflow.start_run)[:6]
        with mlflow.start_run(nested=True) as child:
            yield "generated name", bool(re.fullmatch(r"[a-z]+-[a-z]+-\d+", child.info.run_name))
            mlflow.log_param("stops", ["a", None])
            mlflow.set_tag("options", {"a": True})
    mlflow.log_metric("afterwards", 1, run_id=run.info.run_id)
    stored, inner = mlflow.get_run(run.info.run_id), mlflow.get_run(child.info.run_id).data
    yield (
        "stored",
        [stored.info.status, fields(stored.data, "metrics params"), kinds(stored.info, "start_time end_time")],
    )
    yield "tags", {k: stored.data.tags[k] for k in ("stage", "n", "语言", "mlflow.runName", "mlflow.note.content")}
    yield "parent", inner.tags["mlflow.parentRunId"] == run.info.run_id
    yield "containers", [inner.params["stops"], inner.tags["options"]]
    yield "last active", mlflow.last_active_run().info.run_name
    mlflow.start_run(run_id=run.info.run_id)
    mlflow.end_run(status="KILLED")
    yield "reopened", mlflow.get_run(run.info.run_id).info.status
    with mlflow.start_run(experiment_id="0", parent_run_id=run.info.run_id) as adopted:
        yield "elsewhere", [adopted.info.experiment_id, adopted.data.tags["mlflow.parentRunId"] == run.info.run_id]

    def fail():
        with mlflow.start_run():
            raise KeyError

    yield "failed block", [attempt(fail) == "raises KeyError", mlflow.last_active_run().info.status]
    yield "refuses an unknown run", attempt(mlflow.get_run, "0" * 32)


@probe
def search():
    for name, score in (("low", 0), ("high", 1), ("middle", 0.5)):
        with mlflow.start_run(run_name=name, tags={"kind": "searched"}) as run:
            mlflow.log_metric("exact/mean", score)
            mlflow.log_param("model", name)

    def names(**options):
        return list(mlflow.search_runs(**options)["tags.mlflow.runName"])

    frame = mlflow.search_runs()
    yield "columns", [column for column in frame.columns if not column.startswith("tags.mlflow.")]
    yield "times", [str(frame[name].dt.tz) for name in ("start_time", "end_time")]
    yield "newest first", names()
    yield "filter", names(filter_string="metrics.`exact/mean` > 0 AND params.model != 'high'")
    yield "order", names(order_by=["metrics.`exact/mean` DESC"], max_results=2)
    yield "by id", names(experiment_ids=[run.info.experiment_id], filter_string="attributes.run_name LIKE 'l%'")
    yield "by name", names(experiment_names=["runs.search"])
    yield "everywhere", names(search_all_experiments=True, filter_string="tags.kind = 'searched'")
    yield "as a list", [run.info.run_name for run in mlflow.search_runs(output_format="list")]
    yield "refuses bad syntax", attempt(mlflow.search_runs, filter_string="metrics.a >")


@probe
def client():
    client = MlflowClient()
    yield "also in tracking", mlflow.tracking.MlflowClient is MlflowClient
    experiment_id = client.get_experiment_by_name("runs.client").experiment_id
    run_id = client.create_run(experiment_id, run_name="by hand").info.run_id
    client.log_param(run_id, "p", 1)
    client.log_metric(run_id, "m", 1, 1000, 2)
    client.log_metric(run_id, "m", 5, timestamp=3000, step=1)
    client.set_tag(run_id, "t", "x")
    client.set_terminated(run_id)
    (run,) = client.search_runs([experiment_id], "tags.t = 'x'")
    yield "run", [fields(run.info, "run_name status"), fields(run.data, "params metrics")]
    yield "history", [fields(m, "key value step timestamp") for m in client.get_metric_history(run_id, "m")]
    yield "deleted", [outcome(client.delete_run, run_id), len(client.search_runs([experiment_id]))]
