import mlflow
from mlflow.genai import label_schemas as schemas
from mlflow.genai import labeling
from mlflow.genai.label_schemas import LabelSchema, LabelSchemaType, create_label_schema
from observing import attempt, fields, kinds, last_trace, outcome, probe, traces


@probe
def label_schemas():
    inputs = {
        "choice": (schemas.InputCategorical(options=["a", "b"], multi_select=False), "options multi_select"),
        "number": (schemas.InputNumeric(min_value=1, max_value=5), "min_value max_value"),
        "verdict": (
            schemas.InputPassFail(positive_label="Good", negative_label="Bad"),
            "positive_label negative_label",
        ),
        "text": (schemas.InputText(max_length=9), "max_length"),
    }
    for name, (given, settings) in inputs.items():
        made = create_label_schema(name, type="feedback", input=given, instruction="Say", enable_comment=True)
        yield name, [fields(made, "name type instruction enable_comment"), fields(made.input, settings)]
    yield "kinds", [isinstance(made, LabelSchema), kinds(made, "schema_id experiment_id")]
    yield "found", schemas.get_label_schema(schema_id=made.schema_id).name
    changed = schemas.update_label_schema(made.schema_id, name="note", instruction="Write", enable_comment=False)
    yield "updated", fields(changed, "name instruction enable_comment")
    schemas.delete_label_schema(schema_id=made.schema_id)
    listed = {one.name for one in schemas.list_label_schemas(experiment_id=made.experiment_id)}
    yield "listed", listed & {"note", *inputs}
    yield "constants", [schemas.EXPECTED_FACTS, schemas.GUIDELINES, schemas.EXPECTED_RESPONSE, *LabelSchemaType]
    only_on_databricks = [
        {"input": schemas.InputText(), "title": "Title"},
        {"input": schemas.InputText(), "overwrite": True},
        {"input": schemas.InputCategoricalList(options=["a"])},
        {"input": schemas.InputTextList(max_length_each=9, max_count=2)},
    ]
    made = (
        outcome(create_label_schema, f"s{n}", type="expectation", **one) for n, one in enumerate(only_on_databricks)
    )
    yield "titles, overwriting and lists", list(made)


@probe
def sessions():
    def review():
        create_label_schema("good", type="feedback", input=schemas.InputCategorical(["yes", "no"]))
        options = {"agent": None, "enable_multi_turn_chat": False, "custom_inputs": {"k": 1}}
        session = labeling.create_labeling_session("week", assigned_users=["a"], label_schemas=["good"], **options)
        mlflow.trace(lambda q: "Paris")("Capital?")
        mlflow.log_expectation(trace_id=last_trace().info.trace_id, name="expected_response", value="Paris")
        session.add_traces(traces()).set_assigned_users(["b"]).sync(to_dataset="reviewed")
        session.add_dataset("reviewed", record_ids=None)
        found = labeling.get_labeling_session(session.mlflow_run_id)
        seen = [
            fields(found, "name assigned_users label_schemas custom_inputs"),
            set(kinds(found, "labeling_session_id review_app_id experiment_id url").values()),
            list(mlflow.search_runs()["run_id"]) == [session.mlflow_run_id],
            list(mlflow.genai.get_dataset(name="reviewed").to_df()["expectations"]),
        ]
        labeling.delete_labeling_session(session)
        return [*seen, labeling.get_labeling_sessions()]

    def agents():
        app = labeling.get_review_app(experiment_id=None)
        app.add_agent(agent_name="bot", model_serving_endpoint="my-model", overwrite=False)
        names = [agent.agent_name for agent in app.agents], [schema.name for schema in app.label_schemas]
        return [isinstance(app, labeling.ReviewApp), *names, app.remove_agent("bot").agents]

    yield "types", [labeling.LabelingSession.__name__, labeling.ReviewApp.__name__]
    yield "a session", attempt(review)
    yield "the review app", attempt(agents)
