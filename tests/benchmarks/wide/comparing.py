"""Comparing two runs whose rows are in different orders."""

import itertools

import genai_nb as gn
from genai_nb.entities import AssessmentSource
from tests.views.screen import Screen


def measure(bench):
    names = bench.baseline.run_id, bench.candidate.run_id
    comparison = bench.time("compare", lambda: gn.compare(*names))
    bench.time("rows", lambda: len(comparison.rows))
    bench.time("plot", comparison.plot)
    bench.time("to_markdown", comparison.to_markdown)
    bench.time("to_html", comparison.to_html)

    screen = Screen(comparison)
    view = screen.view
    bench.time("widget: first frame", lambda: screen.html)
    bench.click("next page", screen, view, "page", by=1)
    bench.click("only the regressions", screen, view, "only", score="correct", which="regressed")
    bench.click("open a pair", screen, view, "open", key=int(view.listed[0]))
    trace_id, values = view.opened.panels[1].trace.trace_id, itertools.cycle([True, False])

    def label():
        gn.log_feedback(trace_id=trace_id, name="correct", value=next(values), source=AssessmentSource("HUMAN", "me"))
        return comparison.summary

    bench.time("one label, then the summary", label, 5)
    screen.do(view, "close")
    bench.click("swap the runs", screen, view, "swap")
    bench.click("slice by a tag", screen, view, "slice", field="topic")
    bench.click("search", screen, view, "search", text="order 7:")
