import os
from typing import Literal

import mlflow
from mlflow.entities import AssessmentSource
from mlflow.genai import judges, make_judge
from mlflow.genai.judges import AlignmentOptimizer, CategoricalRating, Judge, ModelAPI
from observing import attempt, fields, last_trace, outcome, probe, traces

MODEL = "openai:/my-judge"


def described(feedback):
    return fields(feedback, "name value rationale") | feedback.source.to_dictionary()


@probe
def functions():
    asked, context = {"request": "Capital?", "response": "Paris"}, [{"content": "Paris is the capital."}]
    tools = {"request": "Weather?", "tools_called": [], "available_tools": []}
    calls = {
        judges.is_correct: asked | {"expected_facts": ["Paris"]},
        judges.is_grounded: asked | {"context": context},
        judges.is_context_relevant: {"request": "Capital?", "context": context},
        judges.is_context_sufficient: {"request": "Capital?", "context": context, "expected_facts": ["Paris"]},
        judges.is_safe: {"content": "Hello"},
        judges.meets_guidelines: {"guidelines": "Be kind", "context": asked},
        judges.is_tool_call_correct: tools
        | {"expected_tool_calls": None, "include_arguments": True, "check_order": False},
        judges.is_tool_call_efficient: tools,
    }
    for function, given in calls.items():
        yield function.__name__, described(function(**given, model=MODEL))
    options = {"name": "mine", "inference_params": {"temperature": 0}, "extra_headers": {"x-team": "a"}}
    found = judges.is_safe(content="verdict=no", **options)
    yield "default model", [described(found), found.value is CategoricalRating.NO]
    yield "ratings", [CategoricalRating.YES == "yes", CategoricalRating.UNKNOWN == "unknown"]
    yield "refuses two answers", attempt(judges.is_correct, **asked, expected_facts=["a"], expected_response="b")
    yield "refuses a bare model name", outcome(judges.is_safe, content="Hello", model="gpt-4o")
    yield "model APIs", {api.name for api in ModelAPI}


@probe
def custom():
    template = "Is {{text}} formal? verdict=formal\n[[formal]]: it is\n[[casual]]: it is not"
    plain = judges.custom_prompt_judge(name="tone", prompt_template=template, model=MODEL)
    yield "choice", fields(plain(text="Hello"), "name value")
    numbers = {"formal": 1.0, "casual": 0.0}
    counted = judges.custom_prompt_judge(name="tone", prompt_template=template, numeric_values=numbers, model=MODEL)
    yield "number", counted(text="Hello").value


@probe
def made():
    instructions = "Does {{ outputs }} answer {{ inputs }} as {{ expectations }} says?"
    given = {"inputs": {"q": "Capital?"}, "outputs": "Paris", "expectations": {"a": "Paris"}}
    judge = make_judge("answers", instructions, model=MODEL, description="Mine", inference_params={"temperature": 0})
    yield "judge", [isinstance(judge, Judge), fields(judge, "name instructions model description")]
    yield "called", described(judge(**given))
    yield "evaluated", mlflow.genai.evaluate([given], [judge]).metrics
    for kind in (bool, int, float, Literal["good", "bad"], list[str], dict[str, int]):
        typed = judges.make_judge(
            "t", "Rate {{ outputs }}", MODEL, feedback_value_type=kind, generate_rationale_first=True
        )
        yield str(kind), type(typed(outputs="Paris").value).__name__
    elsewhere = make_judge(
        "j", "Rate {{ outputs }}", MODEL, base_url=os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    )
    yield "base_url", elsewhere(outputs="Paris").value
    providers = "anthropic gemini azure bedrock mistral groq deepseek xai openrouter ollama togetherai vertex_ai"
    providers += " gateway endpoints databricks"
    yield "providers", [make_judge("j", "Rate {{ outputs }}", f"{name}:/m").model for name in providers.split()]
    yield "refuses no variable", attempt(make_judge, "j", "Rate it")
    yield "refuses another variable", attempt(make_judge, "j", "Rate {{ outputs }} {{ mood }}")
    yield "a Chinese variable", outcome(make_judge, "j", "Rate {{ outputs }} {{问题}}")
    yield "Chinese in the prompt", make_judge("j", "Rate {{ inputs }}", MODEL)(inputs={"q": "北京"}).rationale
    with mlflow.tracing.context(session_id="talk"):
        mlflow.trace(lambda q: "Paris")("Capital?")
    trace = last_trace()
    yield "of a trace", make_judge("j", "Rate {{ trace }}", MODEL, extra_headers={"x-team": "a"})(trace=trace).value
    yield "of a conversation", make_judge("j", "Rate {{ conversation }}", MODEL)(session=[trace]).value


@probe
def alignment():
    class Stricter(AlignmentOptimizer):
        def align(self, judge, traces):
            return make_judge(judge.name, f"{judge.instructions} Be strict.", judge.model)

    judge = make_judge("good", "Rate {{ outputs }}.", MODEL)
    for number in range(20):
        mlflow.trace(lambda q: "Paris")(number)
        source = AssessmentSource("HUMAN", "reviewer")
        mlflow.log_feedback(trace_id=last_trace().info.trace_id, name="good", value="no", source=source)
    yield "own optimizer", judge.align(traces(), optimizer=Stricter()).instructions
    yield "on two labels", outcome(judge.align, traces()[:2], optimizer=Stricter())
