"""The quick check of a value's size passes only what is surely small."""

import random
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest

from genai_nb.values import pickled_size
from genai_nb.values.json import MAX_VALUE_BYTES, OVER_THE_LIMIT, capture, dumps, loads
from genai_nb.values.json_size import SizeEstimator, is_small_and_plain
from tests.values.test_json import random_json

HISTORY = [{"role": "user", "content": f"Message {n}."} for n in range(30)]


@pytest.fixture(autouse=True, params=["by pickle", "by a loop"])
def either_way(request, monkeypatch):
    if request.param == "by a loop":
        monkeypatch.setattr(pickled_size, "is_safe_here", lambda: False)
    else:
        assert pickled_size.is_safe_here()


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


def test_whatever_passes_is_within_the_limit():
    count = 1000
    while is_small_and_plain([None] * (count := count * 3 // 2)):
        passed = count
    assert SizeEstimator(MAX_VALUE_BYTES, repr).estimate([None] * passed) < MAX_VALUE_BYTES / 2


def test_no_code_of_another_type_is_run():
    calls = []

    class Watched(dict):
        def __reduce_ex__(self, protocol):
            calls.append(protocol)

    for other in (Watched(), OrderedDict(), len, Watched):
        assert not is_small_and_plain([*HISTORY, other])
    assert not calls


def test_odd_values_among_many_items_are_encoded_as_they_are_alone():
    odd = [{3, 1}, frozenset("a"), b"\xff", bytearray(b"ab"), 10**30, "\ud800", {1: 2}]
    assert loads(capture([*HISTORY, *odd]))[len(HISTORY) :] == [loads(dumps(item)) for item in odd]


def test_deep_nesting_does_not_end_a_process_with_a_small_stack_or_a_high_recursion_limit():
    program = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from genai_nb.values.json import capture
value = {}
for _ in range(200_000):
    value = {"next": value}
threading.stack_size(512 * 1024)
for limit in (5_000, 10_000_000):
    sys.setrecursionlimit(limit)
    assert "nested deeper" in capture(value)
    assert "nested deeper" in ThreadPoolExecutor().submit(capture, value).result()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
