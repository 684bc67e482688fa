"""A real Ray cluster that listens on loopback only and looks nothing up, for the tests and benchmarks. Linux.

It lives in a process of its own, which runs this file, since Ray takes these settings from the environment as it loads.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this makes 127.0.0.1 every node's address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
}
# A dead node is noticed in seconds, where Ray's default takes most of a minute.
HEALTH = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 4}
# A process that has imported torch is used again.
WARM = {"kill_idle_workers_interval_ms": 0}


class Loopback:
    def __init__(self, keeper: subprocess.Popen, environment: dict[str, str]) -> None:
        self._keeper, self.environment = keeper, environment  # which a driver needs too
        self.address = ""

    def add(self, name: str, cpus: int = 1, core: int | None = None, gpus: int = 0, **environment: str) -> None:
        """The first is the head. `core` pins the node to one."""
        self.address = self._ask(name=name, cpus=cpus, core=core, gpus=gpus, environment=environment)

    def kill(self, name: str) -> None:
        self._ask(name=name)

    def _ask(self, **request: Any) -> str:
        print(json.dumps(request), file=self._keeper.stdin, flush=True)
        if not (answer := self._keeper.stdout.readline().strip()):
            raise RuntimeError("Ray did not start.")
        return answer


@contextmanager
def loopback_cluster() -> Iterator[Loopback]:
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        settings = SETTINGS | {"HOME": home, "RAY_TMPDIR": home}
        command, pipes = [sys.executable, __file__], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=os.environ | settings, cwd=home, text=True, **pipes) as keeper:
            yield Loopback(keeper, settings)


def _keep() -> None:
    from ray.cluster_utils import Cluster

    # With the dashboard and usage reporting off, this server still asks three clouds' metadata services where it is,
    # and tells Ray's makers that reporting is off.
    mock.patch("ray._private.node.Node.start_api_server").start()
    answers, sys.stdout = sys.stdout, sys.stderr
    cluster, nodes, cores = Cluster(), {}, os.sched_getaffinity(0)
    for request in map(json.loads, sys.stdin):
        if (name := request["name"]) in nodes:
            cluster.remove_node(nodes.pop(name), allow_graceful=False)
        else:
            head = {} if nodes else {"include_dashboard": False, "no_monitor": True, "_system_config": HEALTH | WARM}
            os.sched_setaffinity(0, cores if request["core"] is None else [request["core"]])
            with mock.patch.dict(os.environ, request["environment"]):
                nodes[name] = cluster.add_node(
                    node_name=name,
                    node_ip_address="127.0.0.1",
                    num_cpus=request["cpus"],
                    num_gpus=request["gpus"],
                    **head,
                )
        print(cluster.address, file=answers, flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    _keep()
