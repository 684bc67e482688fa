"""Plots the score against the latency as SVG."""

from collections.abc import Iterator, Sequence

from nasyolo.report.html.markup import Markup, tag
from nasyolo.report.plot import MARKS, role, ticks
from nasyolo.study import Study, Trial
from nasyolo.study.records import UserModel
from nasyolo.utils.grouping import grouped

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 960, 440, 56, 24, 24, 46


class Chart:
    def __init__(self, study: Study) -> None:
        self.study, self.budget = study, study.budget_ms
        self.models: list[Trial | UserModel] = [*study.scored, *study.user_models]
        self.intervals = {number: study.confirmation.estimate(number).interval for number in study.confirmation.rows}
        self.xs = ticks([self.budget, *(trial.cost.latency_ms for trial in self.models)], 8)
        scores = [end for trial in study.scored for end in self.intervals.get(trial.number) or [study.score(trial)]]
        self.ys = ticks([*scores, *map(study.score, study.user_models)], 6)

    def x(self, ms: float) -> float:
        return LEFT + (ms - self.xs[0]) / (self.xs[-1] - self.xs[0]) * (WIDTH - LEFT - RIGHT)

    def y(self, score: float) -> float:
        return TOP + (self.ys[-1] - score) / (self.ys[-1] - self.ys[0]) * (HEIGHT - TOP - BOTTOM)

    def frame(self) -> Iterator[Markup]:
        foot = HEIGHT - BOTTOM
        for tick in self.ys:
            yield tag("line", x1=LEFT, x2=WIDTH - RIGHT, y1=self.y(tick), y2=self.y(tick), class_="grid")
            yield tag("text", f"{tick:g}", x=LEFT - 8, y=self.y(tick) + 4, text_anchor="end")
        for tick in self.xs:
            yield tag("text", f"{tick:g}", x=self.x(tick), y=foot + 18, text_anchor="middle")
        yield tag("text", "latency, ms", x=WIDTH / 2, y=HEIGHT - 6, text_anchor="middle")
        yield tag("text", self.study.metric_title, x=4, y=12)
        yield tag("line", x1=self.x(self.budget), x2=self.x(self.budget), y1=TOP, y2=foot, class_="budget")
        yield tag("text", "budget", x=self.x(self.budget), y=TOP - 8, text_anchor="middle")

    def curves(self) -> Iterator[Markup]:
        """Yield the front and the stock curves. Confirmed stock trained longer, so it has a separate curve."""
        study = self.study
        yield self._line([(trial, study.score(trial)) for trial in study.front], "front")
        for stock in grouped(
            ((t.architecture.model, t.architecture.precision), t) for t in study.compared if t.is_stock
        ).values():
            yield self._line([(trial, study.score_of(trial)) for trial in stock], "stock")
            yield self._line([(t, study.score(t)) for t in stock if study.is_confirmed(t)], "stock confirmed")

    def _line(self, points: Sequence[tuple[Trial, float]], kind: str) -> Markup:
        positions = sorted((self.x(trial.cost.latency_ms), self.y(score)) for trial, score in points)
        return tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in positions), class_=f"curve {kind}")

    def point(self, trial: Trial) -> Markup:
        study, kind, span = self.study, role(self.study, trial), self.intervals.get(trial.number)
        x, score, runs = self.x(trial.cost.latency_ms), study.score(trial), study.row(trial).trials
        verdict = (study.verdict(trial) or "").replace("_", " ")
        lines = [
            f"Trial {trial.number}: {trial.description}",
            f"{score:.1f} {study.metric_title}" + (f" ({span[0]:.1f} to {span[1]:.1f})" if span else ""),
            f"{len(runs)} seed{'s' * (len(runs) > 1)} of {runs[0].epochs:g} epochs" + f"; {verdict}" * bool(verdict),
            f"{trial.cost.latency_ms:.2f} ms",
        ]
        return tag(
            "g",
            tag("line", x1=x, x2=x, y1=self.y(span[0]), y2=self.y(span[1])) if span else "",
            tag("circle", cx=x, cy=self.y(score), r=8 if kind == "best" else 3.5 if kind == "candidate" else 5.5),
            class_=f"point {kind}" + " stopped" * (trial.state == "stopped" and not span),
            tabindex=0,
            data_tip="\n".join(lines),
        )

    def user_point(self, model: UserModel) -> Markup:
        study, ms = self.study, model.cost.latency_ms
        x, y = self.x(ms), self.y(score := study.score(model))
        triangle = tag("polygon", points=f"{x:.1f},{y - 9:.1f} {x - 8:.1f},{y + 6:.1f} {x + 8:.1f},{y + 6:.1f}")
        tip = f"Your model: {model.description}\n{score:.1f} {study.metric_title}\n{ms:.2f} ms"
        return tag("g", triangle, class_=f"point {role(study, model)}", tabindex=0, data_tip=tip)


def front(study: Study) -> Markup:
    chart, order = Chart(study), list(MARKS)
    points = map(chart.point, sorted(study.scored, key=lambda trial: order.index(role(study, trial))))
    yours = map(chart.user_point, study.user_models)
    picture = tag("svg", *chart.frame(), *chart.curves(), *points, *yours, viewBox=f"0 0 {WIDTH} {HEIGHT}", id="front")
    roles = {role(study, model) for model in chart.models}
    legend = (tag("span", name, class_=f"key {name}") for name in reversed(order) if name in roles)
    caption = (
        "Bars are 95% intervals over fresh seeds. Confirmed models may have trained longer than the others. Faint "
        "points were stopped early. The dashed stock curve is from the search, and the solid one is confirmed."
    )
    return tag("figure", picture, tag("figcaption", tag("div", *legend), caption))
