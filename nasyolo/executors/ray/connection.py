"""Joins a cluster that is already running. It never starts one."""

import logging
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager

import ray

from nasyolo.executors import ENVIRONMENT
from nasyolo.utils.errors import InputError

CONNECT_SECONDS = 5
# Ray's workers train outside their main thread, whose own heap glibc would keep handing back to the kernel.
WORKER_ENVIRONMENT = ENVIRONMENT | {"MALLOC_ARENA_MAX": "1"}
JOIN = "`ray start --address HOST:PORT --num-cpus 0 --num-gpus 0`"


@contextmanager
def connected(address: str) -> Iterator[None]:
    if ray.is_initialized():
        if address != "auto":
            raise InputError(f"This process has joined a Ray cluster already. Give 'auto' for it, not {address}.")
        yield
        return
    if address != "auto":
        _require_reachable(address)
    try:
        _join(address)
        yield
    finally:
        ray.shutdown()


def _require_reachable(address: str) -> None:
    """Fail at once, where Ray would keep trying for minutes."""
    if not (match := re.fullmatch(r"\[?([^/\s]+?)\]?:(\d{1,5})", address)):
        raise InputError(
            f"--ray {address}: expected auto, or the head's HOST:PORT as `ray start --head` printed it. "
            f"nasyolo runs on a node of the cluster, which {JOIN} makes of this machine."
        )
    try:
        socket.create_connection((match[1], int(match[2])), CONNECT_SECONDS).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(f"--ray {address}: the cluster cannot be reached ({error}). Is its head running?") from None


def _join(address: str) -> None:
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        # Ray puts the working folder on its workers' import path, and a dataset there may hold Python files.
        with chdir(sys.prefix):
            ray.init(
                address, logging_level=logging.ERROR, log_to_driver=False, runtime_env={"env_vars": WORKER_ENVIRONMENT}
            )
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"--ray {address}: {_explain(error)}") from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own would skip our message


def _explain(error: Exception) -> str:
    cause = " ".join(str(error.__cause__ or error).split())
    if "version mismatch" in cause.lower():
        return f"{cause}. Install the same Ray and Python on every machine."
    if "No node info found" in cause:
        return f"this machine is no node of the cluster. {JOIN} makes it one that trains nothing."
    if "Failed to connect to GCS" in cause:
        return "no Ray head answers there. Give the address that `ray start --head` printed, not its dashboard's."
    return f"no cluster could be joined. {cause}"
