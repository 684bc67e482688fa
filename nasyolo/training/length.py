"""How long a training runs."""

import math
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Lengths:
    """The number of epochs for any recipe, given the size of the dataset and the user's options."""

    all_images: int
    images: int  # that a trial trains on
    demo: bool = False
    epochs: int | None = None
    batch: int | None = None

    def full_recipe(self, recipe: Recipe) -> Recipe:
        """Apply the command line's options, which override the file's."""
        return recipe.overridden(epochs=self.epochs, batch=self.batch)

    def full_epochs(self, recipe: Recipe) -> int:
        return self._full_epochs(recipe, self.all_images)

    def proxy_epochs(self, recipe: Recipe) -> int:
        full = self._full_epochs(recipe, self.images)
        usual = max(round(PROXY_SHARE * full), self._epochs_for(PROXY_STEPS, recipe, self.images))
        return min(full, DEMO_PROXY_EPOCHS if self.demo else usual)

    def block_epochs(self, recipe: Recipe) -> int:
        """Return how long a block must train before its lack of gain means anything."""
        return min(self._full_epochs(recipe, self.images), self._epochs_for(PROXY_STEPS, recipe, self.images))

    def settled_epochs(self, recipe: Recipe) -> int:
        """Return the shortest confirmation whose ranking can stand for that of full trainings."""
        full = self._full_epochs(recipe, self.images)
        return min(full, max(2 * round(PROXY_SHARE * full), self._epochs_for(2 * PROXY_STEPS, recipe, self.images)))

    def _full_epochs(self, recipe: Recipe, images: int) -> int:
        usual = DEMO_FULL_EPOCHS if self.demo else max(USUAL_EPOCHS, self._epochs_for(FULL_STEPS, recipe, images))
        return self.full_recipe(recipe).epochs or usual

    def _epochs_for(self, steps: int, recipe: Recipe, images: int) -> int:
        return math.ceil(steps * batch_size(self.full_recipe(recipe), images) / images)
