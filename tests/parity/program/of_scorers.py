import mlflow
import numpy as np
from mlflow.entities import Feedback
from mlflow.genai import Scorer, evaluate, make_scorer_ensemble, scorer, scorers
from mlflow.genai.scorers import ensemble
from observing import attempt, fields, last_trace, outcome, probe, traces

ROWS = [{"inputs": {"q": n}, "outputs": "x" * n} for n in (1, 2, 6)]


def verdict(found):
    if isinstance(found, list):
        return sorted(map(verdict, found))
    return [found.name, found.value, found.source.source_type]


@probe
def returns():
    values = {
        "flag": True,
        "whole": 3,
        "real": 0.25,
        "numpy": np.float64(2),
        "shout": "YES",
        "word": "pass",
        "nothing": None,
        "unnamed": Feedback(value="no", rationale="because"),
        "named": Feedback("own_name", 1),
        "several": [Feedback("part", 1), Feedback("part", 0), Feedback("other", "yes")],
        "mapping": {"a": 1},
        "plain": [1, 2],
    }

    def constant(name):
        return scorer(lambda outputs: values[name], name=name)

    result = evaluate(ROWS[:1], [*map(constant, values), scorer(lambda outputs: 1 / 0, name="raising")])
    yield "metrics", result.metrics
    yield "columns", {name for name in result.result_df.columns if "/" in name} - {"nothing/value"}
    yield "a column of None", "nothing/value" in result.result_df
    stored = traces()[0].info.assessments
    yield "stored", sorted([item.name, repr(item.value), item.source.source_type, item.error_code] for item in stored)
    yield "message", result.result_df["raising/error_message"][0]


@probe
def settings():
    def spread(values):
        return max(values) - min(values)

    @scorer(description="Counts", aggregations=["min", "max", "mean", "median", "variance", "p90", spread], timeout=0)
    def size(outputs):
        return len(outputs)

    class Limit(Scorer):
        name: str = "limit"
        most: int = 1

        def __call__(self, *, outputs, expectations):
            return len(outputs) <= self.most and expectations == {}

    silent = scorer(lambda outputs: 1, name="silent", aggregations=[])
    yield "metrics", evaluate(ROWS, [size, silent, Limit(most=2)]).metrics
    yield (
        "fields",
        [fields(size, "name description timeout"), isinstance(size, scorers.Scorer), scorers.scorer is scorer],
    )
    yield "called", [size(outputs="abc"), size.run(inputs={}, outputs="ab", expectations={}, trace=None, session=None)]

    async def awaited(outputs):
        return 1

    def metrics(function):
        return attempt(lambda: evaluate(ROWS[:1], [scorer(function, name="s")]).metrics)

    yield "an unknown parameter", metrics(lambda answer: 1)
    yield "async", metrics(awaited)
    yield "keyword arguments", metrics(lambda **given: "outputs" in given)


@probe
def ensembles():
    members = [scorer(lambda outputs: True, name="a"), scorer(lambda outputs: False, name="b")]
    members.append(scorer(lambda outputs: True, name="c"))
    for name in ("agg_any", "agg_all", "majority_vote", "mean", "minimum", "maximum"):
        made = make_scorer_ensemble(name=name, scorers=members, ensemble_fn=getattr(ensemble, name), description="d")
        yield name, float(made(outputs="x").value)
    made = scorers.make_scorer_ensemble(name="e", scorers=members, ensemble_fn="agg_any", aggregations=["max"])
    yield "evaluated", evaluate(ROWS[:1], [made]).metrics


@probe
def without_a_model():
    cases = {
        "regex": (scorers.RegexMatch(pattern="paris", case_insensitive=True), ["In Paris", "Rome"]),
        "fullmatch": (scorers.RegexMatch(pattern=r"\d+", match_type="fullmatch"), ["12", "12a"]),
        "chars": (scorers.ResponseLength(min_length=2, max_length=3, unit="chars"), ["a", "ab", "abc", "abcd"]),
        "words": (scorers.ResponseLength(max_length=2, unit="words"), ["one two", "one two three"]),
        "Chinese words": (scorers.ResponseLength(max_length=2, unit="words"), ["北京是中国的首都"]),
        "pii": (
            scorers.PIIDetection(pii_types=["email", "phone", "ssn", "credit_card", "ip_address"]),
            ["fine", "a@example.com", "415-555-2671", "123-45-6789", "4111 1111 1111 1111", "at 192.0.2.1"],
        ),
    }
    for label, (check, texts) in cases.items():
        yield label, [verdict(check(outputs=text)) for text in texts]
    yield "all", {type(one).__name__ for one in scorers.get_all_scorers()}


@mlflow.trace
def agent(question, documents=({"page_content": "Paris is the capital.", "metadata": {"doc_uri": "a"}},)):
    mlflow.update_current_trace(session_id="talk")
    mlflow.trace(lambda query: list(documents), name="search", span_type="RETRIEVER")(question)
    mlflow.trace(lambda city: "sunny", name="weather", span_type="TOOL")("Paris")
    return "It is Paris."


@probe
def judged():
    agent("Capital?")
    trace, asked = last_trace(), {"inputs": {"question": "Capital?"}, "outputs": "It is Paris."}
    answer = {"expectations": {"expected_response": "Paris"}}
    calls = {"expectations": {"expected_tool_calls": [{"name": "weather", "arguments": {"city": "Paris"}}]}}
    cases = [
        (scorers.Correctness(), asked | {"expectations": {"expected_facts": ["Paris"]}}),
        (scorers.Equivalence(), asked | answer),
        (scorers.RelevanceToQuery(), asked),
        (scorers.Completeness(), asked),
        (scorers.Summarization(), asked),
        (scorers.Safety(), {"outputs": "Hello"}),
        (scorers.Fluency(), {"outputs": "Hello"}),
        (scorers.Guidelines(guidelines=["Be kind", "Be brief"]), asked),
        (scorers.ExpectationsGuidelines(), asked | {"expectations": {"guidelines": ["Be kind"]}}),
        (scorers.RetrievalGroundedness(), {"trace": trace}),
        (scorers.RetrievalRelevance(), {"trace": trace}),
        (scorers.RetrievalSufficiency(), {"trace": trace} | answer),
        (scorers.ToolCallCorrectness(), {"trace": trace}),
        (scorers.ToolCallEfficiency(), {"trace": trace}),
    ]
    for judge, given in cases:
        yield type(judge).__name__, [judge.name, verdict(judge(**given))]
    exactly = scorers.ToolCallCorrectness(should_exact_match=True, should_consider_ordering=True)
    yield "exact tool calls", verdict(exactly(trace=trace, **calls))
    yield "an exact match", verdict(scorers.Equivalence()(outputs="Paris", **answer))
    options = {"inference_params": {"temperature": 0}, "extra_headers": {"x-team": "a"}, "aggregations": ["min"]}
    named = scorers.Safety(name="harmless", model="openai:/my-judge", description="Mine", **options)
    yield "options", [evaluate([{"inputs": {"q": 1}, "outputs": "verdict=no"}], [named]).metrics, named.description]
    yield "from a trace", [verdict(found := named(trace=trace)), found.source.source_id, found.rationale]
    yield "a missing retriever", evaluate([asked], [scorers.RetrievalGroundedness()]).metrics
    yield "a missing expectation", evaluate([asked, asked | answer], [scorers.Correctness()]).metrics
    agent("Capital?", ["Paris is the capital."])
    yield "documents as strings", attempt(lambda: verdict(scorers.RetrievalRelevance()(trace=last_trace())))
    yield "refuses a positional name", outcome(scorers.Safety, "harmless")[:6]


@probe
def conversations():
    agent("Capital?")
    agent("Sure?")
    judges = [
        scorers.ConversationCompleteness(),
        scorers.ConversationalGuidelines(guidelines="Be kind"),
        scorers.ConversationalRoleAdherence(),
        scorers.ConversationalSafety(),
        scorers.ConversationalToolCallEfficiency(),
        scorers.KnowledgeRetention(),
        scorers.UserFrustration(),
        scorer(lambda session: len(session), name="turns"),
    ]
    yield "metrics", evaluate(traces(), judges).metrics
    yield "on one turn", sorted([item.name, item.value] for trace in traces() for item in trace.info.assessments)
    yield "a named level", attempt(lambda: scorer(lambda session: 1, name="s", session_level="trip").session_level)
