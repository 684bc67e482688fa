"""Measures how fast this machine trains, for the time estimate in a plan."""

import gc
import time

import torch

from nasyolo.families.detector import Targets
from nasyolo.models.build import build
from nasyolo.space import Architecture
from nasyolo.training.graphed import EAGER_STEPS
from nasyolo.training.schedule import Cosine
from nasyolo.training.trainer import Trainer
from nasyolo.utils.hardware import on_threads, synchronise

# For what a probe leaves out: augmentation, fuller images and scoring.
OVERHEAD = 1.15


def seconds_per_step(architecture: Architecture, classes: int, batch: int, device: torch.device, threads: int) -> float:
    images = torch.rand(batch, 3, *architecture.imgsz, device=device)
    boxes = torch.tensor([8.0, 8, 56, 56], device=device).expand(batch, 1, 4)
    present = torch.ones(batch, 1, dtype=torch.bool, device=device)
    targets = Targets(boxes, (~present).long(), counted=present, ignored=~present)
    seconds = []
    with on_threads(threads):
        trainer = Trainer(build(architecture, classes), Cosine(architecture.recipe, 100), device, pretrained=False)
        for _ in range(3 + EAGER_STEPS * (device.type == "cuda")):
            start = time.perf_counter()
            trainer.step(images, targets)
            synchronise(device)
            seconds.append(time.perf_counter() - start)
    if device.type == "cuda":
        del trainer, images
        gc.collect()
        torch.cuda.empty_cache()  # the workers need that memory
    return OVERHEAD * min(seconds)
