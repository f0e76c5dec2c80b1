"""The room and time that large traces take: agents, images, streams and RAG. Each step runs in a fresh process.

python tests/benchmarks/agents.py [STEP...]   (growth, steps, images, stream, listing and search)
"""

import base64
import contextlib
import json
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb import store
from genai_nb.store.query import pages

rng = random.Random(0)
WORDS = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 8))) for _ in range(5000)]


def prose(length):
    sentences = (" ".join(rng.choices(WORDS, k=12)) + rng.choice([". ", ". ", ".\n"]) for _ in range(length // 60 + 1))
    return "".join(sentences)[:length]


def used_bytes():
    store.current().flush()
    with store.current().read() as db:
        pragmas = "pragma_page_size, pragma_page_count, pragma_freelist_count"
        return db.execute(f"SELECT page_size * (page_count - freelist_count) FROM {pragmas}").fetchone()[0]


def room_for(work):
    before = used_bytes()
    work()
    return used_bytes() - before


def script(steps, opening=""):
    """A system prompt of 6 kB, and for each step a reply of 300 characters and a tool's result of 1,500."""
    return opening + prose(6000), [(prose(300), records(1500)) for _ in range(steps)]


def records(length):
    """JSON in a string, as most tools return."""
    rows = [{"flight_number": f"HAT{rng.randrange(999)}", "notes": prose(60), "price": n} for n in range(length // 110)]
    return json.dumps(rows)


def agent(system, turns):
    messages = [{"role": "system", "content": system}]
    with gn.start_span("agent", span_type="AGENT") as root:
        root.set_inputs({"task": "Book a flight."})
        for reply, result in turns:
            with gn.start_span("chat", span_type="CHAT_MODEL") as span:
                span.set_inputs({"messages": messages})
                messages.append({"role": "assistant", "content": reply})
                span.set_outputs(messages[-1])
            with gn.start_span("search", span_type="TOOL") as span:
                span.set_outputs(result)
            messages.append({"role": "tool", "content": result})


def rag(count):
    """Traces of 60 kB in which nothing repeats."""
    text = prose(3_000_000)
    for n in range(count):
        starts = [rng.randrange(len(text) - 6000) for _ in range(10)]
        with gn.start_span("answer") as root:
            root.set_inputs({"question": prose(80)})
            with gn.start_span("retrieve", span_type="RETRIEVER") as span:
                span.set_outputs([{"page_content": text[at : at + 6000].replace(".", f" {n}.")} for at in starts])
            root.set_outputs(prose(400))
    store.current().flush()


def growth():
    sizes = {steps: room_for(lambda steps=steps: agent(*script(steps))) for steps in (10, 100, 500)}
    sizes[50] = room_for(lambda: agent(*script(50)))
    for steps in (10, 50):
        small, large = sizes[steps], sizes[10 * steps]
        print(f"{steps} steps: {small / 1e3:,.0f} kB; {10 * steps}: {large / 1e3:,.0f} kB ({large / small:.1f} times)")


def steps():
    for label, opening in (("", ""), (", with a password in its history", "The password: hunter-42-x7\n")):
        times = []
        for _ in range(9):
            lines = script(100, opening)
            began = time.process_time()
            agent(*lines)
            store.current().flush()
            times.append(time.process_time() - began)
        print(f"a trace of 100 steps{label}: {statistics.median(times) * 1000:.1f} ms of CPU")


def images():
    urls = ["data:image/png;base64," + base64.b64encode(rng.randbytes(300_000)).decode() for _ in range(50)]
    describe = gn.trace(lambda messages: "A cat.")

    def app(image):
        return describe([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]}])

    for run in ("first", "second"):
        size = room_for(lambda: gn.evaluate([{"inputs": {"image": url}} for url in urls], [], app))
        print(f"the {run} run on 50 images adds {size / sum(map(len, urls)):.1%} of their size")


def stream():
    answers = []

    def say(number):
        yield from answers[number]

    for label, reducer in (("items", None), ("joined", "".join)):
        answers[:] = [[f" {word}" for word in rng.choices(WORDS, k=1000)] for _ in range(50)]
        answer = gn.trace(say, output_reducer=reducer)
        size = room_for(lambda answer=answer: [list(answer(number)) for number in range(50)])
        print(f"streams of 1,000 words, {label}: {size / sum(len(''.join(a)) for a in answers):.1f} times their text")


def listing():
    rag(2000)
    for form in ("list", "pandas"):
        subprocess.run([sys.executable, __file__, "--list", form], check=True)


def list_traces(form):
    began = time.perf_counter()
    found = gn.search_traces(return_type=form)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    with contextlib.suppress(OSError), Path("/proc/self/status").open(encoding="ascii") as status:
        # On Linux the figure above may be the parent's.
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3
    print(f"listing {len(found):,} RAG traces as {form}: {seconds:.2f} s, peak {peak:.0f} MB")


def chinese(length):
    return "".join(
        rng.choices("的一是在不了有和人这中大为上个国我以要他时来用们生到作地于出就分对成会可主发年动，。", k=length)
    )


def plain_calls(count, length, write=prose):
    for _ in range(count):
        with gn.start_span("answer") as span:
            span.set_inputs({"question": write(length)})
            span.set_outputs(write(100))


def chats(count):
    """Each turn is a trace that is given the history."""
    for _ in range(count):
        messages = []
        for _ in range(30):
            messages += [{"role": "user", "content": prose(80)}, {"role": "assistant", "content": prose(600)}]
            with gn.start_span("turn") as span:
                span.set_inputs({"messages": messages})


def search():
    shapes = {
        "small": lambda: plain_calls(20_000, 80),
        "2 kB": lambda: plain_calls(5_000, 2000),
        "Chinese": lambda: plain_calls(5_000, 2000, chinese),
        "agents": lambda: [agent(*script(20)) for _ in range(50)],
        "chats": lambda: chats(60),
        "rag": lambda: rag(400),
    }
    print(f"SQLite {sqlite3.sqlite_version}; ms to find nothing by trace.text, span.inputs and a table's search box")
    for name, record in shapes.items():
        gn.set_tracking_uri(f"sqlite:///{name}.db")
        record()
        figures = []
        for text in ("the zebra", "北京"):
            figures += [best(by_filter, f"{key} LIKE '%{text}%'") for key in ("trace.text", "span.inputs")]
            figures.append(best(by_search_box, text))
        print(f"{name:>7}: English {figures[:3]}, Chinese {figures[3:]}")


def by_filter(condition):
    gn.search_traces(filter_string=condition, return_type="list")


def by_search_box(text):
    pages.of_traces([pages.searched(store.current(), text)], None, False).first(store.current(), 100)


def best(work, argument):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        work(argument)
        times.append(time.perf_counter() - began)
    return round(min(times) * 1000, 1)


STEPS = {step.__name__: step for step in (growth, steps, images, stream, listing, search)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--list"]:
        list_traces(sys.argv[2])
    elif sys.argv[1:2] == ["--step"]:
        STEPS[sys.argv[2]]()
    else:
        for name in sys.argv[1:] or STEPS:
            with tempfile.TemporaryDirectory() as folder:
                subprocess.run([sys.executable, __file__, "--step", name], cwd=folder, check=True)
