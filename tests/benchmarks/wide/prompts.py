"""A prompt with a hundredth as many versions as there are rows, used by one trace for each row."""

import genai_nb as gn
from tests.views.screen import Screen


def measure(bench):
    gn.set_experiment("prompts")
    versions = bench.size // 100 + 1
    texts = (f"{'Answer from the articles. ' * 40}{number} {{{{question}}}}" for number in range(versions))
    bench.time("register a version", lambda: gn.register_prompt("qa", next(texts)), versions)
    gn.set_prompt_alias("qa", "prod", 1)
    prompt = bench.time("load by alias", lambda: gn.load_prompt("prompts:/qa@prod"), 5)
    model, app = gn.set_active_model(name="bot"), gn.trace(lambda: prompt.format(question="Why?")[:6])
    bench.time("traces that format it", lambda: [app() for _ in range(bench.size)])
    bench.time("search_traces by prompt", lambda: gn.search_traces(None, "prompt = 'qa/1'", 20), 3)
    bench.time("widget: the prompt", lambda: Screen(prompt).html)
    bench.time("widget: the app version", lambda: Screen(model).html)
    gn.clear_active_model()
    gn.set_experiment("wide")
