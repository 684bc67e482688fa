"""The networks between the model that a user has and a finalist. Their latencies show what each change gave."""

from dataclasses import replace

from nasyolo.space import Architecture
from nasyolo.space.describe import headline
from nasyolo.study import Study, Trial


def stages_of_change(study: Study, trial: Trial) -> dict[str, Architecture]:
    """Return the start under its own name, and then the network after each change. There may be none."""
    end = trial.architecture
    plain = replace(end.stock(), precision=None)
    if not (end.changes_activation or end.precision not in (None, study.settings.target.precision)):
        return {}
    yours = {m.name: m.architecture for m in study.user_models if m.architecture.model == end.model and not m.changed}
    # Without a model of their own, users would take the best stock model that fits, and export it as it is.
    stock = replace(plain, imgsz=(study.baseline or trial).architecture.imgsz)
    stages = yours or {headline(stock): stock}
    for name, form in {
        "input size": plain,
        "pruning" if end.is_pruned else "shape and blocks": replace(end, activation=plain.activation, precision=None),
        "activation": replace(end, precision=None),
        "precision": end if end.precision != study.settings.target.precision else replace(end, precision=None),
    }.items():
        if form.deployed_identity != list(stages.values())[-1].deployed_identity:
            stages[name] = form
    return stages
