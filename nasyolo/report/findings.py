"""What a search found, and what its reader must know before trusting it, in sentences."""

from contextlib import suppress

from nasyolo.inference.metrics import few_boxes, title
from nasyolo.latency import NOISY, Cost
from nasyolo.space.words import headline
from nasyolo.study import Study, Trial
from nasyolo.study.confirmation import Hope
from nasyolo.study.exports import BEST, is_edited
from nasyolo.study.intervals import MOST_SEEDS
from nasyolo.study.locate import latest_study
from nasyolo.study.records import UserModel
from nasyolo.study.study import STANDINGS, STATUSES
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import command_line, shown

# Below this score, a margin of one point means nothing.
BARELY_LEARNT = 5


def findings(study: Study) -> dict[str, str]:
    unfinished = {"Not final": _on_status(study)} if study.status in STATUSES else {}
    if (best := study.best) is None:
        return unfinished
    lines = {
        "Your model": " ".join(_on_yours(study, user_models, best) for user_models in study.user_models),
        "Best so far" if unfinished else "Best": _on_best(study, best),
        "Undecided": " ".join(_on_promising(study, *entry) for entry in study.confirmation.promising.items()),
    }
    return unfinished | {label: text for label, text in lines.items() if text}


def cautions(study: Study) -> list[str]:
    settings, finals, best = study.settings, study.finals, study.best
    found = [few_boxes(settings.val_boxes)]
    if "int8" in {settings.scored_in} ^ {settings.target.precision}:
        found.append(
            f"Its scores were taken in {settings.scored_in}, and its latencies in {settings.target.precision}. "
            "A new search scores what it times."
        )
    if settings.leaked_images:
        found.append(
            f"{settings.leaked_images:,} validation images share a photo or video with training images, which flatters "
            "every score. `nasyolo check --data` lists them."
        )
    if study.user_models and settings.held_out:
        found.append(
            "The validation images were drawn from the training split, so your model has likely trained on them. "
            "That flatters it and every trial that starts from it. Give the data a validation split that it never saw."
        )
    if best and study.score(best) < BARELY_LEARNT:
        found.append(
            "The best model has barely learnt, so this ranking says little. Train longer, or start pretrained."
        )
    if settings.baseline_spread > NOISY:
        found.append(
            f"The machine was noisy when the study began: latency varied by {settings.baseline_spread:.0%} among "
            "rounds. All latencies are scaled to that timing, and it decided which sizes fit. "
            "Start a new study (--study DIR) on a quiet machine."
        )
    if finals.spread > NOISY:
        found.append(f"The machine was noisy: the finalists' latency varied by {finals.spread:.0%} among rounds.")
    if abs(finals.drift) > NOISY:
        found.append(
            f"When the finalists were timed, the reference model took {_more_or_less(finals.drift)} time than at "
            "the start. Latencies are scaled to the start, so check the budget on a quiet machine."
        )
    if best and (untrained := study.untrained_stock):
        found.append(f"The {headline(untrained[0])} fits too, and is not trained yet: {confirm_command(study)}")
    if best and not study.searched_ms and is_edited(study, study.folder / BEST):
        found.append(f"{BEST} keeps your edits. The best trial, as searched, is in front/trial{best.number}.yaml.")
    for trial in study.trials:
        failed = next((run for run in reversed(trial.runs) if run.error), None)
        if failed and (not study.is_confirmed(trial) or failed.epochs == finals.epochs):
            found.append(f"Trial {trial.number} failed on seed {failed.seed}: {failed.error}")
        elif trial.state == "failed" and trial.is_stock and not study.is_ablation:
            found.append(f"Nothing is compared with {trial.headline}, which failed: {trial.error}")
    return [each for each in found if each]


def train_command(study: Study, what: object) -> str:
    if what == "best" and study.searched_ms and study.best:  # to `train`, best is that of the study's own budget
        what = study.best.number
    with suppress(InputError):
        if latest_study() == study.folder.resolve():
            return f"nasyolo train {what}"
    return command_line("train", what, "--study", shown(study.folder))


def confirm_command(study: Study) -> str:
    budget = ["--budget-ms", f"{study.settings.budget_ms:g}"] if study.searched_ms else []
    return command_line("confirm", shown(study.folder), *budget)


def beaten_by(study: Study, user_models: UserModel) -> list[int]:
    return [row.number for row in study.confirmation.above(study.score_of(user_models))]


def _on_status(study: Study) -> str:
    then = "Report again once it has ended." if study.status == "running" else "Its command resumes it."
    return f"The study {STATUSES[study.status]}, so all this may change. {then}"


def _on_best(study: Study, best: Trial) -> str:
    name, baseline, basis = f"Trial {best.number}, {best.headline}", study.baseline, study.basis
    scored = [trial for trial in study.scored if study.fits(trial.cost)]
    text = f"{name}: {STANDINGS[basis]}."
    if basis == "no_worse" and baseline and best.is_stock:
        text = f"Stock wins. {name}: faster than the top stock model, and no worse. {_against(study, best, baseline)}"
    elif all(trial.is_stock for trial in study.scored):
        text = f"{name}. No candidate has been trained."
    elif basis == "stock":
        text = f"Stock wins. {name}: no finalist was shown to be better, or faster and no worse."
    elif best.is_stock:
        if any(not trial.is_stock for trial in study.compared):
            text = f"No candidate beat the stock model. {text}"
    elif baseline and not study.fits(baseline.cost):
        text += f" No stock model fits; trial {baseline.number} is shown for reference."
    elif baseline and study.row(baseline).trials[0].state == study.row(best).trials[0].state and basis != "no_stock":
        text += f" {_against(study, best, baseline)}"
    if not study.is_confirmed(best) and len(scored) > 1:
        text += f" Another seed can move a score by several points. To find out: {confirm_command(study)}"
    return text


def _against(study: Study, best: Trial, baseline: Trial) -> str:
    slower, gain = best.cost.latency_ms / baseline.cost.latency_ms - 1, study.score(best) - study.score(baseline)
    pace = f", at {_more_or_less(slower)} latency" if _differ(best.cost, baseline.cost) else ", at the same latency"
    pace *= best.finalist and baseline.finalist  # or they were not timed together
    span = ""
    if (paired := study.confirmation.paired) and study.is_confirmed(best):
        low, high = paired.interval(best.number)
        span = f" ({low:+.1f} to {high:+.1f})"
    return f"It scores {gain:+.1f} {title(study.settings.metric)}{span} over {baseline.headline}{pace}."


def _on_promising(study: Study, number: int, hope: Hope) -> str:
    claim = "better" if hope.verdict == "better" else "faster and no worse"
    needed = f"Telling would take over {MOST_SEEDS} seeds"
    if hope.seeds:
        needed = f"About {hope.seeds} seeds would tell (`{confirm_command(study)} --seeds {hope.seeds}`)"
    return f"Trial {number} may be {claim}. {needed}; `{train_command(study, number)}` trains it anyway."


def _on_yours(study: Study, user_models: UserModel, best: Trial) -> str:
    metric, winners = title(study.settings.metric), beaten_by(study, user_models)
    over = "" if study.fits(user_models.cost) else ", over the budget"
    theirs = (
        f"{user_models.name} ({study.score_of(user_models):.1f} {metric}, {user_models.cost.latency_ms:.2f} ms{over})"
    )
    shown = best if best.number in winners or not winners else study.trials[winners[0]]
    epochs = study.row(shown).trials[0].epochs
    ours = f"{study.score(shown):.1f} at {shown.cost.latency_ms:.2f} ms after {epochs:g} epochs"
    if shown.finalist and user_models.cost.latency_noise is not None and _differ(shown.cost, user_models.cost):
        ours += f", and is {user_models.cost.latency_ms / shown.cost.latency_ms:.2g}× as fast"
    if winners:
        return f"Trial {shown.number} beat {theirs}, with {ours}."
    return f"Nothing was shown to beat {theirs}. The best trial has {ours}."


def _differ(first: Cost, second: Cost) -> bool:
    return first.is_faster_than(second) or second.is_faster_than(first)


def _more_or_less(share: float) -> str:
    return f"{abs(share):.0%} {'more' if share > 0 else 'less'}"
