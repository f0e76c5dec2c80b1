"""Runs a program in a Python process of its own, on the test's store."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from genai_nb import store

COMMAND = str(Path(sys.executable).with_name("genai-nb"))


def start(program, *args, **options):
    env = os.environ | {"GENAI_NB_DB": str(store.current().path)}
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, args)]
    return subprocess.Popen(command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def finish(process):
    """What it printed, once it has ended without an error or a warning."""
    out, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    assert "Traceback" not in err and "not being stored" not in err, err
    return out.strip()


def run(program, *args, **options):
    return finish(start(program, *args, **options))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def stored_bytes():
    """Everything in the store's folder, its log included."""
    store.current().flush()
    return b"".join(path.read_bytes() for path in store.current().path.parent.iterdir() if path.is_file())
