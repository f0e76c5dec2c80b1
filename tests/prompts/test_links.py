import json

import pytest

import genai_nb as gn
from genai_nb.exceptions import InvalidInput

DATA = [{"inputs": {"q": str(i)}} for i in range(3)]
TAG = "mlflow.linkedPrompts"


@gn.scorer
def short(outputs):
    return len(outputs) < 5


def used(result):
    return [(prompt["name"], prompt["version"]) for prompt in result.evaluation.details["prompts"]]


@pytest.fixture(autouse=True)
def versions(fresh_store):
    gn.register_prompt("qa", "A {{q}}")
    gn.register_prompt("qa", "Longer {{q}}")
    gn.set_prompt_alias("qa", "prod", 1)


@gn.trace
def app(q):
    return gn.load_prompt("prompts:/qa@prod").format(q=q)


def test_a_run_keeps_its_prompt_when_the_alias_moves():
    before = gn.evaluate(DATA, [short], app)
    gn.set_prompt_alias("qa", "prod", 2)
    after = gn.evaluate(DATA, [short], app)
    assert (used(before), used(after)) == ([("qa", 1)], [("qa", 2)])
    assert json.loads(gn.get_run(before.run_id).data.tags[TAG]) == [{"name": "qa", "version": "1"}]
    assert json.loads(after.traces[0].info.tags[TAG]) == [{"name": "qa", "version": "2"}]


def test_a_prompt_loaded_earlier_counts_where_it_is_filled():
    first, _unused = gn.load_prompt("qa/1"), gn.load_prompt("qa/2")

    async def answer(q):
        return first.format(q=q)

    assert used(gn.evaluate(DATA, [short], answer)) == [("qa", 1)]
    assert used(gn.evaluate(DATA, [short], lambda q: q)) == []


def test_a_prompt_loaded_in_the_run_counts_until_the_evaluation_ends():
    with gn.start_run():
        text = gn.load_prompt("qa/2").template
        result = gn.evaluate(DATA, [short], lambda q: text)
        gn.load_prompt("qa/1")
    assert used(result) == [("qa", 2)]


def test_a_scorers_prompt_is_not_the_apps():
    @gn.scorer
    def judge(outputs):
        return bool(gn.load_prompt("qa/2").format(q=outputs))

    assert used(gn.evaluate(DATA, [judge], app)) == [("qa", 1)]


def test_scoring_traces_takes_their_prompts_and_version():
    with gn.set_active_model(name="old") as old:
        app("x")
    gn.set_active_model(name="new")
    result = gn.evaluate(gn.search_traces(), [short])
    assert (used(result), result.evaluation.details["model_id"]) == ([("qa", 1)], old.model_id)
    assert gn.get_logged_model("old").prompts == ["prompts:/qa/1"]


def test_link_to_model_can_be_turned_off_or_aimed():
    other = gn.create_external_model("other")
    gn.set_active_model(name="active")
    gn.load_prompt("qa/1", link_to_model=False).format(q=1)
    gn.load_prompt("qa/2", model_id=other.model_id)
    assert (gn.get_logged_model("active").prompts, gn.get_logged_model("other").prompts) == ([], ["prompts:/qa/2"])


def test_a_prompt_of_another_store_is_not_taken_for_this_ones(tmp_path):
    foreign = gn.load_prompt("qa/1")
    gn.set_tracking_uri(tmp_path / "other.db")
    gn.register_prompt("qa", "Different {{q}}")
    assert used(gn.evaluate(DATA, [short], lambda q: foreign.format(q=q))) == []


def test_traces_are_found_by_prompt():
    app("one")
    gn.set_prompt_alias("qa", "prod", 2)
    app("two")
    for junk in ("not json", '["text"]'):
        gn.trace(lambda: None)()
        gn.set_trace_tag(gn.get_last_active_trace_id(), TAG, junk)

    def found(filter_string):
        return [
            trace.info.request_preview for trace in gn.search_traces(filter_string=filter_string, return_type="list")
        ]

    assert found("prompt = 'qa/1'") == found("prompt = 'prompts:/qa/1'") == ["one"]
    assert found("prompt LIKE 'qa/%'") == ["two", "one"]
    assert found("prompt = 'qa/10'") == []
    with pytest.raises(InvalidInput, match="with its version"):
        found("prompt = 'qa'")
