"""Chooses the meter that the timing options ask for."""

from contextlib import suppress
from pkgutil import resolve_name

import torch

from nasyolo.latency import Target, TimingOptions
from nasyolo.latency.meter import Meter, Widths
from nasyolo.latency.remote import ELSEWHERE, AbsentMeter, CommandMeter
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.latency.runtimes.base import Runtime, runtime_for
from nasyolo.utils.errors import InputError, require_among
from nasyolo.utils.hardware import CPU, choose_device
from nasyolo.utils.observer import Observer


def meter_for(options: TimingOptions, usual: torch.device, classes: int, observer: Observer, widths: Widths) -> Meter:
    """Return the meter for these options. It times on `usual`, unless the options name or need another device."""
    if not options.command:
        return Meter(_choose_runtime(options, usual), classes, observer, widths)
    if (options.device or ELSEWHERE).lower() != ELSEWHERE or options.runtime or options.threads > 1:
        raise InputError("--latency-command sets the device, runtime and threads itself. Drop those options.")
    return CommandMeter(options, classes, observer, widths)


def meter_like(
    target: Target, chip: str | None, usual: torch.device, classes: int, observer: Observer, widths: Widths
) -> Meter:
    """Return a meter for a study's target. If this machine lacks it, the meter only repeats the known costs."""
    with suppress(InputError):
        same = TimingOptions(runtime=target.runtime, threads=target.threads or 1, precision=target.precision)
        meter = meter_for(same, CPU if target.threads else usual, classes, observer, widths)
        if meter.target == target and chip in (None, meter.chip):
            return meter
    observer.notice(f"The study was timed on {target}. That is not available, so its latencies stand as they are.")
    return AbsentMeter(target, chip, classes, observer)


def _choose_runtime(options: TimingOptions, usual: torch.device) -> Runtime:
    require_among("--runtime", options.runtime, RUNTIMES)
    if usual.type == "mps" and not options.runtime:
        usual = CPU  # the ONNX file is what runs on a Mac
    kinds = resolve_name(RUNTIMES[options.runtime]).precisions if options.runtime else (usual.type,)
    named = options.device or (None if usual.type in kinds else next(iter(kinds)))
    option = "--latency-device" if options.device else f"--runtime {options.runtime} needs"
    device = choose_device(named, option) if named else usual
    return runtime_for(device, options.threads, options.runtime, options.precision)
