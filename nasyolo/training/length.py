"""How long a training runs."""

import math

from nasyolo.space import Recipe
from nasyolo.space.recipe import USUAL_EPOCHS

# Tiny datasets need more than the usual epochs to learn anything.
FULL_STEPS = 600
PROXY_SHARE, PROXY_STEPS = 0.1, 300
DEMO_FULL_EPOCHS, DEMO_PROXY_EPOCHS = 25, 4


def batch_size(recipe: Recipe, images: int) -> int:
    return min(recipe.batch, images)


def steps_in(epochs: int, recipe: Recipe, images: int) -> int:
    return math.ceil(epochs * images / batch_size(recipe, images))


def full_epochs(recipe: Recipe, images: int, *, demo: bool) -> int:
    return recipe.epochs or (DEMO_FULL_EPOCHS if demo else max(USUAL_EPOCHS, _epochs_for(FULL_STEPS, recipe, images)))


def proxy_epochs(recipe: Recipe, images: int, *, demo: bool) -> int:
    full = full_epochs(recipe, images, demo=demo)
    wanted = DEMO_PROXY_EPOCHS if demo else max(round(PROXY_SHARE * full), _epochs_for(PROXY_STEPS, recipe, images))
    return min(full, wanted)


def confirm_epochs(proxy: int, full: int, *, demo: bool) -> int:
    return proxy if demo else max(proxy, min(full, 2 * proxy))


def _epochs_for(steps: int, recipe: Recipe, images: int) -> int:
    return math.ceil(steps * batch_size(recipe, images) / images)
