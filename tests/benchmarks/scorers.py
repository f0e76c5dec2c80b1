"""Times the built-in scorers, and a judge's own work round its call, on a short and a long answer.

usage: python -m tests.benchmarks.scorers
"""

import json
import timeit
from functools import partial

from genai_nb.genai import scorers
from genai_nb.genai.judges.replies import read_reply
from genai_nb.genai.judges.values import YES_NO

SENTENCE = "The total is 1,200.50 euros, as of May. 总共是一千二百欧元。"
SCORERS = [
    scorers.ExactMatch(),
    scorers.ExactMatch(name="exact_match, normalised", normalize=True),
    scorers.TokenF1(),
    scorers.Contains(),
    scorers.NumericMatch(),
    scorers.RegexMatch(pattern=r"\d+ dollars"),
    scorers.ResponseLength(max_length=50, unit="words"),
    scorers.PIIDetection(),
]


def calls(answer):
    for scorer in SCORERS:
        yield scorer.name, partial(scorer, outputs=answer, expectations={"expected_response": ["1200.5", "1,200.50"]})
    reply = "<think>hm</think>" + json.dumps({"rationale": answer, "result": "yes"})
    yield "reading a judge's reply", partial(read_reply, reply, YES_NO, [answer])


if __name__ == "__main__":
    for answer, repeats in ((SENTENCE, 1000), (SENTENCE * 20_000, 1)):
        print(f"{len(answer):,} characters")
        for name, call in calls(answer):
            print(f"  {name:26}{min(timeit.repeat(call, number=repeats, repeat=3)) / repeats * 1000:10.3f} ms")
