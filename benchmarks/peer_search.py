"""What a user would write without nasyolo: an Optuna study whose objective calls `YOLO.train()`.

Usage: peer_search.py SETTINGS SEED, once for each core, in one folder. The space and its networks are nasyolo's, with
its starting biases, so that both searches choose among the very same models. Sampling, timing, training and scoring are
the peer's. It trains no candidate twice, and none that is over the budget.
"""

import json
import statistics
import sys
import timeit
from pathlib import Path

from ultralytics import YOLO  # isort: skip
import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from ultralytics.models.yolo.detect import DetectionTrainer

from nasyolo.blocks.layers import folded
from nasyolo.inference.ort import open_session
from nasyolo.models import INPUT
from nasyolo.models.build import build
from nasyolo.models.onnx import to_onnx
from nasyolo.search.sampling.choosers import from_optuna, sample
from nasyolo.space import Architecture, read_space


class Whole(torch.nn.Module):
    """A network as one layer that answers as Ultralytics' head does."""

    f, i, reg_max, end2end = -1, 0, 16, False

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.network, self.nc = build(architecture, classes), classes
        self.stride = torch.tensor(self.network.strides, dtype=torch.float32)

    def forward(self, images: torch.Tensor) -> object:
        maps, levels = self.network.maps(images), len(self.stride)
        boxes, scores = (
            torch.cat([level.flatten(2) for level in branch], 2) for branch in (maps[:levels], maps[levels:])
        )
        raw = {"boxes": boxes, "scores": scores, "feats": maps[:levels]}
        return raw if self.training else (self.network.decode(maps), raw)


def trained_map(architecture: Architecture) -> float:
    class Trainer(DetectionTrainer):
        def get_model(self, cfg=None, weights=None, verbose=True):
            model = super().get_model(cfg, None, verbose=False)
            model.model = torch.nn.Sequential(Whole(architecture, settings["classes"]))
            return model

    model = YOLO("yolo11n.yaml")
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(1))
    arguments = settings["train"] | {"imgsz": max(architecture.imgsz), "name": f"process{seed}", "exist_ok": True}
    return 100 * float(model.train(Trainer, **arguments).box.map)


def latency_ms(architecture: Architecture) -> float:
    session = open_session(to_onnx(folded(build(architecture, settings["classes"])), architecture.imgsz), 1)
    feed = {INPUT: torch.rand(1, 3, *architecture.imgsz).numpy()}
    return 1000 * statistics.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=50))


def objective(trial: optuna.Trial) -> tuple[float, float]:
    architecture = sample(space, from_optuna(trial)).architecture
    content = architecture.to_dict()
    earlier = [known for known in study.trials if known.values and known.user_attrs["architecture"] == content]
    trial.set_user_attr("architecture", content)
    ms = earlier[0].values[1] if earlier else latency_ms(architecture)
    trial.set_constraint("budget", excess := ms - settings["budget_ms"])
    if earlier or excess > 0:
        return earlier[0].values[0] if earlier else 0, ms
    score = trained_map(architecture)
    with Path("trained.jsonl").open("a") as results:
        print(json.dumps([content, score]), file=results)
    return score, ms


settings, seed = json.loads(sys.argv[1]), int(sys.argv[2])
space = read_space(Path(settings["space"]))
study = optuna.create_study(
    storage=JournalStorage(JournalFileBackend("journal.log")),
    sampler=optuna.samplers.TPESampler(seed=seed),
    study_name="peer",
    directions=["maximize", "minimize"],
    load_if_exists=True,
)
study.optimize(objective, timeout=settings["seconds"])
