import os
import sys
from contextlib import contextmanager

import pytest
from helpers import write
from loopback import loopback_cluster

# Loaded by every Python process of a node. It cannot open the driver's files, or look up any other host.
SEALED = """
import os, sys
def refuse(event, arguments):
    if event not in ("open", "socket.getaddrinfo", "socket.gethostbyname"):
        return
    is_theirs = event == "open" and any(part in str(arguments[0]) for part in {hidden})
    if is_theirs or (event != "open" and arguments[0] != "127.0.0.1"):
        with open({log!r}, "a") as log:
            print(event, arguments[0], file=log)
        raise OSError(event)
    if event == "open" and str(arguments[0]).endswith(".safetensors") and "w" in str(arguments[1]):
        if "trial" in str(arguments[0]) and (trap := os.environ.get("TRAP")):
            open(trap, "w").close()
            __import__("time").sleep(600)
sys.addaudithook(refuse)
"""


@pytest.fixture(scope="session")
def sealed_cluster(tmp_path_factory):
    """Starts a real Ray cluster on loopback, whose nodes cannot open the driver's files."""

    @contextmanager
    def start():
        if sys.platform != "linux":
            pytest.skip("the test cluster needs Linux")
        folder, hidden = tmp_path_factory.mktemp("cluster"), ["/studies/", "studies/space", "/drivers-only", "/shapes/"]
        log = folder / "refused"
        write(folder / "sitecustomize.py", SEALED.format(hidden=hidden, log=str(log)))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])))
            with loopback_cluster() as cluster:
                patch.undo()
                yield cluster
        assert not log.exists(), log.read_text()

    return start
