"""What a search or an ablation does before it trains or writes anything."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from nasyolo.data import Dataset
from nasyolo.data.leaks import LEAKS
from nasyolo.data.mirroring import mirroring_in_words
from nasyolo.executors.base import Demand, Executor
from nasyolo.executors.local import LocalExecutor
from nasyolo.families import MODELS
from nasyolo.inference import COCO_DETECTIONS
from nasyolo.inference.evaluator import check_metric, detection_limit
from nasyolo.inference.metrics import few_boxes
from nasyolo.latency import TimingOptions
from nasyolo.latency.meter import Meter
from nasyolo.latency.meters import meter_for, meter_like
from nasyolo.models.build import bare_network, loads_without_transfer
from nasyolo.models.checkpoint import model_path, read_checkpoint
from nasyolo.models.pretrained import kept_class_width
from nasyolo.search import StudyOptions
from nasyolo.search.budget import Budget, largest_stock
from nasyolo.search.time_model import BUILD_SECONDS, QUANTISING_SECONDS, SCORING_SHARE, TimeModel, training_ms
from nasyolo.space import Space, read_space
from nasyolo.study import Settings, Study
from nasyolo.study.locate import folder_for
from nasyolo.study.storage import BUSY, MANIFEST, load_study
from nasyolo.study.study import BaselineCosts
from nasyolo.training.inputs import Inputs
from nasyolo.training.length import batch_size
from nasyolo.training.own_model import misfit
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import is_locked
from nasyolo.utils.hardware import choose_devices, on_threads
from nasyolo.utils.observer import Observer

PROBED_PIXELS = 500_000
PRUNED_GROWTH = 3


@contextmanager
def open_executor(ray: str | None, device: str | None, observer: Observer) -> Iterator[Executor]:
    # This process only builds and traces networks, and on a busy machine more threads make that crawl.
    with on_threads(1):
        if ray is None:
            yield LocalExecutor(choose_devices(device, observer))
            return
        from nasyolo.executors.ray.executor import ray_executor

        with ray_executor(ray, device, observer) as executor:
            yield executor


def read_inputs(options: StudyOptions, space: Space, executor: Executor, observer: Observer) -> tuple[Inputs, Space]:
    """Read the dataset and the weights. Also return the space with its `rect` sizes fitted to the images."""
    for key in ("epochs", "batch"):
        if getattr(options.training, key) and len({getattr(form.recipe, key) for form in space.stock_forms()}) > 1:
            raise InputError(f"The space makes `{key}` a choice, and --{key} would fix it. Drop one of the two.")
    if isinstance(options.timing, TimingOptions) and options.timing.precision and all(space.precisions):
        raise InputError("The space names `precision`, and so does --precision. Drop one of the two.")
    inputs = Inputs.resolve(options.training, space.models, executor.device, observer).limited_to(options.proxy_images)
    space = space.fitted(inputs.aspect).starting_from(inputs.activations)
    check_metric(options.metric, inputs.dataset)
    for caution in filter(None, [*space.repeats_in_words, few_boxes(inputs.dataset.val_boxes)]):
        observer.notice(caution)
    for model, weights in inputs.user_weights.items():
        if (fault := misfit(weights, inputs.dataset)) and (
            options.speedup or len(weights.classes) == len(inputs.dataset.classes)
        ):
            name = model_path(inputs.weights[model]).name
            observer.notice(f"{name} {fault}, so it is a starting point and is not scored itself.")
    return inputs, space


def budget_of(options: StudyOptions, space: Space, inputs: Inputs) -> Budget:
    base = next((yours.architecture for yours in inputs.own_models.values()), None) or largest_stock(space)
    return Budget(options.budget_ms, options.speedup, base, options.max_size_mb)


def find_study(
    options: StudyOptions,
    space: Space,
    inputs: Inputs,
    executor: Executor,
    time_baselines: Callable[[Meter], BaselineCosts],
    observer: Observer,
) -> tuple[Study, Meter]:
    """Return the study to resume or a new, unsaved one, and the meter that times its models."""
    settings, meter = _settings_and_meter(options, space, inputs, executor, observer)
    folder = folder_for(options.study, f"{options.space.stem}-{inputs.data_name}", read_space(options.space), settings)
    inputs.dataset.refuse_writing_in(folder, "--study")
    if is_locked(folder):  # checked now, because measuring anything would disturb the other run's timings
        raise InputError(BUSY.format(folder))
    meter.keep_in(folder)
    meter.deadline = options.deadline
    if (folder / MANIFEST).exists():
        study = load_study(folder)
        kept = {name: getattr(study.settings, name) for name in ("baseline_spread", "budget_ms", "written_for")}
        study = replace(study, settings=replace(settings, **kept))
    else:
        observer.notice("Measuring latency.")
        costs = time_baselines(meter)
        if options.speedup:
            limit = budget_of(options, space, inputs).limit_ms(
                lambda base: meter.measure([base], costs[0][0])[0].latency_ms
            )
            settings = replace(settings, budget_ms=limit)
        study = Study(folder, replace(settings, baseline_spread=meter.calibration_spread), costs)
    meter.remember(study.costs)
    return study, meter


def measure_speed(
    study: Study, space: Space, inputs: Inputs, executor: Executor, trainings: float, workers: int | None
) -> tuple[Demand, TimeModel]:
    """Size the workers for at most so many trainings at once, and time one training step on them."""
    largest_batch = max(inputs.lengths.full_recipe(form.recipe).batch for form in space.stock_forms())
    gflops = max(cost.gflops for _, cost in study.baseline_costs if study.fits(cost))
    if space.prunes:  # it starts from a network that is over the budget
        gflops = PRUNED_GROWTH * max(gflops, study.reference_cost.gflops)
    demand, probed = Demand(largest_batch * gflops, trainings, workers), space.first().recipe
    batch = batch_size(inputs.lengths.full_recipe(probed), inputs.images)
    if inputs.device.type == "cpu":  # its time grows with the batch, so a few large images tell enough
        batch = min(batch, max(1, PROBED_PIXELS // study.reference.imgsz.pixels))
    step = executor.probe(demand, replace(study.reference, recipe=probed), len(inputs.dataset.classes), batch)
    capacity, reference_ms = executor.capacity(demand), training_ms(study.reference_cost)
    image_seconds = capacity.per_gpu(capacity.workers) * step / batch / reference_ms
    return demand, TimeModel(
        capacity=capacity,
        epoch_seconds=inputs.images * image_seconds,
        scoring_seconds=SCORING_SHARE * len(inputs.dataset.splits["val"]) * image_seconds,
        fixed_seconds=BUILD_SECONDS + QUANTISING_SECONDS * ("int8" in {study.settings.scored_in, *space.precisions}),
    )


def _settings_and_meter(
    options: StudyOptions, space: Space, inputs: Inputs, executor: Executor, observer: Observer
) -> tuple[Settings, Meter]:
    dataset, timing, classes = inputs.dataset, options.timing, len(inputs.dataset.classes)
    checkpoints = {model: read_checkpoint(file) for model, file in inputs.weights.items()}
    widths = {model: kept_class_width(weights, model, dataset.classes) for model, weights in checkpoints.items()}
    if isinstance(timing, Settings):
        meter = meter_like(timing.target, timing.chip, executor.timing_device(None), classes, observer, widths)
    else:
        meter = meter_for(timing, executor.timing_device(timing), classes, observer, widths)
    meter.require([*space.precisions, *(yours.architecture.precision for yours in inputs.own_models.values())])
    precisions = list(dict.fromkeys(precision or meter.target.precision for precision in space.precisions))
    scored_in = timing.scored_in if isinstance(timing, Settings) else meter.target.precision
    has_students = space.prunes or space.changes_activation or any(any(variant.tables) for variant in space.variants)
    settings = Settings(
        data=str(dataset.source),
        data_name=inputs.data_name,
        weights={model: str(file) for model, file in inputs.weights.items()},
        images=inputs.all_images,
        val_boxes=dataset.val_boxes,
        held_out=dataset.held_out,
        leaked_images=len(dataset.findings.flaws[LEAKS["val"]]),
        distils=has_students and any(set(weights.classes) == set(dataset.classes) for weights in checkpoints.values()),
        names_starts=bool(space.block_names) and any(variant.starts != ("published",) for variant in space.variants),
        handling=_handling(dataset, scored_in),
        scored_in=scored_in,
        demo=inputs.demo,
        data_fingerprint=dataset.fingerprint,
        weights_digests=inputs.weights_digests,
        narrows_weights=not all(
            loads_without_transfer(bare_network(model, classes, widths[model]), weights.tensors)
            for model, weights in checkpoints.items()
        ),
        budget_ms=options.budget_ms,
        speedup=options.speedup,
        max_drop=options.max_drop,
        max_size_mb=options.max_size_mb,
        written_for=options.written_for,
        metric=options.metric,
        epochs=options.training.epochs,
        proxy_epochs=options.proxy_epochs,
        proxy_images=inputs.sample,
        batch=options.training.batch,
        seed=inputs.seed,
        trained_on=executor.trained_on,
        target=meter.target,
        chip=meter.chip,
        class_widths=widths,
        blocks=space.block_names,
        precisions=precisions if any(space.precisions) else [],
        activations=inputs.activations or None,
        typical=inputs.typical,
        mixes_postprocessing=len({MODELS[model].postprocess for model in space.models}) > 1,
    )
    meter.postprocessed = settings.postprocessed
    return settings, meter


def _handling(dataset: Dataset, scored_in: str) -> list[str]:
    """List the special treatments that the data gets. Scores with and without one cannot be compared."""
    special = {
        "more detections": detection_limit(dataset.splits["val"]) != COCO_DETECTIONS,
        "stretched images": dataset.has_deep_images,
        "sided classes": mirroring_in_words(dataset.classes),
        "corrected int8": scored_in == "int8",  # before format 9, the conversion lost more
    }
    return [name for name, applies in special.items() if applies]
