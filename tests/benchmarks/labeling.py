"""Times labeling at two sizes: python -m tests.benchmarks.labeling"""

import statistics
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb.views.browser import ExperimentBrowser
from tests.labeling.sessions import run
from tests.views.screen import Screen


def timed(what, function, times=1):
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        value = function()
        seconds.append(time.perf_counter() - started)
    print(f"  {what:44}{1000 * statistics.median(seconds):9.1f} ms")
    return value


def measure(size):
    print(f"{size:,} rows")
    base, new = run(size), run(size, "new", lambda i: f"right {i}")
    timed("gn.label, sample=50", lambda: gn.label(base, sample=50))
    session = timed("gn.label, all rows", lambda: gn.label(base))
    timed("gn.label_pairs, all rows", lambda: gn.label_pairs(base, new))
    me, positions = session.reviewer(), iter(range(size))
    timed("submit from Python", lambda: me.submit(next(positions), {"correct": True}), size - 30)
    timed("open the screen", lambda: Screen(session).html, 5)
    screen = Screen(session)
    view = screen.view
    timed("choose an option", lambda: screen.do(view, "choose", position=view.position, question=0, option=0), 20)

    def both_keys():
        screen.do(view, "choose", position=view.position, question=0, option=0)
        screen.do(view, "submit", position=view.position)

    timed("choose, submit and draw the next item", both_keys, 20)
    timed("summary", lambda: screen.do(view, "browse", by=1) and screen.html, 20)
    timed("the Labeling tab", lambda: Screen(ExperimentBrowser(tab="Labeling")).html, 5)
    timed("sync to a dataset", lambda: session.sync("labelled"))


if __name__ == "__main__":
    for rows in (100, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            gn.set_tracking_uri(Path(folder, "store.db"))
            measure(rows)
