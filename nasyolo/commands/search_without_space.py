"""A search that is given no space writes the one that `init` would."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

from nasyolo.commands.init import space_text
from nasyolo.commands.search import search
from nasyolo.latency import TimingOptions
from nasyolo.models.checkpoint import model_path
from nasyolo.models.weights import models_held, named_files
from nasyolo.search import SearchOptions
from nasyolo.search.budget import Budget
from nasyolo.space import Architecture
from nasyolo.study import Study
from nasyolo.study.locate import space_written_for
from nasyolo.training.inputs import Inputs
from nasyolo.training.own_model import misfit
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text, write_text
from nasyolo.utils.hardware import choose_devices, on_threads
from nasyolo.utils.observer import Observer


def search_without_space(options: SearchOptions, observer: Observer, *, dry_run: bool) -> Study:
    """`options.space` is not read. Timings vary, so a search that resumes takes the space that it wrote before."""
    training, timing = options.training, options.timing
    assert isinstance(timing, TimingOptions)
    if not training.data:
        raise InputError("A search with no SPACE needs --data. For a demo, name a space such as neck_attention.")
    [device, *_] = choose_devices(None if options.ray else training.device, Observer())
    # With `--weights coco` too, the space has every family, but only the user's files are needed to write it.
    models, files = models_held(training.weights), list(map(str, named_files(training.weights)))
    inputs = Inputs.resolve(
        replace(training, weights=files or ["none"]), models or models_held(files), device, Observer()
    )
    budget = Budget(options.budget_ms, options.speedup, _base(inputs) if options.speedup else None)
    asked = (
        inputs.dataset.fingerprint,
        inputs.weights_digests if models else training.weights,
        budget,
        timing,
        training.device,
    )
    request = hashlib.sha256(repr(asked).encode()).hexdigest()
    if earlier := space_written_for(request, options.study):
        text = read_text(earlier)
    else:
        with on_threads(1):  # it only traces networks
            text = space_text(inputs.dataset, budget, models, training.weights, timing, inputs.device, observer)
    name = next((model_path(file).stem for file in inputs.weights.values()), "space")
    with tempfile.TemporaryDirectory() as scratch:
        write_text(space := Path(scratch, f"{name}.yaml"), text)
        return search(replace(options, space=space, written_for=request), observer, dry_run=dry_run)


def _base(inputs: Inputs) -> Architecture:
    """Return the model that a speed-up is over."""
    if yours := next(iter(inputs.own_models.values()), None):
        return yours.architecture
    other_ways = "With other weights, give --budget-ms or a SPACE."
    for model, checkpoint in inputs.user_weights.items():
        name = model_path(inputs.weights[model])
        raise InputError(f"{name} {misfit(checkpoint, inputs.dataset)}, so it is no model of this data. {other_ways}")
    raise InputError(f"--speedup and --max-drop compare with your model: give it as --weights. {other_ways}")
