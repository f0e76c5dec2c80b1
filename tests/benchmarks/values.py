"""Times storing and reading one value of each common shape, in CPU time: python -m tests.benchmarks.values"""

import random
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import genai_nb as gn
from genai_nb.values import json_parts
from genai_nb.values.json import loads, snapshot
from genai_nb.values.masking import repeats

PLAIN = "Refunds reach your card within five business days of the request. "
WORDY = "The author's key point: a token's cost is at https://example.org/docs/pricing-2027, I think. "
TURN = "退款会在五个工作日内退回银行卡，请耐心等待。" * 10
VALUES = {
    "two small fields": {"a": 1, "b": "x"},
    "a paragraph": {"text": PLAIN * 6},
    "a paragraph with key, token and a URL": {"text": WORDY * 4},
    "20 turns in Chinese": [{"role": role, "content": TURN} for role in ("user", "assistant") * 10],
    "1,536 floats": [random.Random(n).random() for n in range(1536)],
    "1,000 small records": [{"id": n, "name": "abc", "pair": [1, 2]} for n in range(1000)],
    "1 MB of prose": PLAIN * 15_000,
    "1 MB with key, token and a URL": WORDY * 11_000,
    "1 MB with a credential": PLAIN * 15_000 + "api_key=Zq81mWx0Lp27Rt55",
}


def microseconds(work, size):
    def as_if_new():
        """A large value that was seen before would not be split or searched again."""
        if size >= json_parts.LARGE:
            json_parts._memory, repeats._memory = json_parts._Memory(), repeats._Memory(())
        work()

    number = max(2, 100_000 // (size + 300))
    return min(timeit.repeat(as_if_new, number=number, repeat=7, timer=time.thread_time)) / number * 1e6


@gn.trace
def step(value):
    return value


@gn.trace
def app(value):
    return step(step(value))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        gn.set_tracking_uri(Path(folder, "store.db"))
        print(f"{'µs':<40}{'snapshot':>10}{'loads':>10}{'a span':>10}")
        for label, value in VALUES.items():
            text = snapshot(value)
            times = [
                microseconds(partial(*call), len(text)) for call in ((snapshot, value), (loads, text), (app, value))
            ]
            print(f"{label:<40}{times[0]:>10.1f}{times[1]:>10.1f}{times[2] / 3:>10.1f}")
            gn.flush_trace_async_logging()
        gn.store.current().close()
