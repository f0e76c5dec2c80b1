"""What the areas of the wide benchmark share: a store, a stopwatch, and two runs of a support bot."""

import gc
import os
import random
import statistics
import time
from functools import cached_property

import genai_nb as gn
from genai_nb import store

TEAMS = ["billing", "refunds", "shipping", "account", "technical"]
VOCABULARY = (
    "the a my your order refund card parcel arrived late broken missing when how why can cannot please help account"
    " address invoice charged twice cancel return label warranty key author days week still waiting thanks"
)
WORDS = VOCABULARY.split()


def prose(dice, words):
    return " ".join(dice.choices(WORDS, k=words)).capitalize() + "."


@gn.scorer
def correct(outputs, expectations):
    return outputs == expectations["team"]


@gn.scorer
def known(outputs):
    return "yes" if outputs in TEAMS else "no"


@gn.scorer(greater_is_better=False)
def length(inputs, outputs):
    return len(inputs["question"]) + len(outputs)


SCORERS = [correct, known, length]


def cpu_seconds():
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


class Bench:
    def __init__(self, rows, folder, cpu):
        self.size, self.folder, self.area, self.figures = rows, folder, "", {}
        self.clock = cpu_seconds if cpu else time.perf_counter

    def __enter__(self):
        self.store = store.select(self.folder / "store.db")
        gn.set_experiment("wide")
        return self

    def __exit__(self, *_):
        self.store.close()

    def note(self, step, value, unit):
        self.figures[self.area, step, unit] = value

    def time(self, step, work, times=1):
        """Note the median time of `work`, with all that it wrote stored, and return its last result."""
        seconds = []
        for _ in range(times):
            gc.collect()
            gc.freeze()  # or a step would pay for collecting among the benchmark's own objects
            started = self.clock()
            result = work()
            store.current().flush()
            seconds.append(self.clock() - started)
        self.note(step, statistics.median(seconds), "s")
        return result

    def click(self, step, screen, view, action, times=1, **args):
        """One action of a widget, from the message that the kernel gets to the frame that it sends back."""
        self.time(f"widget: {step}", lambda: screen.do(view, action, **args), times)

    @cached_property
    def rows(self):
        dice = random.Random(0)
        return [
            {
                "inputs": {"question": f"Order {n}: {prose(dice, dice.randrange(5, 40))}", "user": {"seats": n % 500}},
                "expectations": {"team": TEAMS[n % 5]},
                "tags": {"topic": f"topic {n % 12}"},
            }
            for n in range(self.size)
        ]

    def answered(self, accuracy):
        """The rows in an order of their own, each with an answer."""
        dice = random.Random(accuracy)
        return [
            row | {"outputs": row["expectations"]["team"] if dice.random() < accuracy else dice.choice(TEAMS)}
            for row in dice.sample(self.rows, self.size)
        ]

    @cached_property
    def baseline(self):
        return gn.evaluate(self.answered(0.7), SCORERS, name="baseline")

    @cached_property
    def candidate(self):
        return gn.evaluate(self.answered(0.8), SCORERS, name="candidate")
