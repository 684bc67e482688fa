"""What a search on data of COCO's size would take on 1, 8 and 64 devices like this machine's. An estimate."""

import math

from nasyolo.search import PROXY_IMAGES, SEEDS
from nasyolo.search.plan import DEFAULT_TRIALS, FINALISTS
from nasyolo.search.prefetch import max_in_flight
from nasyolo.search.rungs import PROMOTED_SHARE, Rungs
from nasyolo.search.time_model import SCORING_SHARE
from nasyolo.space import parse_space
from nasyolo.training import length
from nasyolo.training.probe import seconds_per_step
from nasyolo.utils.hardware import choose_device, training_label
from nasyolo.utils.parallel import usable_cores

MODEL = parse_space("model: yolo11n\nimgsz: 640").first()
CLASSES, TRAIN, VAL = 80, 118_287, 5000
DEVICES = (1, 8, 64)
SEARCHES = ((DEFAULT_TRIALS, PROXY_IMAGES), (200, PROXY_IMAGES), (200, TRAIN))


def steps_in_turn(trials: int, images: int, devices: int) -> float:
    """Those that no other device can take over, with one stock model and one training on a device at a time."""
    recipe, rungs = MODEL.recipe, Rungs()
    lengths = length.Lengths(TRAIN, images)
    epochs = lengths.proxy_epochs(recipe)
    proxy, scoring = length.steps_in(epochs, recipe, images), SCORING_SHARE * VAL / recipe.batch
    confirming = min(2, lengths.full_epochs(recipe) / epochs)
    phases = (
        (1, rungs.inherited),
        ((trials + 1) / min(devices, max_in_flight(trials)), rungs.screened + rungs.decay),
        ((PROMOTED_SHARE * trials + 1) / devices, 1 - rungs.inherited - rungs.screened),
        ((FINALISTS + 1) * SEEDS / devices, confirming),
    )
    return sum(math.ceil(rounds) * (share * proxy + scoring) for rounds, share in phases)


def show_cost() -> None:
    device = choose_device(None)
    step = seconds_per_step(MODEL, CLASSES, MODEL.recipe.batch, device, usable_cores())
    print(f"A step of YOLO11n at 640 px and batch {MODEL.recipe.batch} takes {step:.3f} s on {training_label(device)}.")
    for trials, images in SEARCHES:
        steps = {count: steps_in_turn(trials, images, count) for count in DEVICES}
        cells = (
            f"on {count}: {total / 1000:,.0f}k steps, {total * step / 3600:,.1f} h" for count, total in steps.items()
        )
        print(f"{trials} candidates, {images:,} images, {'; '.join(cells)}")
