import math

import numpy as np
import pytest

import genai_nb as gn
from genai_nb.exceptions import InvalidInput, NotFound
from genai_nb.genai import label_schemas as ls
from tests.labeling.sessions import every_schema


@pytest.mark.parametrize(
    ("asked", "accepted", "refused"),
    [
        (ls.InputPassFail(), [(True, True), ("Fail", False), (np.True_, True)], ["maybe", 2, [True]]),
        (ls.InputPassFail(values=("yes", "no")), [(True, "yes"), ("no", "no")], ["Yes!"]),
        (ls.InputCategorical(["a", "好"]), [("好", "好")], ["b", ["a"], 1]),
        (ls.InputCategorical(["a", "b"], multi_select=True), [(["b", "a", "b"], ["a", "b"]), ("a", ["a"])], [["c"]]),
        (ls.InputCategoricalList(["a", "b"]), [(("b",), ["b"])], [[["a"]], 3]),
        (ls.InputNumeric(1, 5), [(5.0, 5), (np.int64(1), 1), (2.5, 2.5)], [0, 5.01, True, "3", math.nan, math.inf]),
        (ls.InputNumeric(), [(-1e9, -(10**9))], [10**400]),
        (ls.InputText(3), [(" 退款了 ", "退款了")], ["four", 3]),
        (ls.InputTextList(2, 2), [(["a", " ", "b "], ["a", "b"])], ["a", ["a", "b", "c"], ["abc"], [1]]),
    ],
)
def test_answers_are_checked(asked, accepted, refused):
    for given, stored in accepted:
        assert repr(asked.check(given)) == repr(stored)
    for given in refused:
        with pytest.raises(InvalidInput):
            asked.check(given)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ls.InputCategorical([]),
        lambda: ls.InputCategorical("abc"),
        lambda: ls.InputCategorical(["a", "a"]),
        lambda: ls.InputCategoricalList([str(i) for i in range(201)]),
        lambda: ls.InputPassFail("Same", "Same"),
        lambda: ls.InputNumeric(5, 1),
        lambda: ls.InputNumeric(math.nan),
        lambda: ls.InputText(0),
        lambda: ls.InputTextList(max_count=1.5),
        lambda: ls.create_label_schema("", type="feedback", input=ls.InputText()),
        lambda: ls.create_label_schema("a", type="verdict", input=ls.InputText()),
        lambda: ls.create_label_schema("a", type="feedback", input=ls.InputText),
    ],
)
def test_a_bad_definition_is_refused(make):
    with pytest.raises(InvalidInput):
        make()
    assert ls.list_label_schemas() == []


def test_schemas_are_stored_once_and_read_back_equal():
    first, again = every_schema(), every_schema()
    assert [s.schema_id for s in first] == [s.schema_id for s in again]
    assert ls.list_label_schemas() == first == gn.genai.get_review_app().label_schemas
    assert ls.get_label_schema("stars").input == ls.InputNumeric(1, 5)
    gn.set_experiment("other")
    assert ls.list_label_schemas() == []
    assert ls.get_label_schema(schema_id=first[0].schema_id).experiment_id == "0"


def test_changes_reach_sessions_and_a_deletion_does_not():
    helpful, tone, *_ = every_schema()
    session = gn.genai.create_labeling_session("s", label_schemas=["helpful", tone])
    with pytest.raises(InvalidInput, match="overwrite=True"):
        ls.create_label_schema("tone", type="feedback", input=ls.InputText())
    ls.create_label_schema("tone", type="feedback", input=ls.InputText(), title="Tone?", overwrite=True)
    with pytest.raises(InvalidInput, match="already"):
        ls.update_label_schema(helpful.schema_id, name="tone")
    ls.update_label_schema(helpful.schema_id, name="useful", enable_comment=False)
    ls.delete_label_schema("tone")
    assert [(s.name, s.title, s.enable_comment) for s in session.schemas] == [
        ("useful", None, False),
        ("tone", "Tone?", False),
    ]
    with pytest.raises(NotFound, match="'useful'"):
        ls.get_label_schema("tone")


def test_built_in_expectations_need_no_creating():
    session = gn.genai.create_labeling_session("s", label_schemas=[ls.EXPECTED_FACTS, ls.GUIDELINES])
    assert [(s.name, s.type) for s in session.schemas] == [
        ("expected_facts", "expectation"),
        ("guidelines", "expectation"),
    ]


def test_agents():
    app = gn.genai.get_review_app()
    for _ in range(2):
        app.add_agent(agent_name="bot", model_serving_endpoint="openai:/a")
    with pytest.raises(InvalidInput, match="overwrite"):
        app.add_agent(agent_name="bot", model_serving_endpoint="openai:/b")
    app.add_agent(agent_name="bot", model_serving_endpoint="openai:/b", overwrite=True)
    assert gn.genai.get_review_app().agents == [gn.genai.Agent("bot", "openai:/b")]
    session = gn.genai.create_labeling_session("s", agent="bot", custom_inputs={"k": 1}, enable_multi_turn_chat=True)
    assert (session.agent, session.custom_inputs, session.enable_multi_turn_chat) == ("bot", {"k": 1}, True)
    assert app.remove_agent("bot").agents == []
    with pytest.raises(NotFound, match="add_agent"):
        gn.genai.create_labeling_session("t", agent="bot")
