"""The quick check of a value's size passes only what is surely small."""

import random
import subprocess
import sys

import numpy as np
import pytest

from genai_nb.values.json import OVER_THE_LIMIT, capture, loads
from genai_nb.values.json_size import is_small_and_plain
from tests.values.test_json import random_json

HISTORY = [{"role": "user", "content": f"Message {n}."} for n in range(30)]


def doubled(times):
    value = [1]
    for _ in range(times):
        value = [value, value]
    return value


def test_ordinary_values_pass_whether_they_have_few_items_or_many():
    dice = random.Random(5)
    for _ in range(300):
        value = random_json(dice)
        assert is_small_and_plain(value) and is_small_and_plain([*HISTORY, value])


@pytest.mark.parametrize("before", [[], HISTORY], ids=["alone", "after a history"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: doubled(60),
        lambda: [[[0] * 1000] * 1000] * 1000,
        lambda: ["x" * 1_000_000] * 1000,
        lambda: [{"k" * 1_000_000: 1}] * 1000,
        lambda: [b"x" * 1_000_000] * 1000,
        lambda: np.broadcast_to(0.5, (10**6, 10**6)),
    ],
)
def test_a_value_that_is_small_only_in_memory_is_refused(before, make):
    assert loads(capture([*before, make()])) == OVER_THE_LIMIT


def test_deep_nesting_does_not_end_a_process_with_a_small_stack_or_a_high_recursion_limit():
    program = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from genai_nb.values.json import capture
value = {}
for _ in range(50_000):
    value = {"next": value}
threading.stack_size(512 * 1024)
for limit in (10_000, 10_000_000):
    sys.setrecursionlimit(limit)
    assert "nested deeper" in ThreadPoolExecutor().submit(capture, value).result()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
