"""Scores and times the user's own fine-tuned models among the `--weights`, unchanged."""

from dataclasses import replace
from functools import partial

from nasyolo.latency import Cost
from nasyolo.latency.meter import Meter
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.search.task import Task
from nasyolo.space import Architecture
from nasyolo.space.size import DEFAULT_SIZE
from nasyolo.study import Study
from nasyolo.study.records import Run, UserModel
from nasyolo.training.inputs import Inputs
from nasyolo.training.schedule import Segment
from nasyolo.utils.observer import Observer


def user_model_tasks(study: Study, inputs: Inputs, meter: Meter, observer: Observer) -> list[Task]:
    """Return a task of zero steps for each file that has the data's classes and no score yet."""
    tasks, classes, scored = [], inputs.dataset.classes, {model.architecture.model for model in study.user_models}
    for model, file in inputs.weights.items():
        if model in scored or not inputs.is_user_file(file):
            continue
        checkpoint = read_checkpoint(file)
        if len(checkpoint.classes) != len(classes):
            continue
        lacking = [f"has no class '{name}'" for name in classes if name not in checkpoint.classes]
        if faults := lacking + [f"uses {name}" for name in filter(None, [checkpoint.other_activation])]:
            observer.notice(f"{file.name} {faults[0]}, so it is a starting point and is not scored itself.")
            continue
        architecture = checkpoint.architecture(model, DEFAULT_SIZE)
        [cost] = meter.measure([architecture], study.reference)
        task = Task(
            key=file,
            name=f"your model: {file.name} at {architecture.imgsz} px",
            architecture=architecture,
            cost=cost,
            epochs=1,
            seed=0,
            segment=Segment(recipe=architecture.recipe, first=0, fork=0, last=0, whole=1),
            record=partial(_record, file.name, architecture, cost),
        )
        tasks.append(task)
    return tasks


def _record(name: str, architecture: Architecture, cost: Cost, study: Study, run: Run) -> Study:
    if not run.metrics:
        return study
    model = UserModel(name=name, architecture=architecture, cost=cost, metrics=run.metrics)
    return replace(study, user_models=[*study.user_models, model])
