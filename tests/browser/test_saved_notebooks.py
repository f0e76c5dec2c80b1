"""Views across a restart, a reopening and an export, and in Notebook 7."""

import re

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.browser.conftest import new_page
from tests.browser.lab import write_notebook

SAMPLES = "import genai_nb as gn\nfrom tests.views.samples import *"
GSM8K = """
import csv, genai_nb as gn

@gn.scorer
def correct(outputs, expectations):
    return outputs.replace(",", "") == expectations["expected_response"].replace(",", "")

def evaluate(system):
    with open({path!r}, encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    data = [
        dict(inputs=dict(question=row["question"]), outputs=row[system + "_answer"],
             expectations=dict(expected_response=row["reference"]))
        for row in rows
    ]
    return gn.evaluate(data, [correct], name=system)
"""
# Cobbe et al. 2021, "Training Verifiers to Solve Math Word Problems", with Wilson intervals.
PUBLISHED = {
    "6b_finetuning": ("286/1,319", "21.7%", "19.5–24%"),
    "6b_verification": ("515/1,319", "39%", "36.4–41.7%"),
    "175b_finetuning": ("458/1,319", "34.7%", "32.2–37.3%"),
    "175b_verification": ("742/1,319", "56.3%", "53.6–58.9%"),
}


def test_gsm8k_gives_the_published_figures_and_edits_outlive_the_kernel(notebook, shared):
    runs = [f"evaluate({system!r})" for system in PUBLISHED]
    nb = notebook(GSM8K.format(path=str(shared / "data" / "gsm8k_runs.csv")), *runs, "pass").run()
    for cell, figures in enumerate(PUBLISHED.values(), 1):
        for figure in figures:
            expect(nb.view(cell).locator(".score")).to_contain_text(figure)

    view = nb.view(4)
    nb.resize(1100)
    nb.screenshot(view, "run-gsm8k")
    view.get_by_role("button", name="577 fail").click()
    expect(view).to_contain_text("577 of 1,319")
    view.locator("td.ask").first.click()
    nb.keys("f")
    view.get_by_label("Name").fill("arithmetic_slip")
    view.get_by_label("Fail", exact=True).check()
    view.get_by_label("Rationale").fill("Adds the repairs twice.")
    nb.keys("Control+Enter")
    view.get_by_label("Edit expected_response").click()
    view.get_by_label("Value").fill("70,001")
    nb.keys("Control+Enter")
    expect(view).to_contain_text("1 score is stale")

    nb.restart()
    view.get_by_label("Next trace").click()
    expect(view).to_contain_text("The kernel is busy or has stopped")
    expect(view.get_by_text("Adds the repairs twice.")).to_be_visible()

    view = nb.show("import genai_nb as gn; gn.load_result('175b_verification')")
    view.get_by_role("button", name="1 stale").click()
    expect(view).to_contain_text("1 of 1,319")
    view.locator("td.ask").click()
    expect(view.get_by_label("Feedback", exact=True)).to_contain_text(re.compile("arithmetic_slip.*repairs twice"))
    expect(view.get_by_label("Expectations").locator("li > p")).to_have_text("70,001")


def test_notebook_7_edits_and_a_reopened_notebook_stays_readable(notebook):
    nb = notebook(SAMPLES, "support_run('zh')", "agent_trace()", app="notebook").run()
    view = nb.view(1)
    expect(nb.cell(1).get_by_role("heading", name="baseline")).to_have_count(1)
    view.locator("td.ask").first.click()
    nb.keys("d", "d", "m", "a", "j", "k")
    view.get_by_label("Override correctness").click()
    nb.keys("Control+Enter")
    expect(view).to_contain_text("59.5%")
    assert [kind for kind, _ in nb.sources()] == ["code"] * 3

    expect(nb.cell(1).locator("[data-gn-twin]")).to_contain_text("59.5%")
    with nb.page.expect_response(lambda response: response.request.method == "PUT" and "test.ipynb" in response.url):
        nb.keys("Control+s")
    nb.open()  # the kernel is still there, and so is the view's state
    expect(nb.view(1)).to_contain_text("Overridden by")

    nb.restart()
    nb.open()
    for cell in (1, 2):
        expect(nb.cell(cell).get_by_text("model not found")).to_be_attached()
        expect(nb.cell(cell).get_by_text("model not found")).to_be_hidden()
    expect(nb.cell(1).get_by_text("10 of 42 rows shown")).to_be_visible()
    expect(nb.cell(1).get_by_text("59.5%")).to_be_visible()
    expect(nb.cell(1).get_by_text("does not give the expected fact").first).to_be_visible()
    expect(nb.cell(2).get_by_text("$5 and $10 waived")).to_be_visible()
    nb.screenshot(nb.cell(1), "run-reopened")
    nb.screenshot(nb.cell(2), "trace-reopened")


def test_nbconvert_is_readable_offline_with_and_without_widget_state(browser, tmp_path, request):
    path = tmp_path / "report.ipynb"
    write_notebook(path, [f"import sys; sys.path.append({str(request.config.rootpath)!r})\n{SAMPLES}", "support_run()"])
    document = NotebookClient(nbformat.read(path, as_version=4)).execute()
    assert len(nbformat.writes(document).encode()) < 70_000
    assert "57.1%" in document.cells[1].outputs[0].data["text/plain"]

    page = new_page(browser, tmp_path.as_uri(), outside=[])  # nbconvert's own template asks a CDN, and is refused
    for step in ("with state", "without state", "without styles"):
        html = HTMLExporter().from_notebook_node(document)[0]
        if step == "without styles":
            html = re.sub(r"(?s)<style.*?</style>", "", html)
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.get_by_text("10 of 42 rows shown")).to_be_visible()
        expect(page.locator(".score").first).to_contain_text(
            re.compile(r"57.1%\s+95% CI 42.2–70.9%\s+24/42\s+18 fail"), use_inner_text=True
        )
        expect(page.get_by_text("does not give the expected fact").first).to_be_visible()
        assert ("widgets" in document.metadata) == (step == "with state")
        document.metadata.pop("widgets", None)


def test_a_comparison_and_the_browser_work_in_notebook_7_and_are_readable_once_exported(notebook, browser, tmp_path):
    setup = "import genai_nb as gn\nfrom tests.comparison.samples import *"
    nb = notebook(setup, "versions(scorers=[correctness, polite])", "gn.ui()", app="notebook").run()
    view = nb.view(1)
    view.get_by_role("button", name="6 regressed").click()
    view.locator(".paired tbody tr").first.get_by_role("cell").nth(1).click()
    view.get_by_label("Override correctness").last.click()
    nb.keys("Control+Enter")
    expect(view).to_contain_text("5 rows regressed")
    expect(nb.view(2)).to_contain_text("86.7%")
    expect(nb.cell(1).locator("[data-gn-twin]")).to_contain_text("5 rows regressed")
    expect(nb.cell(2).locator("[data-gn-twin]")).to_contain_text("86.7%")

    (tmp_path / "report.html").write_text(HTMLExporter().from_notebook_node(nb.save())[0], encoding="utf-8")
    page = new_page(browser, tmp_path.as_uri(), outside=[])
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_text("v2 is better than v1 on correctness")).to_be_visible()
    expect(page.get_by_text("5 rows regressed")).to_be_visible()
    expect(page.get_by_text("86.7%").last).to_be_visible()


def test_views_in_a_box_are_readable_once_their_kernel_is_gone(notebook):
    boxed = "HBox([gn.show(support_run()), VBox([Label('beside'), gn.show(agent_trace())])])"
    nb = notebook(f"{SAMPLES}\nfrom ipywidgets import HBox, Label, VBox", boxed, "HBox([Label('no view')])").run()
    expect(nb.cell(1).locator(".gn-live")).to_have_count(2)
    expect(nb.cell(1).get_by_text("10 of 42 rows shown")).to_be_hidden()
    expect(nb.cell(2).locator(".widget-label")).to_have_text("no view")
    nb.save()
    nb.restart()
    nb.open()
    expect(nb.cell(1).get_by_text("10 of 42 rows shown")).to_be_visible()
    expect(nb.cell(1).get_by_text("$5 and $10 waived")).to_be_visible()
