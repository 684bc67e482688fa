"""Scores and times the user's own models with no training: as they are, at smaller inputs, and in int8."""

from dataclasses import replace
from functools import partial

from nasyolo.latency.meter import Meter
from nasyolo.search.task import Task
from nasyolo.space import Architecture
from nasyolo.study import Study
from nasyolo.study.records import Run, UserModel
from nasyolo.training.inputs import Inputs
from nasyolo.training.own_model import OwnModel
from nasyolo.training.schedule import no_steps

# Of the sizes that fit the budget, this many of the largest are scored in each precision.
SIZES = 2


def user_model_tasks(study: Study, inputs: Inputs, meter: Meter) -> list[Task]:
    """Return a task of zero steps for each form of a user's model that has no score yet."""
    tasks = []
    for place, (model, yours) in enumerate(inputs.own_models.items()):
        scored = [known for known in study.user_models if known.architecture.model == model]
        is_scored = any(not known.changed for known in scored)
        forms = [] if is_scored else [yours.architecture]
        if meter.is_quick or not is_scored:
            forms += [
                form for form in _changed_forms(study, yours) if all(form != known.architecture for known in scored)
            ]
        for form, cost in zip(forms, meter.measure(forms, study.reference), strict=True):
            changed = form is not yours.architecture
            row = UserModel(
                name=yours.name,
                architecture=form,
                cost=cost,
                metrics={},
                changed=changed,
                is_baseline=not (place or changed),
            )
            # An int8 graph has one size.
            square = None if row.changed or study.settings.scored_in == "int8" else yours.square
            task = Task(
                key=form,
                name=f"your model: {row.description}" + f" at {form.imgsz} px" * (not row.changed),
                architecture=replace(form, imgsz=square or form.imgsz),
                cost=cost,
                epochs=1,
                seed=0,
                segment=no_steps(form.recipe),
                rect=bool(square),
                record=partial(_record, row),
            )
            tasks.append(task)
    return tasks


def _changed_forms(study: Study, yours: OwnModel) -> list[Architecture]:
    own, usual, forms = yours.architecture, study.settings.target.precision, []
    timed = [
        form for form, cost in study.baseline_costs if form.model == own.model and form.is_stock and study.fits(cost)
    ]
    for precision in dict.fromkeys(form.precision for form in timed):
        sizes = {form.imgsz for form in timed if form.precision == precision and form.imgsz.pixels < own.imgsz.pixels}
        largest = sorted(sizes, key=lambda size: (size.pixels, size), reverse=True)
        forms += [
            replace(own, imgsz=size, precision=precision)
            for size in largest[: None if study.settings.seeks_speed else SIZES]
        ]
    if "int8" in study.settings.precisions and "int8" not in (own.precision, usual):
        forms.append(replace(own, precision="int8"))
    return forms


def _record(row: UserModel, study: Study, run: Run) -> Study:
    return replace(study, user_models=[*study.user_models, replace(row, metrics=run.metrics)]) if run.metrics else study
