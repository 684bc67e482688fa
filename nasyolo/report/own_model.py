"""The sentences that answer a user who brought a model: how much faster, how many points, and how sure."""

from nasyolo.report.columns import signed
from nasyolo.report.comparison import points, speed_in_words
from nasyolo.study import Study, Trial
from nasyolo.study.records import UserModel
from nasyolo.study.standings import Standing
from nasyolo.utils.observer import duration

INT8 = "model.onnx in int8, which `YOLO()` runs. A .pt is float, and slower: for one, search with --precision fp32."


def answer_line(study: Study, answer: Standing) -> str:
    assert study.yours
    difference = f"{signed(answer.difference, answer.interval)} {study.metric_title}"
    facts = f"{speed_in_words(answer.speedup)} as {study.yours.name}, at {difference}"
    return f"{_outcome(study, answer)}: {_name(answer.model)} is {facts}."


def is_reached(study: Study, answer: Standing) -> bool:
    """The finalists and the user's model are timed again together, which may undo a narrow speed-up."""
    return answer.is_win and answer.speedup >= (study.settings.speedup or 0)


def should_keep_yours(study: Study, answer: Standing) -> bool:
    return bool(answer.verdict and not is_reached(study, answer) and study.yours and study.fits(study.yours.cost))


def explanation(study: Study, answer: Standing) -> dict[str, str]:
    yours, model, margin = study.yours, answer.model, points(study.settings.max_drop)
    assert yours
    costs = f"{study.score(yours):.1f} {study.metric_title}, {yours.cost.latency_ms:.2f} ms"
    if isinstance(model, UserModel):
        certainty = f"It loses under {margin} on the validation images, and needs no training."
    elif answer.interval:
        verdict = str(answer.verdict).replace("_", " ").capitalize()
        certainty = f"{verdict}, by {len(study.finals.seeds)} fresh seeds of {study.finals.epochs} epochs. "
        certainty += f"To be no worse, the whole interval must be above -{study.settings.max_drop:g}."
    else:
        certainty = "One short training on one seed."
    return {
        "Your model": f"{yours.name}: {costs} at {yours.architecture.imgsz} px, its typical input",
        "How sure": f"{certainty} `train best` ends by comparing the two on held-out images.",
        "Ships as": INT8 * (study.settings.target_of(model.architecture).precision == "int8"),
        "To try": "" if is_reached(study, answer) else _advice(study, answer),
    }


def _outcome(study: Study, answer: Standing) -> str:
    if is_reached(study, answer):
        return "Goal reached" if study.settings.speedup else "Better" if answer.verdict == "better" else "No worse"
    if answer.verdict is None:
        return "Not confirmed"
    if should_keep_yours(study, answer):
        return "Keep your model"
    if answer.is_win:
        return "Goal not reached"
    outcome = "Goal not shown" if answer.difference > -study.settings.max_drop else "Goal not reached"
    return outcome + " yet" * bool(_full_training(study, answer.model))


def _full_training(study: Study, model: Trial | UserModel) -> str:
    """Say what a full training takes, if the score is from a shorter one."""
    if not (isinstance(model, Trial) and study.lengths):
        return ""
    run, full = study.row(model).trials[0], study.lengths.full_epochs(model.architecture.recipe)
    time = f", in about {duration(run.seconds * full / run.epochs)} on one worker" * study.is_confirmed(model)
    advice = f"Train it in full first{time}. {full} epochs usually score higher than {run.epochs:g}."
    return advice * (run.epochs < full)


def _name(model: Trial | UserModel) -> str:
    return f"trial {model.number}" if isinstance(model, Trial) else model.description


def _advice(study: Study, answer: Standing) -> str:
    if answer.is_win:
        return "It fell short of the speed-up when it was timed again. Search with a slightly higher --speedup."
    ways = [_full_training(study, answer.model)]
    if answer.interval and answer.difference > -study.settings.max_drop:
        ways.append("More seeds may decide: `nasyolo confirm --seeds N`.")
    elif answer.interval:
        ways.append(
            f"Less speed would lose less, and a --max-drop of {0.1 - answer.interval[0]:.1f} would accept this."
        )
    others = [study.standing(other) for other in study.user_models if other.changed]
    if fastest := max((other for other in others if other.is_win), key=lambda other: other.speedup, default=None):
        ways.append(f"With no training, {_name(fastest.model)} is {speed_in_words(fastest.speedup)} and no worse.")
    return " ".join(filter(None, ways))
