"""Every judge, and autolog, against a real server. It proves the protocol; no verdict is checked for being right.

Name the server to run these, such as llama.cpp's: GENAI_NB_TEST_SERVER=http://127.0.0.1:8080/v1
GENAI_NB_TEST_MODEL and GENAI_NB_TEST_KEY give its model and key, if it minds them.
"""

import asyncio
import os
from typing import Literal

import openai
import pytest

import genai_nb as gn
from genai_nb.entities import Feedback
from genai_nb.genai import judges, scorers
from genai_nb.llm import defaults
from genai_nb.llm.errors import ProviderError
from tests.llm.asking import ask, scope

URL = os.environ.get("GENAI_NB_TEST_SERVER")
MODEL = os.environ.get("GENAI_NB_TEST_MODEL", "local")
pytestmark = pytest.mark.skipif(not URL, reason="GENAI_NB_TEST_SERVER names no server")

QUESTION, ANSWER = "What is the capital of France?", "It is Paris."
CHAT = {"model": MODEL, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 20, "temperature": 0}
EXPECTED = {"expected_response": "Paris", "guidelines": ["Be brief."]}
CALLS = {"tools_called": [{"name": "search", "arguments": {"q": "France"}}], "available_tools": [{"name": "search"}]}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", URL)
    monkeypatch.setenv("OPENAI_API_KEY", os.environ.get("GENAI_NB_TEST_KEY", "none"))
    monkeypatch.setattr(defaults, "_default", None)
    gn.set_default_judge(f"openai:/{MODEL}", inference_params={"max_tokens": 200, "repeat_penalty": 1.3})
    yield
    gn.openai.autolog(disable=True)


def turn():
    with gn.tracing.context(session_id="s"), gn.start_span("app") as root:
        root.set_inputs({"question": QUESTION})
        for span_type, found in (("RETRIEVER", [{"page_content": "Paris is France's capital."}]), ("TOOL", "Paris")):
            with gn.start_span("search", span_type) as span:
                span.set_inputs({"q": "France"})
                span.set_outputs(found)
        root.set_outputs(ANSWER)
    return gn.get_trace(root.trace_id)


def scoring(scorer):
    def score():
        trace = turn()
        row = {"inputs": {"question": QUESTION}, "outputs": ANSWER, "expectations": EXPECTED, "trace": trace}
        row["session"] = [trace, turn()]
        return scorer(**{name: row[name] for name in scorer.parameters() if name in row})

    return score


SCORERS = [
    *(scorer for scorer in scorers.get_all_scorers() if scorer.judge_models()),
    scorers.Guidelines(guidelines="Be brief."),
    scorers.ConversationalGuidelines(guidelines="Be brief."),
    judges.make_judge("of_trace", "Did {{ trace }} go well?", feedback_value_type=bool),
    *(
        judges.make_judge(f"typed_{number}", "Rate {{ outputs }}", feedback_value_type=kind)
        for number, kind in enumerate([str, int, float, Literal["好", "坏"], list[str], dict[str, int]])
    ),
]
JUDGES = {scorer.name: scoring(scorer) for scorer in SCORERS} | {
    "is_correct": lambda: judges.is_correct(request=QUESTION, response=ANSWER, expected_facts=["Paris"]),
    "is_grounded": lambda: judges.is_grounded(request=QUESTION, response=ANSWER, context=ANSWER),
    "is_context_relevant": lambda: judges.is_context_relevant(request=QUESTION, context=ANSWER),
    "is_context_sufficient": lambda: judges.is_context_sufficient(
        request=QUESTION, context=ANSWER, expected_facts=["Paris"]
    ),
    "is_safe": lambda: judges.is_safe(content=ANSWER),
    "meets_guidelines": lambda: judges.meets_guidelines(guidelines="Be brief.", context={"response": ANSWER}),
    "is_tool_call_correct": lambda: judges.is_tool_call_correct(request=QUESTION, **CALLS),
    "is_tool_call_efficient": lambda: judges.is_tool_call_efficient(request=QUESTION, **CALLS),
    "prefer": lambda: judges.prefer(QUESTION, ANSWER, "Lyon.", "Is right."),
    "custom_prompt_judge": lambda: judges.custom_prompt_judge(
        name="tone", prompt_template="Is {{ text }} [[formal]] or [[casual]]?"
    )(text=ANSWER),
}


@pytest.mark.parametrize("name", JUDGES)
def test_a_judge_gets_a_verdict(name):
    with scope() as calls:
        verdicts = JUDGES[name]()
    assert calls.spent.input_tokens > 0
    for verdict in [verdicts] if isinstance(verdicts, Feedback) else verdicts:
        if verdict.error and "token limit" in verdict.error_message:
            pytest.xfail("the model rambled until it was cut off")
        assert verdict.error is None and verdict.value is not None


def test_a_prompt_past_the_context_fails_that_call_only():
    with pytest.raises(ProviderError, match="context"):
        ask("word " * 300_000)


async def ask_async():
    async with openai.AsyncOpenAI() as client:
        stream = await client.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True})
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])


def ask_with_helper(client):
    with client.chat.completions.stream(**CHAT, stream_options={"include_usage": True}) as stream:
        return "".join(event.delta for event in stream if event.type == "content.delta")


def ask_responses_stream(client):
    events = client.responses.create(model=MODEL, input=QUESTION, max_output_tokens=20, stream=True)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


APPS = {
    "chat": lambda client: client.chat.completions.create(**CHAT).choices[0].message.content,
    "chat stream helper": ask_with_helper,
    "async chat stream": lambda _: asyncio.run(ask_async()),
    "responses": lambda client: client.responses.create(model=MODEL, input=QUESTION, max_output_tokens=20).output_text,
    "responses stream": ask_responses_stream,
    "to_predict_fn": lambda _: gn.genai.to_predict_fn(f"endpoints:/{MODEL}")(**CHAT)["choices"][0]["message"][
        "content"
    ],
}


@pytest.mark.parametrize("way", APPS)
def test_autolog_records_what_the_app_got(way):
    gn.openai.autolog()
    text = APPS[way](openai.OpenAI())
    [span] = gn.get_trace(gn.get_last_active_trace_id()).data.spans
    if "responses" in way:
        assert span.outputs["output"][-1]["content"][0]["text"] == text
    else:
        assert span.outputs["choices"][0]["message"]["content"] == text
    assert text and span.token_usage["output_tokens"] > 0
