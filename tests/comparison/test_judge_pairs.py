import _thread
import re
import subprocess
import sys

import pytest

import genai_nb as gn
from genai_nb.exceptions import InvalidInput, StopRun
from tests.comparison.runs import CRASH, run
from tests.provider import Error, provider
from tests.views.screen import Screen

__all__ = ["provider"]

MODEL = "openai:/gpt-4o-mini"


def likes_good(request):
    """Prefers the output that says "good", the first if both do, and gives no verdict on "garbled"."""
    first, second = (re.search(rf"(?s)<{tag}-\w+>(.*?)</{tag}", request.text)[1] for tag in ("first", "second"))
    if "garbled" in first:
        return "Hard to say."
    return {
        "rationale": "It is 更好.",
        "result": "first" if "good" in first else "second" if "good" in second else "tie",
    }


def runs(*pairs):
    return [
        run(name, [CRASH if text == CRASH else 1 for text in texts], texts=texts, scorers=[])
        for name, texts in zip("ab", zip(*pairs, strict=True), strict=True)
    ]


def tally(found):
    return found.wins, found.ties, found.losses, found.errors


def test_both_orders_splits_identical_outputs_crashes_and_errors(provider):
    provider.reply = likes_good
    a, b = runs(
        *[("bad", "good"), ("good", "bad"), ("good 1", "good 2"), ("bad 1", "bad 2")],
        *[("same", "same"), ("bad", CRASH), ("garbled", "good")],
    )
    found = gn.judge_pairs(a, b, "Is good", model=MODEL)
    assert list(found.rows.choice) == ["win", "loss", "tie", "tie", "tie", "loss", "error"]
    assert list(found.rows.basis) == ["agreed", "agreed", "split", "agreed", "identical", "app_error", "error"]
    assert (tally(found), found.splits, found.win_rate) == ((1, 3, 2, 1), 1, 2.5 / 6)
    assert found.interval[0] < found.win_rate < found.interval[1]
    assert not [request for request in provider.requests if "same" in request.text.split("<request")[1]]
    assert [(reply.shown_first, reply.preferred) for reply in found.replies(2)] == [("a", "a"), ("b", "b")]
    assert found.replies(6)[0].raw == "Hard to say." and "Is good" in found.replies(0)[1].prompt
    assert found.cost > 0

    (reverse,) = gn.compare(b, a).preferences
    assert tally(reverse) == (2, 3, 1, 1)
    assert [(reply.shown_first, reply.preferred) for reply in reverse.replies(0)] == [("b", "b"), ("a", "b")]

    provider.requests.clear()
    provider.reply = {"rationale": "", "result": "tie"}
    assert tally(gn.judge_pairs(b, a, "Is good", model=MODEL)) == (2, 4, 1, 0)
    assert len(provider.requests) == 1  # the one reply that could not be read
    assert tally(gn.judge_pairs(a, b, "Is good", model=MODEL, cache=False)) == (0, 6, 1, 0)


def test_it_shows_in_the_view_and_in_a_later_process(provider, fresh_store):
    provider.reply = likes_good
    found = gn.judge_pairs(*runs(*[(f"bad {n}", "good") for n in range(8)]), ["Is good", "Is kind"], model=MODEL)
    assert (found.verdict, found.p_value) == ("better", 2 / 256)
    screen = Screen(found)
    assert "The judge prefers b to a" in screen.text and "8 wins" in screen.text
    screen.do(screen.view, "open", key=0)
    assert "It is 更好." in screen.text and "<first-" in screen.text
    code = "import genai_nb as gn; print(gn.compare('a', 'b'))"
    later = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert '"Is good Is kind": 8 wins, 0 ties, 0 losses; win rate 100%' in later.stdout


def test_max_cost_stops_it_and_another_call_does_the_rest(provider):
    provider.reply = likes_good
    a, b = runs(*[(f"bad {n}", "good") for n in range(10)])
    each = gn.judge_pairs(a, b, "Priced", model=MODEL).cost / 10
    provider.requests.clear()
    partial = gn.judge_pairs(a, b, "Capped", model=MODEL, max_cost=each * 4.2, max_workers=1)
    assert 0 < partial.n < 10 and partial.cost <= each * 4.2 and "not judged" in repr(partial)
    assert gn.judge_pairs(a, b, "Capped", model=MODEL).wins == 10
    assert len(provider.requests) == 20


def test_an_interrupt_keeps_what_was_judged(provider):
    a, b = runs(*[(f"bad {n}", "good") for n in range(200)])
    provider.reply, provider.latency = likes_good, 0.05
    provider.script(*[likes_good] * 4, lambda request: (_thread.interrupt_main(), likes_good(request))[1])
    with pytest.raises(KeyboardInterrupt):
        gn.judge_pairs(a, b, "Is good", model=MODEL, max_workers=1)
    (partial,) = gn.compare(a, b).preferences
    assert partial.wins >= 2 and partial.unjudged > 0 and b.status == "FINISHED"


def test_a_wrong_key_stops_it_with_the_way_forward(provider):
    provider.reply = Error(401, "Incorrect API key.")
    with pytest.raises(StopRun, match="Call judge_pairs again"):
        gn.judge_pairs(*runs(*[("x", "y")] * 50), "Is good", model=MODEL)
    assert len(provider.requests) < 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"criteria": " "}, "criteria"), ({"model": "openai:/unpriced", "max_cost": 1}, "price"), ({"modle": 1}, "modle")],
)
def test_bad_input_is_refused_before_any_call(provider, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        gn.judge_pairs(*runs(("x", "y")), **{"criteria": "Is good", "model": MODEL} | options)
    assert not provider.requests
