import pytest

from genai_nb.llm import errors
from tests.provider import provider as provider


@pytest.fixture
def no_backoff(monkeypatch):
    """Retries wait only as long as the provider asks."""
    monkeypatch.setattr(errors, "backoff", lambda failures, at_least=0.0: at_least)
