"""Times a comparison of two large runs, and its view: python tests/benchmarks/compare.py [rows] [store file]

The runs have two pass/fail scores and a number, and their rows are in different orders. A store file is reused.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb.genai.scorers import ExactMatch


@gn.scorer
def short(outputs):
    return len(outputs) < 40


@gn.scorer(greater_is_better=False)
def length(outputs):
    return len(outputs)


def make_runs(rows):
    for name, accuracy in (("v1", 0.7), ("v2", 0.72)):
        rng = random.Random(name)
        data = [
            {
                "inputs": {"question": f"What is the status of order {n}?"},
                "outputs": f"Order {n} is " + ("on its way." if rng.random() < accuracy else "lost" + "!" * (n % 30)),
                "expectations": {"expected_response": f"Order {n} is on its way."},
                "tags": {"topic": f"topic {n % 12}"},
            }
            for n in rng.sample(range(rows), rows)
        ]
        gn.evaluate(data, [ExactMatch(), short, length], name=name)


def timed(label, *steps, between=lambda: None):
    """Run each step once, and print the median time on the clock and on the CPU."""
    times = []
    for step in steps:
        between()
        started, worked = time.perf_counter(), time.process_time()
        value = step()
        times.append((time.perf_counter() - started, time.process_time() - worked))
    print("{:<40}{:8.3f} s{:8.3f} s CPU".format(label, *map(statistics.median, zip(*times, strict=True))))
    return value


def measure():
    from genai_nb.views.widget import show  # a notebook has it loaded since its first result

    comparison = timed("compare, in a new process", lambda: gn.compare("v1", "v2"))
    timed("compare, again", *[lambda: gn.compare("v1", "v2")] * 3)
    widget = timed("first paint", lambda: (shown := show(comparison), shown._repr_mimebundle_())[0])
    view, ids = widget.view, iter(range(10**6))

    def send(target, action, **args):
        reply = widget._host.handle({"id": next(ids), "view": target and target.id, "action": action, "args": args})
        assert "error" not in reply["reply"] and "could not be drawn" not in reply["html"], reply["reply"]

    def saved_size():
        state = widget.get_state()
        packed = (len(state.pop("_styles")) + len(state.pop("_frame")["html"])) * 4 / 3
        return packed + len(json.dumps([state, widget._repr_mimebundle_()], ensure_ascii=False).encode())

    print(f"{'saved in the notebook':<40}{saved_size() / 1000:8.0f} kB")
    timed("page", *[lambda: send(view, "page", by=1)] * 5)
    timed("filter", *[lambda: send(view, "only", score="short", which="regressed")] * 4)
    timed("open", *[lambda key=key: send(view, "open", key=key) for key in view.listed[:5].tolist()])
    panel, labels = view.opened.panels[1], []

    def open_form():
        send(None, "undo")
        send(panel, "edit", assessment_id=panel.listed("feedback")[0].assessment_id)

    timed("save an override", *[lambda: send(panel, "save", kind="verdict", verdict="true")] * 5, between=open_form)
    send(None, "undo")

    def label():
        labels.append(
            gn.log_feedback(trace_id=panel.trace.trace_id, name="short", value=bool(len(labels) % 2), source=me)
        )
        return comparison.summary

    me = gn.entities.AssessmentSource.current_user()
    timed("a label, then the summary", *[label] * 5)
    for made in labels:
        gn.delete_assessment(made.trace_id, made.assessment_id)
    timed("back to the list", lambda: send(view, "close"))
    timed("swap", *[lambda: send(view, "swap")] * 2)
    timed("slice by a tag, the first time", lambda: send(view, "slice", field="topic"))
    timed("search", lambda: send(view, "search", text="order 4242"))
    timed("comparison.rows", lambda: comparison.rows)
    page = timed("to_html", comparison.to_html)
    print(f"{'the HTML report':<40}{len(page.encode()) / 1000:8.0f} kB")


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[2] if sys.argv[2:] else f"{folder}/store.db")
        is_made = path.exists()
        gn.set_tracking_uri(f"sqlite:///{path}")
        if is_made:
            measure()
        else:
            make_runs(rows)
            subprocess.run([sys.executable, __file__, str(rows), str(path)], check=True)
