"""The labeling screen in JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.audit import box, low_contrast, out_of_bounds

SETUP = """
import genai_nb as gn
from tests.labeling.sessions import every_schema, human, run
from tests.views.samples import agent_trace
def values(session):
    return [[value for _, _, value in human(trace)] for trace in session.traces]
"""


@pytest.fixture(scope="module")
def nb(module_notebook):
    opened = module_notebook(SETUP, "pass").run(0)
    opened.resize(1100)
    return opened


def start(nb, code):
    view = nb.show(code)
    view.locator(".lb-foot").click()
    return view


def place(view):
    return view.locator(".lb-place")


def question(view, name):
    return view.get_by_role("group", name=name, exact=True)


def test_one_item_shows_beside_its_question_with_steps_folded_and_verdicts_hidden(nb):
    view = start(nb, "gn.show(gn.label([agent_trace(), agent_trace('zh')], ['correctness']), reviewer='a')")
    expect(place(view)).to_have_text("1 of 2")
    expect(view.locator(".head .source")).to_have_text("a")
    assert box(view.get_by_role("region", name="Response"))["right"] < box(question(view, "correctness"))["x"]
    assert not re.search("search_policies|The policy says|aria-checked=.true", view.inner_html())
    nb.keys("t", "v")
    expect(view.get_by_role("group", name="What others said")).to_contain_text("The policy says three")
    view.get_by_role("button", name="search_policies").click()
    expect(view).to_contain_text("policies/refunds.md")
    nb.keys("ArrowRight")
    expect(view).to_contain_text("五个工作日")
    expect(view).not_to_contain_text("政策规定")


def test_a_pass_fail_item_takes_two_keys_and_undo_returns_to_it(nb):
    view, cells = start(nb, "session = gn.label(run(5)); session"), nb.sources()
    expect(view.get_by_role("radio", name="Fail")).to_have_text(re.compile(r"Fail\s*2"))
    nb.keys("1", "Enter", "2", "Enter", "s", "2", "Enter")
    expect(place(view)).to_have_text("5 of 5")
    expect(view.get_by_label("Recent decisions")).to_have_text(re.compile(r"4\s*Fail.*3\s*Skipped.*2\s*Fail.*1\s*Pass"))
    assert nb.python("values(session)") == "[['yes'], ['no'], [], ['no'], []]"
    nb.keys("u")
    expect(place(view)).to_have_text("4 of 5")
    expect(view.get_by_role("radio", name="Fail")).to_be_checked()
    assert nb.python("values(session)") == "[['yes'], ['no'], [], [], []]"
    nb.keys("ArrowLeft", "ArrowLeft", "1", "c", *"as 1 is", "Control+Enter")
    expect(view).to_contain_text("Saved item 2")
    expect(place(view)).to_have_text("4 of 5")
    assert nb.python("values(session)[1], session.labels.comment[1]") == "(['yes'], 'as 1 is')"
    assert nb.sources() == cells


def test_each_schema_has_its_control_and_a_bad_answer_is_refused_beside_its_field(nb):
    view = start(nb, "session = gn.label(run(2), every_schema()); session")
    expect(question(view, "stars")).to_contain_text("Feedback")
    expect(question(view, "expected_facts")).to_contain_text("Expectation")
    nb.keys("1", "Enter")
    expect(question(view, "tone").get_by_role("alert")).to_have_text("An answer is needed.")
    expect(question(view, "tone")).to_be_focused()
    nb.keys("3", "1", "2", "ArrowDown", "4", "ArrowUp", "ArrowDown", *"101")
    expect(view.get_by_role("textbox", name="percent")).to_have_value("101")
    nb.keys("Enter")
    expect(question(view, "percent").get_by_role("alert")).to_have_text("Enter a number from 0 to 100.")
    expect(view.get_by_role("textbox", name="percent")).to_be_focused()
    assert nb.python("values(session)") == "[[], []]"
    nb.keys("Backspace", "Escape", "ArrowDown", *"s1")
    expect(view.get_by_role("textbox", name="expected_response")).to_have_value("s1")
    nb.keys("Tab", "a", "Enter")
    nb.page.keyboard.insert_text("退款")
    nb.keys("Control+Enter")
    expect(place(view)).to_have_text("2 of 2")
    assert nb.python("values(session)[0]") == "[True, '粗鲁', ['long', 'vague'], 4, 10, 's1', ['a', '退款']]"


@pytest.mark.parametrize(
    ("schema", "draft", "held"), [("correct", "yes", ["Enter"]), ("expected_response", "x", ["Control", "Enter"])]
)
def test_holding_enter_submits_one_item(nb, schema, draft, held):
    drafts = f"[session.reviewer().save_draft(at, {{{schema!r}: {draft!r}}}) for at in range(3)]"
    view = start(nb, f"session = gn.label(run(3), {schema!r}); {drafts}; session")
    for key in held:
        nb.page.keyboard.down(key)
    expect(place(view)).to_have_text("2 of 3")
    for _ in range(5):
        nb.page.keyboard.down("Enter")
    for key in held:
        nb.page.keyboard.up(key)
    assert nb.python("session.reviewer().progress.done") == "1"


def test_the_summary_lists_what_was_skipped_and_copies_to_a_dataset(nb):
    view = start(nb, "session = gn.label(run(2), 'expected_response'); session")
    nb.keys("s", *"right", "Control+Enter")
    expect(view).to_contain_text("1 of 2 labelled, 1 skipped")
    view.get_by_label("Dataset").fill("golden")
    nb.keys("Enter")
    expect(view).to_contain_text("2 records added to golden")
    assert nb.python("[r.expectations for r in gn.get_dataset('golden')]") == "[{}, {'expected_response': 'right'}]"
    view.get_by_label("Skipped items").get_by_role("button").click()
    expect(place(view)).to_have_text("1 of 2")


def test_a_blind_test_ends_with_its_tally(nb):
    view = start(
        nb, "session = gn.label_pairs(run(7, 'old', lambda i: 'worse'), run(7, 'new', lambda i: 'fine')); session"
    )
    for number in range(1, 8):
        expect(place(view)).to_have_text(f"{number} of 7")
        nb.keys("3" if number == 1 else "1" if "fine" in view.get_by_label("Answer A").inner_text() else "2", "Enter")
    expect(view.get_by_label("Preference")).to_contain_text(
        re.compile(r"new against old\s*Better\s*6 won\s*1 tied\s*0 lost")
    )
    assert nb.python("session.preference.wins") == "6"


def test_rows_go_from_a_table_to_the_tab(nb):
    view = nb.show("gn.set_experiment('sending'); run(5)")
    view.get_by_role("heading", name="base").click()
    nb.keys("j", "x", "j", "x", "l")
    expect(view.locator("form")).to_contain_text("Sends 2 selected rows")
    view.get_by_label("Reviewers").fill("a, b")
    nb.keys("Enter")
    expect(view).to_contain_text("Sent 2 rows to Review 1")
    view = nb.show("gn.ui('Labeling')")
    view.get_by_text("Review 1").click()
    expect(place(view)).to_have_text("1 of 2")
    nb.keys("1", "Enter", "c", "Escape", "Escape")
    expect(view.locator(".lb-people")).to_have_text(re.compile(r"a\s*0 of 2\s*b\s*0 of 2.*1 of 2"))


def test_it_fits_a_phone_and_reads_in_both_themes(nb):
    view = start(nb, "gn.label([agent_trace('zh')], every_schema())")
    nb.keys("2", "1", "1", "Enter", "t", "v")
    expect(view.get_by_role("group", name="What others said")).to_be_visible()
    nb.resize(360)
    assert box(view.get_by_role("region", name="Response"))["bottom"] < box(question(view, "helpful"))["y"]
    for theme in ("dark", "light"):
        nb.theme(theme)
        assert (out_of_bounds(view), low_contrast(view)) == ([], [])
    nb.resize(1100)


def test_states_are_counted_and_drafts_survive_a_restart(nb):
    nb.python("run(4, 'kept')")
    code = "gn.label('kept', ['correct', 'guidelines'])"
    view = start(nb, code)
    nb.keys("1", "a", "Control+Enter", "s", "2", *"half", "Escape", "ArrowRight", "ArrowLeft")
    expect(view.get_by_label("Which items")).to_have_text(re.compile(r"Pending 1\s*Draft 1\s*Done 1\s*Skipped 1"))
    expect(place(view)).to_have_text("3 of 4")
    expect(view.get_by_role("textbox")).to_have_value("half")
    nb.restart()
    view = start(nb.run(0), code)
    expect(place(view)).to_have_text("3 of 4")
    expect(view.get_by_role("textbox")).to_have_value("half")
    expect(view.get_by_role("radio", name="Fail")).to_be_checked()
    view.get_by_role("button", name="Skipped 1").click()
    expect(place(view)).to_have_text("2 of 4")
