"""Follows a cluster's nodes as they join and leave."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from nasyolo.blocks import BLOCKS
from nasyolo.executors.ray import inspection
from nasyolo.utils.errors import InputError
from nasyolo.utils.observer import Observer

# A node whose GPUs are all taken by others answers only once one is free, and joins then.
ANSWER_SECONDS = 120
# The least that a task must request for Ray to show it a GPU.
GPU_SLIVER = 0.01

ray.cloudpickle.register_pickle_by_value(inspection)


@dataclass(frozen=True, kw_only=True)
class Node:
    id: str
    name: str
    cores: int
    gpus: int  # none where the study trains on CPUs
    training_label: str
    precision: str
    free_bytes: int  # on the CPU or on one GPU
    host_bytes: int

    @property
    def devices(self) -> int:
        return self.gpus or 1


def run_on(node: str, function: Any, *arguments: Any, cores: int = 0, gpus: float = 0) -> Any:
    """Start a task or an actor on that node. It fails if the node is gone."""
    place: Any = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(num_cpus=cores, num_gpus=gpus, scheduling_strategy=place)(function).remote(*arguments)


class Nodes:
    """The usable nodes. They all train in one precision, so that no score depends on where its trial ran."""

    def __init__(self, kind: str, observer: Observer) -> None:
        self.kind, self.observer, self.usable = kind, observer, list[Node]()
        blocks = [spec.implementation for spec in BLOCKS.values() if not spec.implementation.startswith("nasyolo.")]
        self._expected = inspection.versions(), blocks, kind
        self._seen, self._asked = set[str](), dict[ray.ObjectRef, dict[str, Any]]()
        first, until = list[Node](), time.monotonic() + ANSWER_SECONDS
        if not self._inspect_new_nodes():
            raise InputError(f"The Ray cluster has no node with a {self._resource} to train on.")
        while self._asked and time.monotonic() < until:
            for name, answer in self._answers(1):
                if isinstance(answer, str):
                    raise InputError(f"The cluster's node {name} {answer}")
                first.append(answer)
        if not first:
            raise InputError(f"No node of the cluster answered in {ANSWER_SECONDS} s. Is other work using them all?")
        weights = Counter(node.training_label for node in first for _ in range(node.gpus or node.cores))
        self.typical = max(first, key=lambda node: (weights[node.training_label], node.training_label))
        for node in first:
            self._admit(node)

    def refresh(self) -> None:
        alive = self._inspect_new_nodes()
        for node in [node for node in self.usable if node.id not in alive]:
            self.usable = [other for other in self.usable if other is not node]
            then = "Its trainings run again on the others." if self.usable else "Waiting for another."
            self.observer.notice(f"Node {node.name} has left the cluster. {then}")
        for name, answer in self._answers(0):
            if isinstance(answer, str):
                self.observer.notice(f"Node {name} is left out: it {answer}")
            elif self._admit(answer):
                self.observer.notice(f"Node {name} has joined the cluster.")

    @property
    def _resource(self) -> str:
        return "GPU" if self.kind == "cuda" else "CPU"

    def _admit(self, node: Node) -> bool:
        if alike := node.precision == self.typical.precision:
            self.usable = [*self.usable, node]
        else:
            self.observer.notice(f"Node {node.name} is left out: it trains in {node.precision}, unlike the others.")
        return alike

    def _inspect_new_nodes(self) -> set[str]:
        """Return the ids of all nodes that are alive and have something to train on."""
        alive = {n["NodeID"]: n for n in ray.nodes() if n["Alive"] and n["Resources"].get(self._resource, 0) >= 1}
        for key in alive.keys() - self._seen:
            gpus = GPU_SLIVER * (self.kind == "cuda")
            self._asked[run_on(key, inspection.inspect, *self._expected, gpus=gpus)] = alive[key]
        self._seen |= alive.keys()
        return set(alive)

    def _answers(self, seconds: float) -> list[tuple[str, Node | str]]:
        answers: list[tuple[str, Node | str]] = []
        for ready in ray.wait(list(self._asked), num_returns=len(self._asked), timeout=seconds)[0]:
            listed = self._asked.pop(ready)
            name, resources = listed["NodeName"], listed["Resources"]
            with suppress(ray.exceptions.RayError):  # it has left again
                try:
                    answer = ray.get(ready)
                except ray.exceptions.RayTaskError as error:
                    answer = f"cannot run nasyolo ({error.cause!r})."
                if isinstance(answer, dict):
                    gpus = int(resources["GPU"]) if self.kind == "cuda" else 0
                    answer = Node(
                        id=listed["NodeID"], name=name, cores=int(resources.get("CPU", 0)), gpus=gpus, **answer
                    )
                answers.append((name, answer))
        return answers
