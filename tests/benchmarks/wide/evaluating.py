"""Evaluating, reading the result, and its table."""

import genai_nb as gn
from tests.benchmarks.wide.bench import SCORERS
from tests.benchmarks.wide.tracing import app
from tests.views.screen import Screen


@gn.scorer
def brief(outputs):
    return len(outputs) < 8


async def async_app(question, user):
    return "billing"


def measure(bench):
    rows, answers = bench.rows, bench.answered(0.9)
    result = bench.time("ready answers, three scorers", lambda: gn.evaluate(answers, SCORERS))
    bench.time("an app of three spans", lambda: gn.evaluate(rows, SCORERS, app))
    bench.time("an async app", lambda: gn.evaluate(rows, SCORERS, async_app))
    bench.time("load_result and summary", lambda: gn.load_result(result.run_id).summary, 3)
    bench.time("result_df", lambda: len(result.result_df))
    bench.time("to_html", result.to_html)
    bench.time("resume with nothing left", lambda: gn.evaluate(answers, SCORERS, resume=result.run_id))
    bench.time("rescore with one scorer", lambda: result.rescore([brief]))

    screen = Screen(result)
    table = screen.view
    bench.time("widget: first frame", lambda: screen.html)
    bench.click("next page", screen, table, "page", by=1)
    bench.click("open a row", screen, table, "open", key=table.page_keys[0])
    panel = table.opened.panel
    verdict = next(item for item in panel.listed("feedback") if item.name == "correct")
    screen.do(panel, "edit", assessment_id=verdict.assessment_id)
    bench.click("save an override", screen, panel, "save", kind="verdict", verdict=str(not verdict.value).lower())
    screen.do(table, "close")
    bench.click("only the failures", screen, table, "only", score="correct", outcome="fail")
    screen.do(table, "clear_filters")
    bench.click("slice by a tag", screen, table, "slice", field="topic")
    bench.click("search", screen, table, "search", text="order 7:")
