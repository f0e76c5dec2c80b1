"""Every feature on apps with large values: long agents, RAG with long contexts, images, and chats in Chinese."""

import base64
import io
import random
import re
from datetime import datetime

from PIL import Image

import genai_nb as gn
from genai_nb import store
from genai_nb.genai.scorers import ScorerSamplingConfig
from genai_nb.views.tracking.browser import ExperimentBrowser
from tests.benchmarks.wide.bench import prose
from tests.benchmarks.wide.commands import command
from tests.benchmarks.wide.shapes import chat, file_bytes
from tests.views.screen import Screen
from tests.web.visitor import Visitor

ABSENT = "zebra crossing"
"""A search for this has to read everything."""


@gn.trace(span_type="CHAT_MODEL")
def model(messages):
    return {"role": "assistant", "content": prose(random.Random(len(messages)), 50)}


@gn.trace(span_type="TOOL")
def look_up(task, step):
    return prose(random.Random(f"{task} {step}"), 250)


def agent(task, steps):
    """It sends its whole history at each step, and returns it, as a graph does."""
    messages = [{"role": "system", "content": prose(random.Random(0), 1000)}, {"role": "user", "content": task}]
    for step in range(steps):
        messages.append(model(messages))
        messages.append({"role": "tool", "content": look_up(task, step)})
    return {"messages": [*messages, model(messages)]}


def rag(question, documents):
    with gn.start_span("retrieve", "RETRIEVER") as span:
        span.set_outputs([{"page_content": text, "metadata": {"doc_uri": text[:20]}} for text in documents])
    return model([{"role": "system", "content": "\n\n".join(documents)}, {"role": "user", "content": question}])


def assistant(messages):
    return model(messages)


def photo(dice):
    file = io.BytesIO()
    Image.frombytes("RGB", (300, 250), dice.randbytes(300 * 250 * 3)).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    content = [{"type": "text", "text": prose(dice, 10)}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "user", "content": content}]


def workloads(size):
    """At a size of 10,000 there are 5 agents of 200 steps, 500 contexts of 60 kB, 100 images and 1,000 chats."""
    dice = random.Random(0)
    steps = min(size // 10, 200)
    yield "agents", agent, [{"task": prose(dice, 30), "steps": steps} for _ in range(max(size // 2000, 4))]
    articles = [prose(dice, 1000) for _ in range(max(size // 5, 10))]
    contexts = [dice.sample(articles, 10) for _ in range(max(size // 20, 4))]
    yield "RAG", rag, [{"question": prose(dice, 12), "documents": documents} for documents in contexts]
    yield "images", assistant, [{"messages": photo(dice)} for _ in range(max(size // 100, 4))]
    yield "Chinese", assistant, [{"messages": chat(dice)[:-1]} for _ in range(max(size // 10, 4))]


@gn.scorer
def right(outputs, expectations):
    return expectations["number"] % 3 > 0 or ("version" in outputs and expectations["number"] % 2 == 0)


@gn.scorer
def answered(outputs):
    return bool(outputs)


@gn.scorer(greater_is_better=False)
def calls(trace):
    return len(trace.search_spans(span_type="CHAT_MODEL"))


SCORERS = [right, answered, calls]


def measure(bench):
    for name, app, inputs in workloads(min(bench.size, 10_000)):  # Larger ones pass the limit of a baseline file.
        bench.area = f"workloads: {name}"
        rows = [
            {"inputs": one, "expectations": {"number": number}, "tags": {"topic": f"topic {number % 2}"}}
            for number, one in enumerate(inputs)
        ]
        with store.using(own := store.at(bench.folder / f"{name}.db")):
            measure_workload(bench, name, app, rows)
        own.close()


def measure_workload(bench, name, app, rows):
    def changed(**inputs):
        return app(**inputs) | {"version": 2}

    gn.set_experiment(name)
    first = bench.time("evaluate", lambda: gn.evaluate(rows, SCORERS, app, name="first"))
    second = bench.time("evaluate again", lambda: gn.evaluate(rows, SCORERS, changed, name="second"))
    bench.note("the store", file_bytes() / 1e6, "MB")
    results(bench, second)
    comparing(bench, first, second, bench.folder / f"{name}.json")
    labeling(bench, first, second)
    datasets(bench, rows)
    traces(bench)
    web(bench)
    path = store.current().path
    command(bench, "command: runs", "runs", "first", db=path)
    command(bench, "command: traces", "traces", db=path)
    command(bench, "command: compare", "compare", first.run_id, second.run_id, "--html", "report.html", db=path)
    transfer(bench, first, name)
    production(bench, name, app, rows)
    bench.time("sweep of two variants", lambda: gn.sweep(rows, SCORERS, {"app": app, "changed": changed}, "right"))


def results(bench, result):
    bench.time("result_df", lambda: len(result.result_df))
    bench.time("to_html", result.to_html)
    bench.time("rescore from the outputs", lambda: result.rescore([answered]))
    bench.time("rescore from the trace", lambda: result.rescore([calls]))
    bench.time("slices by a tag", lambda: result.slices("topic"))
    bench.time("find_issues", lambda: gn.find_issues(result, "right"))
    bench.time("sql: scores", lambda: gn.sql("SELECT score, avg(passed) FROM v_scores GROUP BY score"))
    bench.time("sql: spans by type", lambda: gn.sql("SELECT type, count(*) FROM v_spans GROUP BY type"))
    bench.time("sql: the rows", lambda: gn.sql("SELECT * FROM v_rows"))
    screen = Screen(result)
    table = screen.view
    bench.time("widget: a run", lambda: screen.html)
    bench.click("open a row", screen, table, "open", key=table.page_keys[0])
    screen.do(table, "close")
    bench.click("slice the run", screen, table, "slice", field="topic")
    bench.click("search the run", screen, table, "search", text=ABSENT)


def comparing(bench, first, second, path):
    comparison = bench.time("compare", lambda: gn.compare(first, second))
    bench.time("the comparison's rows", lambda: len(comparison.rows))
    screen = Screen(comparison)
    bench.time("widget: a comparison", lambda: screen.html)
    bench.click("open a pair", screen, screen.view, "open", key=int(screen.view.listed[0]))
    bench.time("save_baseline", lambda: gn.save_baseline(first, path))
    bench.time("gate against that file", lambda: gn.gate(second, path))


def labeling(bench, first, second):
    screen = Screen(bench.time("gn.label", lambda: gn.label(second, ["right"])))
    view = screen.view
    bench.time("widget: an item to label", lambda: screen.html)
    bench.click("choose", screen, view, "choose", position=view.position, question=0, option=0)
    bench.click("submit, and the next item", screen, view, "submit", position=view.position)
    bench.time("gn.label_pairs", lambda: gn.label_pairs(first, second))


def datasets(bench, rows):
    dataset = gn.create_dataset("cases")
    bench.time("merge into a dataset", lambda: dataset.merge_records(rows))
    bench.time("merge again", lambda: dataset.merge_records(rows))
    bench.time("read the records", lambda: dataset.records)
    screen = Screen(dataset)
    bench.time("widget: a dataset", lambda: screen.html)
    bench.click("search the dataset", screen, screen.view, "search", text=ABSENT)


def traces(bench):
    found = bench.time("search_traces as a list", lambda: gn.search_traces(return_type="list"))
    bench.time("search_traces as a DataFrame", lambda: len(gn.search_traces()))
    bench.time("search_traces by text", lambda: gn.search_traces(None, f"trace.text LIKE '%{ABSENT}%'"))
    bench.time("search_traces by a pattern", lambda: gn.search_traces(None, "trace.text RLIKE 'zebra.+crossing'"))
    bench.time("get_trace", lambda: gn.get_trace(found[-1].info.trace_id).data.spans)
    screen = Screen(ExperimentBrowser(tab="Traces"))
    bench.time("widget: the traces", lambda: screen.html)
    table = screen.view.shown
    bench.click("search the traces", screen, table, "search", text=ABSENT)


def web(bench):
    server = gn.serve()
    owner = bench.time("web: the experiment", Visitor(server.url).open)
    run = min(map(int, re.findall(r'data-id="run-(\d+)"', owner.html)))
    assert bench.time("web: a run", lambda: owner.act("open", key=run)) == 200
    assert bench.time("web: a row", lambda: owner.act("open", key=0)) == 200
    owner.close()
    server.stop()


def transfer(bench, result, name):
    run_file, trace_file = bench.folder / f"{name} run.jsonl", bench.folder / f"{name} traces.jsonl"
    bench.time("export_runs", lambda: gn.export_runs([result], run_file))
    bench.time("export_traces", lambda: gn.export_traces(result, trace_file))
    with store.using(other := store.at(bench.folder / f"{name} run.db")):
        bench.time("import_store", lambda: gn.import_store(run_file))
    other.close()
    with store.using(other := store.at(bench.folder / f"{name} traces.db")):
        gn.set_experiment("imported")
        bench.time("import_traces", lambda: gn.import_traces(trace_file))
    other.close()


def production(bench, name, app, rows):
    with store.using(other := store.at(bench.folder / f"{name} production.db")):
        gn.set_experiment("production")
        traced = gn.trace(app)
        bench.time("record and store", lambda: [bool(traced(**row["inputs"])) for row in rows])
        everything = ScorerSamplingConfig(sample_rate=1)
        bench.time("monitor a backlog", lambda: answered.start(sampling_config=everything, backfill=True).wait())
        answered.stop()
        bench.time("prune_traces", lambda: gn.prune_traces(datetime.now()))
    other.close()
