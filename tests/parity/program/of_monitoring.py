from mlflow import genai
from mlflow.genai import ScorerScheduleConfig, scorer
from mlflow.genai.scorers import Safety, ScorerSamplingConfig, delete_scorer, get_scorer, list_scorers
from observing import attempt, fields, outcome, probe

STATE = "name status sample_rate filter_string"


@probe
def registry():
    safety = Safety(model="openai:/my-judge")
    yield "unregistered", fields(safety, STATE)
    yield "registered", fields(safety.register(name="safe"), f"{STATE} scorer_version")
    genai.make_judge("kind", "Is {{ outputs }} kind?", "openai:/my-judge").register()
    yield "a second version", Safety(model="openai:/other").register(name="safe", experiment_id=None).scorer_version
    yield "listed", sorted([one.name, one.model] for one in list_scorers())
    yield "found", [get_scorer(name="safe", version=1).model, genai.get_scorer(name="kind")(outputs="Hi").value]
    yield "refuses a deletion with no version", outcome(delete_scorer, name="safe")[:6]
    delete_scorer(name="safe", version=2)
    genai.delete_scorer(name="kind", version="all")
    yield "after deleting", [[one.name, one.model] for one in genai.list_scorers()]
    yield "refuses an unknown name", attempt(get_scorer, name="nobody")
    yield "a function", outcome(scorer(lambda outputs: True, name="own").register)


@probe
def schedule():
    registered = Safety(model="openai:/my-judge").register()
    config = ScorerSamplingConfig(sample_rate=0.5, filter_string="trace.status = 'OK'")
    yield "config", fields(config, "sample_rate filter_string")
    planned = ScorerScheduleConfig(scorer=registered, scheduled_scorer_name="s", sample_rate=0.1, filter_string=None)
    yield "schedule config", fields(planned, "scheduled_scorer_name sample_rate filter_string")

    def run():
        started = fields(registered.start(sampling_config=config), STATE)
        return [started, registered.update(sampling_config=ScorerSamplingConfig(sample_rate=1.0)).sample_rate]

    yield "started", attempt(run)
    yield "stopped", fields(registered.stop(), "status sample_rate")
    yield "add_scheduled_scorer", hasattr(genai, "add_scheduled_scorer")
