"""The web app, from request to response over loopback."""

import re

import genai_nb as gn
from tests.web.visitor import Visitor


def measure(bench):
    session = gn.label(bench.baseline, ["known"])
    server = gn.serve()

    def click(step, visitor, action, view=1, **args):
        status = bench.time(step, lambda: visitor.act(action, view, **args))
        assert status == 200 and "error" not in visitor.reply, visitor.reply

    owner = bench.time("open the experiment", Visitor(server.url).open)
    click("search the runs", owner, "search", text="baseline")
    click("open a run", owner, "open", key=min(map(int, re.findall(r'data-id="run-(\d+)"', owner.html))))
    click("next page", owner, "page", by=1)
    click("only the failures", owner, "only", score="correct", outcome="fail")
    click("the Traces tab", owner, "show_tab", view=0, name="Traces")
    click("filter the traces", owner, "set_filter", text="feedback.correct = false")

    reviewer = bench.time("open a reviewer's link", Visitor(session.link("reviewer")).open)
    positions = iter(range(9))
    assert bench.time("choose, submit, and the next item", lambda: reviewer.label(next(positions)), 9) == 200
    owner.close()
    reviewer.close()
    server.stop()
