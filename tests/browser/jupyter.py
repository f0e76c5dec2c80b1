"""A Jupyter server on loopback."""

import contextlib
import json
import os
import secrets
import subprocess
import time
from types import SimpleNamespace

import pytest


@contextlib.contextmanager
def jupyter_server(python, tmp_path_factory, **variables):
    """JupyterLab and Notebook 7, with settings of their own. Has `url`, `token` and `root`."""
    home, root, token = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("notebooks"), secrets.token_hex()
    prefixes = ("GENAI_NB_", "MLFLOW_", "OPENAI_", "DATABRICKS_", "JUPYTER", "PYTHONPATH")
    env = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    env |= {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    env |= {"IPYTHONDIR": str(home / "ipython"), **variables}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={root}"),
        *(f"--IdentityProvider.token={token}", "--LabApp.extension_manager=readonly"),
        *("--LabApp.expose_app_in_browser=True", "--JupyterNotebookApp.expose_app_in_browser=True"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "log").open("w") as log:
        process = subprocess.Popen([python, "-m", "jupyterlab", *options], env=env, stdout=log, stderr=log)
    try:
        url = f"http://127.0.0.1:{_port(process, home)}"
        yield SimpleNamespace(url=url, token=token, root=root, settings=home / "CONFIG/lab/user-settings/@jupyterlab")
    finally:
        process.terminate()
        process.wait()


def _port(process, home):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        for path in home.glob("RUNTIME/jpserver-*.json"):
            with contextlib.suppress(ValueError):  # half written
                return json.loads(path.read_text())["port"]
        time.sleep(0.1)
    pytest.fail("JupyterLab did not start:\n" + (home / "log").read_text())
