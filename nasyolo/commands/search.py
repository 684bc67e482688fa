"""`nasyolo search` and `api.search`."""

import time

from nasyolo.models.weights import models_held
from nasyolo.search import SearchOptions
from nasyolo.search.baselines import time_baselines
from nasyolo.search.budget import largest_stock
from nasyolo.search.driver import SearchDriver
from nasyolo.search.plan import SearchPlan
from nasyolo.search.runner import Runner
from nasyolo.search.scheduler import Scheduler
from nasyolo.search.setup import budget_of, find_study, measure_speed, open_executor, read_inputs
from nasyolo.search.summary import describe_search, describe_study
from nasyolo.search.time_model import SearchTimes
from nasyolo.space import Space, read_space
from nasyolo.space.describe import headline
from nasyolo.study import Study
from nasyolo.utils.observer import Observer


def search(options: SearchOptions, observer: Observer, *, dry_run: bool = False) -> Study:
    space = _limit_to_weights(read_space(options.space), options, observer)
    with open_executor(options.ray, options.training.device, observer) as executor:
        inputs, space = read_inputs(options, space, executor, observer)
        budget = budget_of(options, space, inputs)
        study, meter = find_study(
            options, space, inputs, executor, lambda meter: time_baselines(space, meter, budget), observer
        )
        plan = SearchPlan.of(options, space, study, inputs)
        trainings = max(plan.trials + len(plan.stock), 2 * plan.seeds)
        demand, time_model = measure_speed(study, space, inputs, executor, trainings, options.workers)
        runner = Runner(inputs, space, time_model, options.deadline, observer)
        times, time_left = SearchTimes.of(plan, time_model, study.reference_cost), runner.deadline - time.monotonic()
        confirmation = times.reserve_confirmation(study, time_left)
        base = next((yours.name for yours in inputs.own_models.values()), headline(largest_stock(space)))
        rows = describe_search(options, study, times, confirmation, time_left, base)
        observer.plan(rows | describe_study(study, inputs, time_model.capacity))
        if dry_run:
            return study
        with runner.running(study, options.space, executor, demand):
            SearchDriver(Scheduler(plan, times, confirmation), runner, meter, options.sampler).run()
        return runner.study


def _limit_to_weights(space: Space, options: SearchOptions, observer: Observer) -> Space:
    """All models must start alike, so the user's files decide which of them are searched."""
    if len(space.models) == 1 or not (models := models_held(options.training.weights, space.models)):
        return space
    if (limited := space.limited_to(models)).models != space.models:
        observer.notice(f"Only {' and '.join(limited.models)} is searched, since --weights holds no other model.")
    return limited
