"""A release of the SDK whose private methods differ. Each case has its own process, as wrapping is for good."""

import subprocess
import sys

import pytest

from tests.provider import Error

PROGRAM = r"""
import re, sys
from importlib.machinery import SourceFileLoader

METHODS, get_code = "(_build_request|_should_retry|_process_response)", SourceFileLoader.get_code

def changed(loader, name):
    if name != "openai._base_client":
        return get_code(loader, name)
    source = loader.get_source(name)
    if sys.argv[1] == "renamed":
        source = re.sub(METHODS + "[(]", r"\1_v2(", source)
    else:
        source = re.sub(rf"def {METHODS}[(]\s*self,", r"\g<0> new,", source)
        source = re.sub(rf"self[.]{METHODS}[(]", r"\g<0>None, ", source)
    return compile(source, loader.path, "exec")

SourceFileLoader.get_code = changed
import openai
import genai_nb as gn
gn.set_tracking_uri(sys.argv[2])
gn.openai.autolog()
client = openai.OpenAI()

def app(q):
    return client.chat.completions.create(model="gpt-4.1-mini", messages=[]).choices[0].message.content

result = gn.evaluate([{"inputs": {"q": n}} for n in range(4)], [gn.genai.scorers.Safety()], app)
print(result.metrics, {len(trace.data.spans) for trace in result.traces})
"""


@pytest.mark.parametrize(("change", "spans", "warnings"), [("renamed", 1, 2), ("more arguments", 2, 0)])
def test_a_changed_sdk_costs_neither_the_run_nor_the_apps_call(provider, tmp_path, change, spans, warnings):
    provider.script(Error(429, headers={"retry-after-ms": "10"}))
    command = [sys.executable, "-c", PROGRAM, change, f"sqlite:///{tmp_path}/other.db"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == [f"{{'safety/mean': 1.0}} {{{spans}}}"], done.stderr
    assert done.stderr.count("genai_nb cannot") == warnings
