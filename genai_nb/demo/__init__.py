"""A help desk for an imaginary bike-share service, to try genai_nb on with no key and no network.

The articles and cases were written for this demo; their expected answers are model-labelled.
"""

from genai_nb.demo.content import ARTICLES, CASES
from genai_nb.demo.search import best_sentence, bm25, word_overlap
from genai_nb.demo.traffic import NO_ANSWER, simulate_day

__all__ = ["ARTICLES", "CASES", "NO_ANSWER", "best_sentence", "bm25", "simulate_day", "word_overlap"]
