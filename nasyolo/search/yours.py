"""The user's own fine-tuned models among the `--weights`, scored and timed as they are."""

from functools import partial

from nasyolo.latency import Cost
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.search.ledger import Ledger
from nasyolo.search.plan import Plan
from nasyolo.search.task import Task
from nasyolo.space import Architecture
from nasyolo.space.size import DEFAULT_SIZE
from nasyolo.study.records import Run, UserModel
from nasyolo.training.schedule import Segment
from nasyolo.utils.observer import Observer


def unscored_models(plan: Plan, ledger: Ledger, observer: Observer) -> list[Task]:
    def record(name: str, architecture: Architecture, cost: Cost, run: Run) -> None:
        if run.metrics:
            ledger.set_yours(UserModel(name=name, architecture=architecture, cost=cost, metrics=run.metrics))

    tasks, scored = [], {user_models.architecture.model for user_models in ledger.study.user_models}
    for model, file in plan.inputs.weights.items():
        if model in scored or not plan.inputs.is_own(file):
            continue
        checkpoint = read_checkpoint(file)
        classes = plan.inputs.dataset.classes
        if len(checkpoint.classes) != len(classes):
            continue
        lacking = [f"has no class '{name}'" for name in classes if name not in checkpoint.classes]
        if faults := lacking + [f"uses {name}, not SiLU" for name in filter(None, [checkpoint.other_activation])]:
            observer.notice(f"{file.name} {faults[0]}, so it is a starting point and is not scored itself.")
            continue
        architecture = Architecture(model=model, imgsz=checkpoint.size or DEFAULT_SIZE)
        [cost] = plan.meter.measure([architecture], plan.reference)
        task = Task(
            key=file,
            name=f"your model: {file.name} at {architecture.imgsz} px",
            architecture=architecture,
            cost=cost,
            epochs=1,
            seed=0,
            segment=Segment(recipe=architecture.recipe, first=0, fork=0, last=0, whole=1),
            record=partial(record, file.name, architecture, cost),
        )
        tasks.append(task)
    return tasks
