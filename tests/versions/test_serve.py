import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

import genai_nb as gn
from genai_nb.exceptions import InvalidInput, StopRun

APP = """
def predict(question, times=1):
    if question == "crash":
        raise ValueError("no answer")
    return {"answer": question * times}
"""
COMMAND = [sys.executable, "-c", "from genai_nb.cli import main; main()", "serve"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    (home / "app.py").write_text(APP)
    folder = gn.pyfunc.save_model(home / "bot", python_model=home / "app.py")
    options = ["--model", str(folder), "--port", "0", "--max-request-bytes", "2000"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GENAI_NB_")}
    with subprocess.Popen([*COMMAND, *options], cwd=home, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = process.stdout.readline() + process.stdout.readline()
            url, port, token = re.search(r"'(http://127\.0\.0\.1:(\d+))/invocations', token='(.+)'", printed).groups()
            yield SimpleNamespace(url=url, port=int(port), token=token, folder=folder)
        finally:
            process.terminate()


def send(served, body, token=None, path="/invocations", method="POST"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", served.port, timeout=60)) as connection:
        connection.request(method, path, body, {"Authorization": f"Bearer {served.token if token is None else token}"})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def test_a_served_app_is_evaluated_and_its_crash_is_one_rows_error(served):
    data = [{"inputs": {"question": "退", "times": 2}}, {"inputs": {"question": "crash"}}]
    predict_fn = gn.genai.to_predict_fn(f"{served.url}/invocations", token=served.token)
    result = gn.evaluate(data, [gn.scorer(lambda outputs: outputs == {"answer": "退退"})], predict_fn)
    assert sorted(result.metrics.values()) == [0.5, 1]
    assert "ValueError: no answer" in result.traces[1].data.spans[0].status.description


def test_it_also_answers_as_a_chat_model(served, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{served.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", served.token)
    assert gn.genai.to_predict_fn("endpoints:/bot")(question="hi")["choices"][0]["message"]["content"] == "hi"


def test_the_token_is_needed_for_all_but_the_health_check(served):
    for token in ("", "wrong", "é"):
        assert send(served, '{"inputs": "a"}', token)[0] == 401
    assert send(served, None, "", "/ping", "GET") == (200, {"status": "ok"})
    with pytest.raises(StopRun):
        gn.genai.to_predict_fn(served.url, token="wrong")(question="a")
    with pytest.raises(InvalidInput, match="Pass token="):
        gn.genai.to_predict_fn(served.url)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "not JSON"),
        ("[1]", 400, "with `inputs`"),
        ('{"inputs": "a", "params": {"t": 1}}', 422, "no `params`"),
        pytest.param(" " * 2001, 413, "2,000 bytes", id="long"),
        pytest.param([b" " * 1500] * 2, 413, "2,000 bytes", id="chunked"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(served, body, status, cause):
    answer = send(served, body)
    assert (answer[0], cause in answer[1]["error"]["message"]) == (status, True)


def test_a_port_in_use_or_a_weak_token_is_explained(served):
    for options, cause in ((["--port", str(served.port)], "Cannot listen"), (["--token", "abc"], "16 or more")):
        done = subprocess.run([*COMMAND, "--model", str(served.folder), *options], capture_output=True, text=True)
        assert (done.returncode, cause in done.stderr) == (2, True)
