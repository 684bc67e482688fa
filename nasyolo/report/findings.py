"""The sentences of a report: the answer, the reasons for it, the cautions and the method."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from nasyolo import __version__
from nasyolo.blocks import BLOCKS
from nasyolo.families.activations import ACTIVATIONS
from nasyolo.inference.metrics import few_boxes, title
from nasyolo.latency import NOISY, TIE, Cost
from nasyolo.report.own_model import answer_line, explanation, should_keep_yours
from nasyolo.space.describe import changes, headline
from nasyolo.study import Study, Trial
from nasyolo.study.confirmation import Prospect
from nasyolo.study.exports import BEST, is_edited
from nasyolo.study.intervals import MAX_SEEDS
from nasyolo.study.locate import latest_study
from nasyolo.study.rows import Row
from nasyolo.study.settling import unsettled
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import command_line, display_path
from nasyolo.utils.observer import duration

LINE_WIDTH = 80
MIN_USEFUL_SCORE = 5  # below it, a margin of one point means nothing
VERDICTS = {
    "better": "Better than stock.",
    "no_worse": "Faster than stock, no worse.",
    "stock": "Stock wins.",
    "no_stock": "No stock to compare.",
}
STATUSES = {
    "running": "The study is still running. Report again when it has ended.",
    "interrupted": "The study was interrupted. Repeat its command to resume it.",
}


def overview(study: Study) -> dict[str, str]:
    """Return the labelled lines that open a report. The first one, "Result", is the answer."""
    settings, best, answer = study.settings, study.best, study.answer
    lines = {"Result": _answer(study), "Status": STATUSES.get(study.status, "")}
    if answer:
        lines |= explanation(study, answer)
    if best and (not answer or answer.model is best):
        against_stock = not answer or bool(settings.blocks)  # blocks must earn their place against fine-tuned stock
        undecided = {} if answer else study.confirmation.promising
        lines |= {
            "Changes": "; ".join(trial_changes(best)),
            "Vs stock": _versus_stock(study, best) if against_stock else "",
            "Vs export": _versus_export(study, best),
            "Speed-up": _speed_up(best),
            "Not settled": _not_settled(study) if against_stock else "",
            "Undecided": " ".join(_undecided(study, *entry) for entry in undecided.items()),
        }
        if not study.is_confirmed(best) and len(study.fitting) + bool(answer) > 1:
            lines["One seed"] = (
                "This is the top score within the budget, not confirmed. "
                f"Another seed can move it by several points. To confirm it: {study_command(study, 'confirm')}"
            )
    weights = "pretrained weights" if settings.weights else "scratch"
    size = f" and {settings.max_size_mb:g} MB" if settings.max_size_mb else ""
    data = "DEMO on generated shapes, not your data" if settings.demo else settings.data_name
    lines |= {
        "Study": display_path(study.folder),
        "Data": f"{data}; from {study.yours.name if study.yours else weights}",
        "Timed on": settings.timed_on if study.is_ablation else "",
        "Budget": "" if study.is_ablation else f"{settings.budget_ms:.4g} ms{size} on {settings.timed_on}",
        "Trials": _trial_counts(study),
    }
    return {label: text for label, text in lines.items() if text}


def ranked_rows(study: Study) -> list[Row]:
    """Return a search's best trial and then the others by score, or an ablation's rows by score."""
    rows = [study.row(trial) for trial in study.scored] if study.best else study.rows
    scored = [(row, estimate.mean) for row in rows if (estimate := row.estimate(study.settings.metric))]
    best = study.best.number if study.best else None
    return [row for row, _ in sorted(scored, key=lambda pair: (pair[0].number != best, -pair[1]))]


def trial_changes(trial: Trial) -> list[str]:
    form = trial.architecture
    shape, precision = str(form.shape), form.precision
    if form.shape.channels and (unpruned_ms := trial.cost.unpruned_ms):
        shape += f" to {trial.cost.latency_ms / unpruned_ms:.0%} of its latency" + f" in {precision}" * bool(precision)
        precision = None
    activation = ACTIVATIONS[form.activation].title * form.changes_activation
    return [*filter(None, [trial.variant and f"variant {trial.variant}", shape, activation, precision]), *changes(form)]


def next_command(study: Study) -> dict[str, str]:
    """Return the labelled command that trains the top model, if the study is finished."""
    if study.status != "finished" or not ((rows := ranked_rows(study)) or study.answer):
        return {}
    if study.answer and should_keep_yours(study, study.answer):
        return {}
    # To `train`, "best" means the best under the study's own budget, and an ablation has none.
    return {"Next": _train_command(study, rows[0].number if study.is_ablation or study.searched_ms else "best")}


def study_command(study: Study, *words: str) -> str:
    """Return a command on this study, under the budget that the report shows."""
    budget = ["--budget-ms", f"{study.budget_ms:g}"] if study.searched_ms else []
    return command_line(*words, display_path(study.folder), *budget)


def _train_command(study: Study, target: object) -> str:
    with suppress(InputError):
        if latest_study() == study.folder.resolve():
            return f"nasyolo train {target}"
    return command_line("train", target, "--study", display_path(study.folder))


def _answer(study: Study) -> str:
    flags = "DEMO. " * study.settings.demo + "Not final. " * (study.status in STATUSES)
    if study.answer:
        return flags + answer_line(study, study.answer)
    if not (rows := ranked_rows(study)):
        return f"{flags}No trial{'' if study.is_ablation else ' within the budget'} has finished yet."
    row, metric = rows[0], study.settings.metric
    subject = f"{flags}Top: row {row.number}" if study.is_ablation else f"{flags}Best: trial {row.number}"
    score = fmean(row.by_seed(metric).values())
    result = f"{score:.1f} {title(metric)}, {row.cost.latency_ms:.2f} ms. {_verdict(study, row)}"
    # Use the longest name that leaves the answer on one line.
    model, kind = row.architecture.model, "stock" if row.is_stock else "changed"
    kind = "pruned" if row.architecture.is_pruned else kind
    longest = row.variant if study.is_ablation else f"{kind} {model} at {row.architecture.imgsz} px"
    lines = [f"{subject} ({name}), {result}" for name in (longest, f"{kind} {model}", model) if name]
    return next((line for line in lines if len(line) <= LINE_WIDTH), f"{subject}, {result}")


def _verdict(study: Study, row: Row) -> str:
    if baseline := study.baseline_row:
        if row is baseline:
            return "It is the baseline."
        if not (gain := row.gain_over(baseline, study.settings.metric)) or not gain.interval:
            return "Not confirmed."
        return "Above the baseline." if gain.interval[0] > 0 else "Its lead may be noise."
    if row.number not in study.confirmation.rows:
        return "Not confirmed."
    if all(trial.is_stock for trial in study.scored):
        return "Only stock was trained."
    verdict = VERDICTS["stock" if row.is_stock else study.basis]
    if unsettled(study):
        return "Not settled." if row.is_stock else verdict.removesuffix(".") + " so far."
    return verdict


def _not_settled(study: Study) -> str:
    if not (doubt := unsettled(study)):
        return ""
    if study.is_outdated:
        return "An earlier release trained some candidates on other terms than stock. Search again in a new study."
    sentences = [f"Trial {number} was still gaining on the best." for number in doubt.rising]
    if doubt.epochs:
        command = f"{study_command(study, 'confirm')} --epochs {doubt.epochs}"
        sentences.append(f"{study.finals.epochs} epochs are too few to rank by: run `{command}`.")
    if doubt.untried:
        names = ", ".join(BLOCKS[name].title if name in BLOCKS else name for name in doubt.untried)
        is_cut_short = study.baseline and not study.has_time_for_blocks(study.baseline.architecture.recipe)
        cure = "Search with more --proxy-epochs" if is_cut_short else "Repeat the search with more --time or --trials"
        sentences.append(f"{names} had too few steps to show a gain. {cure}.")
    return " ".join([*sentences, f"Settling it takes one worker about {duration(doubt.seconds)}."])


def _versus_stock(study: Study, best: Trial) -> str:
    baseline = study.baseline
    if all(trial.is_stock for trial in study.scored) and study.basis != "no_worse":
        return "No candidate has been trained."
    if study.yours and best is baseline:
        return ""
    if study.basis == "stock":
        return "No finalist was shown to be better, or faster and no worse."
    if best.is_stock and study.basis != "no_worse" and not study.yours:
        return "No candidate beat the stock model." * any(not trial.is_stock for trial in study.compared)
    if baseline and not study.fits(baseline.cost):
        return f"No stock model fits the budget. Trial {baseline.number} is only a reference."
    if not baseline or study.basis == "no_stock" or (not study.is_confirmed(best) and best.state != baseline.state):
        return ""
    gain = f"{study.score(best) - study.score(baseline):+z.1f} {study.metric_title} over {baseline.headline}"
    if not (best.finalist and baseline.finalist):  # only finalists are timed together
        return f"{gain}."
    slower = best.cost.latency_ms / baseline.cost.latency_ms - 1
    return f"{gain}, at {_more_or_less(slower) if _differ(best.cost, baseline.cost) else 'the same'} latency."


def _versus_export(study: Study, best: Trial) -> str:
    """Stock is timed with nasyolo's graph rewrites, so also give the latency of the file that users have today."""
    if not (best.finalist and study.baseline and (export_ms := study.baseline.cost.ultralytics_ms)):
        return ""
    name = headline(replace(study.baseline.architecture, precision=None))
    return f"Ultralytics' own export of {name} takes {export_ms:.2f} ms in {study.settings.target.precision}."


def _speed_up(best: Trial) -> str:
    """Say what each change gave, in the order in which they were made."""
    if not (best.finalist and (stages := list(best.stages_ms.items()))):
        return ""
    factors = [f"{name} {before / after:.2f}×" for (_, before), (name, after) in pairwise(stages)]
    return f"{stages[0][1] / stages[-1][1]:.1f}× as fast as {stages[0][0]}: {', then '.join(factors)}."


def _undecided(study: Study, number: int, prospect: Prospect) -> str:
    claim = "better" if prospect.verdict == "better" else "faster and no worse"
    needed = f"Over {MAX_SEEDS} seeds would be needed to decide"
    if prospect.seeds:
        needed = (
            f"About {prospect.seeds} seeds would decide (`{study_command(study, 'confirm')} --seeds {prospect.seeds}`)"
        )
    return f"Trial {number} may be {claim}. {needed}; `{_train_command(study, number)}` trains it anyway."


def _trial_counts(study: Study) -> str:
    stock = 0 if study.is_ablation else sum(trial.is_stock for trial in study.scored)
    trained = len(study.scored) - stock
    counts = {
        "trained" if study.is_ablation else f"candidate{'s' * (trained != 1)} trained": trained,
        "of them stopped early": sum(not trial.is_stock for trial in study.in_state("stopped")),
        "stock": stock,
        "over the budget": len(study.in_state("over_budget")),
        "failed": len(study.in_state("failed")),
        "still to train": len(study.in_state("pending")),
    }
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "none yet"


def _differ(first: Cost, second: Cost) -> bool:
    return first.is_faster_than(second) or second.is_faster_than(first)


def _more_or_less(share: float) -> str:
    return f"{abs(share):.0%} {'more' if share > 0 else 'less'}"


def warnings(study: Study) -> list[str]:
    """Return an ablation's failed runs, and then the cautions."""
    return [
        f"Row {row.number}, seed {trial.seed} failed: {trial.error}"
        for row in study.rows
        for trial in row.trials
        if trial.state == "failed" and trial.seed not in row.by_seed(study.settings.metric)
    ] + cautions(study)


def cautions(study: Study) -> list[str]:
    """Return the reasons to doubt the result. The JSON and CSV reports hold these sentences too."""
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
    if best and study.score(best) < MIN_USEFUL_SCORE:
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
        found.append(
            f"The {headline(untrained[0])} fits too, and is not trained yet: {study_command(study, 'confirm')}"
        )
    if best and not study.searched_ms and is_edited(study, study.folder / BEST):
        found.append(f"{BEST} keeps your edits. The best trial, as searched, is in front/trial{best.number}.yaml.")
    for trial in study.trials:
        failed = next((run for run in reversed(trial.runs) if run.error), None)
        if failed and (not study.is_confirmed(trial) or failed.epochs == finals.epochs):
            found.append(f"Trial {trial.number} failed on seed {failed.seed}: {failed.error}")
        elif trial.state == "failed" and trial.is_stock and not study.is_ablation:
            found.append(f"Nothing is compared with {trial.headline}, which failed: {trial.error}")
    return [caution for caution in found if caution]


def method(study: Study) -> dict[str, str]:
    """Return labelled lines on how the study was measured."""
    settings, finals = study.settings, study.finals
    split = "a held-out fifth of the training images" if settings.held_out else "the validation split"
    boxes = ", ".join(f"{name} {count:,}" for name, count in settings.val_boxes.items()) or "unknown"
    timing = "Each network ran in turns with a reference model, which cancels changes in the machine's speed."
    if settings.target.runtime == "command":
        timing = "The user's command timed each network's ONNX file."
    lines = {
        "Score": f"COCO {title(settings.metric)}, from 0 to 100, on {split}. Boxes by class: {boxes}.",
        "Latency": f"The median time of the folded network at batch 1, without preprocessing or NMS, on "
        f"{settings.timed_on}. {timing} A difference under {TIE:.0%} is a tie.",
        "Training": f"On {settings.trained_on}, from {'pretrained weights' if settings.weights else 'scratch'}.",
    }
    if not study.is_ablation:
        lines["Search"] = (
            "Candidates within the budget got a short training on one seed, most from a shared stock parent. "
            "The best ones and the stock models trained further. The others are listed as stopped."
        )
    if finals.seeds:
        lines["Confirmation"] = (
            f"The finalists and stock trained again for {finals.epochs} epochs, on {len(finals.seeds)} seeds that the "
            "search had not used. A model is better if the interval of its difference from "
            f"{'your model' if study.yours else 'stock'} is above 0, "
            f"and no worse if it is above -{settings.max_drop:g}."
        )
    return lines | {"Report": f"nasyolo {__version__}"}
