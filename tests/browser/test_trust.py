"""The agreement view, the corrected rate and the report of an alignment, in JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.browser.audit import low_contrast, out_of_bounds

SETUP = """
import re
import genai_nb as gn
from genai_nb import demo
from genai_nb.demo.app import SCORERS, make_app
from genai_nb.entities import AssessmentSource, Feedback

@gn.scorer
def helpful(inputs, outputs):
    asked, said = (set(re.findall(r"\\w{4,}", text.lower())) for text in (inputs["question"], outputs))
    shared = sorted(asked & said)
    return Feedback(value=len(shared) >= 2, rationale=f"Shares {', '.join(shared) or 'no word'} with the question.")

def simulate(traces, by=None, flip=()):
    for index, trace in enumerate(traces):
        expected = trace.expectations["expected_response"]
        right = (expected.lower() in trace.outputs.lower()) != (index in flip)
        why = f"Simulated: it {'says' if right else 'lacks'} “{expected}”."
        source = AssessmentSource("HUMAN", by) if by else AssessmentSource.current_user()
        gn.log_feedback(trace_id=trace.trace_id, name="helpful", value=right, rationale=why, source=source)

old, result = (
    gn.evaluate(demo.CASES, [helpful, SCORERS[1]], make_app(search), name=search.__name__)
    for search in (demo.word_overlap, demo.bm25)
)
comparison = gn.compare(old, result)
sample = gn.label(result, sample=30, seed=0).traces
"""
ALIGN = """
from tests.provider import Provider

def stand_in(request):
    taught, _, case = request.text.rpartition("Now the case to judge.")
    right = [trace.outputs for trace in result.traces if trace.expectations["expected_response"] in trace.outputs]
    return {"result": any(answer in case for answer in right) if taught else "How" in case, "rationale": "Scripted."}

with Provider(reply=stand_in) as server:
    import openai
    client = openai.OpenAI(base_url=server.url, api_key="none")
    question = "Does {{ outputs }} answer {{ inputs }}?"
    gn.genai.make_judge("helpful", question, feedback_value_type=bool, client=client).align(result)
"""
STARS = """
stars = gn.evaluate(demo.CASES, [gn.scorer(lambda outputs: 1 + len(outputs) % 5, name="stars")], make_app(demo.bm25))
for index, trace in enumerate(stars.traces[:40]):
    value = min(1 + len(trace.outputs) % 5 + (index % 3 == 0), 5)
    gn.log_feedback(trace_id=trace.trace_id, name="stars", value=value, source=AssessmentSource("HUMAN", "simulated"))
gn.agreement(stars, "stars")
"""


@pytest.fixture(scope="module")
def nb(module_notebook):
    return module_notebook(SETUP, "result", 'gn.agreement(result, "helpful")', "").run()


def test_both_views_follow_labels_and_a_row_is_relabelled_from_the_keyboard(nb):
    table, view = nb.view(1), nb.view(2)
    expect(view).to_contain_text("Nobody has labelled helpful yet")
    expect(table.locator(".corrected")).to_have_count(0)
    nb.python("simulate(sample)")
    expect(view.locator("h2")).to_contain_text("of 30 labelled rows")
    expect(table.locator(".corrected")).to_contain_text("30 sampled labels")
    table.locator(".corrected").hover()
    expect(table.locator(".popover")).to_contain_text("What people would find")

    rows, corrected = view.locator("tbody [data-item]"), table.locator(".corrected b").first
    count, before = rows.count(), corrected.inner_text()
    assert count == int(nb.python('len(gn.agreement(result, "helpful").disagreements)')) > 1
    rows.first.focus()
    nb.keys("a")
    expect(rows).to_have_count(count - 1)
    expect(rows.first).to_be_focused()
    expect(corrected).not_to_have_text(before)
    nb.keys("u")
    expect(rows).to_have_count(count)
    expect(corrected).to_have_text(before)

    cell = view.get_by_title("People pass, judge pass")
    cell.click()
    expect(rows).to_have_count(int(cell.inner_text()))
    rows.first.locator(".ask").click()
    expect(view.locator(".opened")).to_contain_text("Simulated: it says")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("agreement", 'simulate(sample); simulate(sample, "simulated", [3, 9]); gn.agreement(result, "helpful")'),
        ("agreement-scale", STARS),
        ("estimate", 'simulate(sample); result.estimate("helpful")'),
        ("corrected-run", "simulate(sample); result"),
        ("corrected-comparison", "simulate(gn.label(comparison, sample=40, seed=0).traces); comparison"),
        ("alignment", "simulate(sample)" + ALIGN),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_it_reads_in_both_themes_and_widths(nb, name, code):
    view = nb.show(code)
    # Switching is slow, so the theme that the last test left comes first.
    is_light = nb.page.locator("body").get_attribute("data-jp-theme-light") == "true"
    for theme in ("light", "dark") if is_light else ("dark", "light"):
        if (theme == "light") != is_light:
            nb.theme(theme)
        for width in (480, 1100):
            nb.resize(width)
            nb.screenshot(view, f"trust-{name}-{theme}-{width}")
            assert low_contrast(view) == [] and out_of_bounds(view) == []
