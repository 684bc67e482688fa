"""Estimates the effect of each choice, such as a block, a size or a precision, by least squares over the trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from nasyolo.blocks import BLOCKS
from nasyolo.families.activations import ACTIVATIONS
from nasyolo.families.layout import ATTENTION_SITES, REPVGG_SITES, sites_of
from nasyolo.space import Architecture, Recipe
from nasyolo.space.describe import changes, sites_in_words
from nasyolo.study.intervals import student_t
from nasyolo.study.records import Trial
from nasyolo.study.study import Study

MIN_DOF = 3

Features = dict[str, Sequence[float]]  # by name, with one value for each trial


@dataclass(frozen=True)
class Slope:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Effect:
    kind: str
    name: str
    trials: int
    score: Slope  # in points
    latency: Slope | None  # in percent


def effects(study: Study) -> list[Effect]:
    """Return the confirmed effects of blocks, and then those on latency and on the screening score."""
    scores = {trial.number: study.score_of(trial.screening) for trial in study.trials if trial.screening}
    if not scores or study.baseline is None:
        return []
    log_latencies = {trial.number: math.log(trial.cost.latency_ms) for trial in study.trials}
    telling, found = _fair_to_blocks(study), _confirmed_blocks(study)
    for kind, features, controls in _regressions(study.trials, study.baseline.architecture):
        latency_slopes = _fit(log_latencies, features, controls)
        used = {n: score for n, score in scores.items() if kind not in ("block", "site") or n in telling}
        for name, slope in _fit(used, features, controls).items():
            log_slope = latency_slopes.get(name)
            percent = log_slope and Slope(*(100 * math.expm1(value) for value in astuple(log_slope)))
            found.append(Effect(kind, name, sum(features[name][number] != 0 for number in used), slope, percent))
    return found


def _fair_to_blocks(study: Study) -> set[int]:
    """Return the trials that may count towards the effect of a block.

    A block with no time to learn would seem to do nothing. One below the parent's input size would get the credit for
    having trained at its own size throughout, which its stock form has not.
    """
    stock = [trial.architecture for trial in study.fitting if trial.architecture.is_stock]
    return {
        trial.number
        for trial in study.trials
        if not (form := trial.architecture).attention
        or (
            study.could_show_blocks(trial)
            and all(other.imgsz.pixels <= form.imgsz.pixels for other in stock if other.model == form.model)
        )
    }


def _confirmed_blocks(study: Study) -> list[Effect]:
    """Compare each finalist that only adds blocks with its own stock form, on the fresh seeds."""
    paired, rows, lengths = study.confirmation.paired, study.confirmation.rows, study.lengths
    if not (paired and lengths):
        return []
    stock, found = {row.architecture: row for row in rows.values() if row.architecture.is_stock}, []
    for row in rows.values():
        form, plain = row.architecture, stock.get(row.architecture.stock())
        if (
            plain
            and form.attention
            and form.has_stock_shape
            and not form.changes_activation
            and study.finals.epochs >= lengths.block_epochs(form.recipe)
        ):
            against, name = replace(paired, control=plain.number), "; ".join(changes(replace(form, recipe=Recipe())))
            gain = Slope(against.difference(row.number), *against.interval(row.number))
            found.append(Effect("confirmed", name, paired.seeds, gain, None))
    return found


def _regressions(trials: Sequence[Trial], baseline: Architecture) -> list[tuple[str, Features, Features]]:
    """Return each kind of effect with its features and its controls, since the sampler's choices are correlated."""
    archs = [trial.architecture for trial in trials]
    used = [[block.name for _, block in arch.attention] for arch in archs]
    blocks: Features = {kind.title: [names.count(name) for names in used] for name, kind in BLOCKS.items()}
    blocks["RepVGG"] = [bool(arch.repvgg) for arch in archs]
    # A site that only some levels have would take the credit for those levels.
    shared = set.intersection(*(set(sites_of(arch.shape.levels)) for arch in archs))
    attention = {site: [site in dict(arch.attention) for arch in archs] for site in ATTENTION_SITES if site in shared}
    repvgg = {site: [site in arch.repvgg for arch in archs] for site in REPVGG_SITES if site in shared}
    sites: Features = {**merge_sites(attention, "", "*"), **merge_sites(repvgg, "RepVGG ", "*")}
    # Models and recipes are only controls: their trials share one parent, whose luck an interval would miss.
    parents = _one_hot([f"{arch.model} {arch.recipe}" for arch in archs], f"{baseline.model} {baseline.recipe}")
    deployment = _one_hot(
        [ACTIVATIONS[arch.activation].title for arch in archs], ACTIVATIONS[baseline.activation].title
    )
    deployment |= _one_hot(
        [arch.precision or "default precision" for arch in archs], baseline.precision or "default precision"
    )
    if all(arch.has_stock_shape for arch in archs):
        stock = _one_hot([repr(arch.stock()) for arch in archs], repr(baseline.stock()))
        sizes = sorted((arch.imgsz for arch in archs if arch.imgsz != baseline.imgsz), key=lambda size: size.pixels)
        by_size: Features = {f"{size} px": [arch.imgsz == size for arch in archs] for size in dict.fromkeys(sizes)}
        return [
            ("block", blocks, stock | deployment),
            ("site", sites, stock | deployment),
            ("size", by_size, parents | blocks | deployment),
            ("deployment", deployment, parents | blocks | by_size),
        ]
    # Where shapes vary, there are too many sizes for one row each, so the size gets a slope.
    reference, *levels = (f"levels {str(arch.shape.levels).upper()}" for arch in (baseline, *archs))
    shapes = _one_hot(levels, reference) | {
        "per doubled pixels": [math.log2(arch.imgsz.pixels / baseline.imgsz.pixels) for arch in archs],
        "per halved width": [-math.log2(arch.shape.width) for arch in archs],
        "per halved head": [-math.log2(arch.shape.head_width) for arch in archs],
        "per halved depth": [-math.log2(arch.shape.depth) for arch in archs],
        "per halving by pruning": [
            math.log2((t.cost.unpruned_ms or t.cost.latency_ms) / t.cost.latency_ms) for t in trials
        ],
    }
    controls = shapes | parents | deployment
    return [
        ("shape", shapes, parents | blocks | deployment),
        ("deployment", deployment, parents | blocks | shapes),
        ("block", blocks, controls),
        ("site", sites, controls),
    ]


def _one_hot(labels: Sequence[str], reference: str) -> Features:
    return {name: [label == name for label in labels] for name in dict.fromkeys(labels) if name != reference}


def merge_sites[Value](by_site: Mapping[str, list[Value]], prefix: str, all_sites: str) -> dict[str, list[Value]]:
    """Return the sites' values by title. Sites with equal values share a title, which is `all_sites` if all do."""
    groups: dict[tuple[Value, ...], list[str]] = {}
    for site, values in by_site.items():
        groups.setdefault(tuple(values), []).append(site)
    return {prefix + (sites_in_words(sites, by_site) or all_sites): list(values) for values, sites in groups.items()}


def _fit(targets: Mapping[int, float], features: Features, controls: Features) -> dict[str, Slope]:
    """Return the slopes that the targets determine. The targets are keyed by trial number."""
    import numpy as np  # slow to import, and other commands do not need it

    columns = [*features.values(), *controls.values()]
    design = np.array([[*(column[number] for column in columns), 1] for number in targets], float)
    values, dof = np.array(list(targets.values())), len(targets) - int(np.linalg.matrix_rank(design))
    if dof < MIN_DOF:
        return {}
    inverse = np.linalg.pinv(design, 1e-10)
    slopes, determined = inverse @ values, np.isclose(np.diag(inverse @ design), 1)
    deviation = np.linalg.norm(values - design @ slopes) / math.sqrt(dof)
    half_widths = student_t(dof) * deviation * np.linalg.norm(inverse, axis=1)
    return {
        name: Slope(float(slope), float(slope - half_width), float(slope + half_width))
        for name, slope, half_width, is_determined in zip(features, slopes, half_widths, determined, strict=False)
        if is_determined
    }
