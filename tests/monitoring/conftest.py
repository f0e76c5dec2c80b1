import pytest

from genai_nb.genai.monitoring import feed, runner, service


@pytest.fixture(autouse=True)
def monitoring(fresh_store, monkeypatch):
    """This process's service, which looks for work more often than usual and ends with the test."""
    for module, name in ((service, "TICK_SECONDS"), (feed, "IDLE_SECONDS"), (runner, "IDLE_SECONDS")):
        monkeypatch.setattr(module, name, 0.02)
    yield service.of(fresh_store)
    service.of(fresh_store).close(0)
