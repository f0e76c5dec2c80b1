import contextlib
import subprocess
from pathlib import Path

import mlflow
from mlflow.entities import LoggedModel
from mlflow.pyfunc import PythonModel
from observing import attempt, fields, kinds, last_trace, outcome, probe


@probe
def versions():
    active = mlflow.set_active_model(name="v1")
    yield "active", [fields(active, "model_id model_uri name"), mlflow.get_active_model_id() == active.model_id]
    yield "found again", mlflow.set_active_model(name="v1").model_id == active.model_id
    mlflow.log_model_params({"temperature": 0.5})
    yield "refuses a changed parameter", attempt(mlflow.log_model_params, {"temperature": 1}, model_id=active.model_id)
    yield "the same parameter again", outcome(mlflow.log_model_params, {"temperature": 0.5})
    mlflow.set_logged_model_tags(active.model_id, {"team": "a"})
    mlflow.trace(lambda: 1)()
    yield "trace", last_trace().info.trace_metadata["mlflow.modelId"] == active.model_id
    with mlflow.start_run() as run:
        mlflow.log_metric("quality", 0.5, model_id=active.model_id)
    model = mlflow.get_logged_model(active.model_id)
    yield (
        "model",
        [isinstance(model, LoggedModel), fields(model, "name params status source_run_id"), model.tags["team"]],
    )
    yield "kinds", kinds(model, "experiment_id creation_timestamp last_updated_timestamp")
    yield "artifact location", model.artifact_location is not None
    yield "metrics", [fields(metric, "key value step") for metric in model.metrics]
    given = {"source_run_id": run.info.run_id, "tags": {"a": "b"}, "params": {"k": "1"}, "model_type": "agent"}
    other = mlflow.create_external_model(name="v2", experiment_id=model.experiment_id, **given)
    yield "external", fields(other, "name params model_type source_run_id")
    yield "last", mlflow.last_logged_model().name
    with mlflow.set_active_model(model_id=other.model_id):
        yield "in a block", mlflow.get_active_model_id() == other.model_id
    yield "after the block", mlflow.get_active_model_id() == active.model_id
    mlflow.clear_active_model()
    yield "cleared", mlflow.get_active_model_id()
    frame = mlflow.search_logged_models()
    yield "search", [list(frame["name"]), set(frame.columns) - {"app", "version", "aliases"}]
    order = [{"field_name": "name", "ascending": True}]
    options = ({"filter_string": "params.k = '1'"}, {"order_by": order, "max_results": 1})
    found = (mlflow.search_logged_models([model.experiment_id], output_format="list", **one) for one in options)
    yield "as a list", [[model.name for model in models] for models in found]
    yield "refuses an unknown id", attempt(mlflow.get_logged_model, "m-" + "0" * 32)


@probe
def git():
    def version(text):
        Path("app.py").write_text(text)
        context = mlflow.genai.enable_git_model_versioning(remote_name="origin")
        info, model = context.info, context.active_model
        mlflow.genai.disable_git_model_versioning()
        return info, mlflow.get_logged_model(model.model_id)

    Path("repository").mkdir()
    with contextlib.chdir("repository"):
        yield "outside a repository", mlflow.genai.enable_git_model_versioning().info
        mlflow.genai.disable_git_model_versioning()
        Path("app.py").write_text("1\n")
        author = "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
        for command in ("init -b main", "remote add origin /srv/app.git", "add app.py", f"{author} commit -m first"):
            subprocess.run(["git", *command.split()], check=True, capture_output=True)
        info, model = version("1\n")
        yield "info", [fields(info, "branch dirty repo_url"), len(info.commit), bool(info.diff)]
        tags = [model.tags[f"mlflow.source.git.{name}"] for name in ("branch", "commit", "dirty")]
        yield "tags", [tags[0], tags[1] == info.commit, tags[2]]
        yield "reused", version("1\n")[1].model_id == model.model_id
        info, edited = version("2\n")
        yield "edited", [info.dirty, "+2" in info.diff, edited.model_id == model.model_id]
        yield "two edits share a version", version("3\n")[1].model_id == edited.model_id
    mlflow.clear_active_model()


@probe
def packaged():
    class Echo(PythonModel):
        def predict(self, context, model_input, params=None):
            return [context.model_config["prefix"] + text for text in model_input]

        def predict_stream(self, context, model_input, params=None):
            yield from model_input

    class Kind(PythonModel):
        def predict(self, context, model_input, params=None):
            return [type(model_input).__name__]

    def load(**options):
        given = {"pip_requirements": ["pandas"]} if "conda_env" not in options else {}
        return mlflow.pyfunc.load_model(mlflow.pyfunc.log_model(name="bot", **given, **options).model_uri)

    prompt = mlflow.genai.register_prompt("packaged", "{{q}}")
    echo = {"python_model": Echo(), "model_config": {"prefix": "> "}}
    with mlflow.start_run():
        info = mlflow.pyfunc.log_model(
            name="echo",
            params={"k": 1},
            prompts=[prompt.uri],
            input_example=["a"],
            pip_requirements=["pandas"],
            registered_model_name="echo-app",
            **echo,
        )
        yield "logged", [info.model_uri, mlflow.get_logged_model(info.model_id).params]
        yield "predict", mlflow.pyfunc.load_model(info.model_uri).predict(["你好"])
        yield "registered", mlflow.pyfunc.load_model("models:/echo-app/1").predict(["b"])
        environment = {"name": "app", "dependencies": ["python", "pip", {"pip": ["pandas"]}]}
        yield "stream", list(load(conda_env=environment, signature=False, **echo).predict_stream("ab"))
        yield "function", load(python_model=lambda model_input: model_input * 2).predict([1])
        script = f"import {mlflow.__name__} as mlflow\nmlflow.models.set_model(lambda model_input: len(model_input))\n"
        Path("script.py").write_text(script)
        yield "script", load(python_model="script.py").predict([1, 2])
        signed = load(python_model=Kind(), signature=mlflow.models.infer_signature(["a"], ["b"]))
        yield "with a signature", signed.predict(["a"])
    mlflow.clear_active_model()
