"""The demo's app and scorers, as the quickstart notebook builds them."""

from __future__ import annotations

from collections.abc import Callable

from genai_nb.demo.search import best_sentence
from genai_nb.entities import Document
from genai_nb.genai.scorers import Contains, RetrievalRecall
from genai_nb.tracing.decorator import trace

SCORERS = [Contains(name="correct", case_insensitive=True), RetrievalRecall(name="found_article")]


def make_app(search: Callable[[str], list[Document]]) -> Callable[[str], str]:
    retrieve, pick = trace(search, span_type="RETRIEVER"), trace(best_sentence, span_type="PARSER")

    @trace(span_type="CHAIN")
    def help_desk(question: str) -> str:
        return pick(question, retrieve(question))

    return help_desk
