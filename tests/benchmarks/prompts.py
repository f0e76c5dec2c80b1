"""Times prompts and app versions: python tests/benchmarks/prompts.py"""

import tempfile
import time
from pathlib import Path

import genai_nb as gn
from genai_nb.views.registry import view_of

TRACES, VERSIONS = 100_000, 1000


def timed(label, function, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    print(f"{label:<52} {(time.perf_counter() - start) / calls * 1000:10.3f} ms")


def main():
    texts = (
        f"{'Answer from the articles. ' * 40}{number} {{{{context}}}} {{{{question}}}}" for number in range(VERSIONS)
    )
    timed(f"register a version, up to {VERSIONS:,}", lambda: gn.register_prompt("qa", next(texts)), VERSIONS)
    gn.set_prompt_alias("qa", "prod", 7)
    prompt = gn.load_prompt("qa@prod")
    timed("load by alias", lambda: gn.load_prompt("prompts:/qa@prod"), 10_000)
    timed("format, 1 kB", lambda: prompt.format(context="c", question="q"), 10_000)
    large = gn.register_prompt("large", "{{a}} some text " * 60_000)
    timed("format, 1 MB with 60,000 variables", lambda: large.format(a="x"), 5)
    model = gn.set_active_model(name="app")
    timed("a trace", gn.trace(lambda: "answer"), 10_000)
    timed("a trace that formats a prompt", gn.trace(lambda: prompt.format(context="c", question="q")[:6]), TRACES)
    gn.flush_trace_async_logging()
    timed(f"find 20 of {TRACES:,} traces by prompt", lambda: find("prompt = 'qa/7'"), 3)
    view_of(model).render()
    timed(f"draw the prompt, {VERSIONS:,} versions", lambda: view_of(prompt).render(), 3)
    timed("draw the app version", lambda: view_of(model).render(), 3)


def find(filter_string):
    return gn.search_traces(filter_string=filter_string, max_results=20, return_type="list")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        gn.set_tracking_uri(Path(folder, "store.db"))
        main()
