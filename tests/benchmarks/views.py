"""Times the run table with 100,000 rows, from the click to the painted page in JupyterLab.

    pytest tests/benchmarks/views.py -s

`GENAI_NB_ROWS` sets another size. Each figure is the median of five, except the first paint in a new kernel.
The kernel's CPU time is given too, since it holds up on a busy machine.
"""

import os
import statistics

import nbformat
import pytest

from tests.browser.conftest import browser, chromium_path, notebook, server  # noqa: F401

ROWS = int(os.environ.get("GENAI_NB_ROWS", 100_000))
SETUP = f"""
import random, genai_nb as gn
from tests.views.samples import correctness, length, tone
rng = random.Random(0)
def sentence(words):
    return " ".join("".join(rng.choices("etaoinshrdlu", k=5)) for _ in range(words))
rows = [
    dict(inputs=dict(question=sentence(20)), outputs=sentence(rng.randint(5, 40)),
         expectations=dict(expected_response="ea"), tags=dict(topic=f"topic {{n % 12}}"))
    for n in range({ROWS})
]
short = gn.scorer(lambda outputs: len(outputs) < 150, name="short")
result = gn.evaluate(rows, [correctness, short, length, tone], name="large")
"""
# Runs `start`, then resolves with the milliseconds until the cell has changed, has a live view, and is painted.
TIMER = """async (cell, start) => {
  const changed = new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`Nothing changed: ${cell.innerText.slice(-1500)}`)), 20000);
    const page = () => cell.querySelector(".gn-live [data-id=body]");
    const [element, before] = [page(), page()?.textContent];
    const differs = () => page() && (page() !== element || page().textContent !== before);
    const check = () => differs() && !page().textContent.includes("Saving…");
    const watch = new MutationObserver(() => check() && (watch.disconnect(), resolve()));
    watch.observe(cell, {subtree: true, childList: true, characterData: true});
  });
  const began = performance.now();
  new Function("cell", start)(cell);
  await changed;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - began;
}"""
RUN_CELL = (
    "jupyterapp.shell.currentWidget.content.activeCellIndex = {}; jupyterapp.commands.execute('notebook:run-cell')"
)


def click(selector):
    return f"cell.querySelector('.gn-live {selector}').click()"


@pytest.mark.timeout(0)
def test_views(notebook):  # noqa: F811
    nb = notebook(SETUP, "result", "import genai_nb as gn; result = gn.load_result('large')").run(0)
    times = {}

    def kernel_ms():
        return float(nb.python("__import__('time').process_time()")) * 1000

    def measure(label, start):
        nb.page.wait_for_timeout(400)
        began = kernel_ms()
        times.setdefault(label, []).append((nb.cell(1).evaluate(TIMER, start), kernel_ms() - began))

    before = len(nbformat.writes(nb.save()).encode())
    for _ in range(5):
        measure("first paint", RUN_CELL.format(1))
    added = len(nbformat.writes(nb.save()).encode()) - before
    nb.restart()
    nb.run(2)
    measure("first paint in a new kernel", RUN_CELL.format(1))
    for _ in range(5):
        measure("page", click("[data-id=next-page]"))
    for _ in range(5):
        measure("sort by a score", click('th [title="Sort by length"]'))
        measure("sort by the input", click('th [title="Sort by Input"]'))
    for _ in range(5):
        measure("filter to the failures", click(".score .link.fail"))
        measure("open", click("td.ask"))
        measure("open a form", click('[aria-label="Override correctness"]'))
        measure("save", click("form .primary"))
        measure("close", click("[data-id=back]"))
        measure("remove the filter", click(".chip"))
    for _ in range(5):
        measure("slice", click("[data-id=slice-by]"))
        nb.view(1).get_by_label("Slice by").select_option("")
        nb.view(1).get_by_role("button", name="Slice").wait_for()
    for text in ("etao", "shrd", "aoin", "rdlu", "tsea"):
        enter = "s.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', bubbles: true}))"
        fill = f"const s = cell.querySelector('.gn-live [type=search]'); s.value = {text!r};"
        measure("search", fill + "s.dispatchEvent(new Event('input', {bubbles: true}));" + enter)

    print(f"\n{ROWS:,} rows, four scores; {added / 1000:.0f} kB added to the saved notebook")
    for label, found in times.items():
        screen, kernel = (statistics.median(column) for column in zip(*found, strict=True))
        print(f"{label:<28}{screen:>6.0f} ms (first {found[0][0]:.0f}), CPU {kernel:.0f} (first {found[0][1]:.0f})")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
