"""Times trained models in turns, on one runtime, whatever files they come from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from nasyolo.data.letterbox import Letterbox
from nasyolo.inference import CONFIDENCE, openvino
from nasyolo.inference.model import ExportedModel
from nasyolo.inference.torch_model import TorchModel
from nasyolo.latency import TimingOptions
from nasyolo.latency.deployment import per_image
from nasyolo.latency.meters import meter_for
from nasyolo.latency.remote import CommandMeter
from nasyolo.latency.runtimes.base import GraphRuntime, Runtime
from nasyolo.latency.runtimes.cpu import OpenVino
from nasyolo.latency.timing import ROUNDS, Call, interleave, summarise
from nasyolo.space import Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU, choose_device
from nasyolo.utils.observer import Observer

type Loaded = ExportedModel | TorchModel


class SideBySide:
    def __init__(self, models: Sequence[Loaded], options: TimingOptions, observer: Observer) -> None:
        """Choose the runtime. An exported file runs as it is, so it must suit that."""
        if options.precision == "int8":
            raise InputError("--precision int8 would time a file that is not scored. Export it, and compare that.")
        files = [model for model in models if isinstance(model, ExportedModel)]
        has_openvino = any(model.runtime == OpenVino.name for model in files)
        if has_openvino and not (options.runtime or options.command):
            options = replace(options, runtime=OpenVino.name)
        self.models, self.meter = models, meter_for(options, CPU if files else choose_device(None), 1, observer, None)
        if files and not isinstance(self.meter.runtime, OpenVino if has_openvino else GraphRuntime):
            raise InputError(f"{self.meter.target.runtime} cannot time an exported model. Drop that option.")

    def time(self, sizes: Sequence[Size], pixels: np.ndarray) -> tuple[list[float], str]:
        """Return each model's milliseconds for an image of its size, and what they were timed on.

        If the models are postprocessed differently, that is timed too, on what they find in these pixels.
        """
        meter, models = self.meter, self.models
        pairs = [
            (model, torch.from_numpy(Letterbox(pixels, size).input[None]))
            for model, size in zip(models, sizes, strict=True)
        ]
        batches = [model.batch_size if isinstance(model, ExportedModel) else 1 for model in models]
        if isinstance(meter, CommandMeter):
            graphs = (_graph(meter.runtime, model, image) for model, image in pairs)
            times, timed_on = [meter.command.time(graph, meter.observer) for graph in graphs], meter.target.device
        else:
            calls = [_load(meter.runtime, model, image) for model, image in pairs]
            if is_mixed := len({model.postprocess for model in models}) > 1:
                calls = [
                    _with_postprocess(call, *pair, batch)
                    for call, pair, batch in zip(calls, pairs, batches, strict=True)
                ]
            times = [summarise(rounds)[0] for rounds in interleave(calls, 3 * ROUNDS, meter.runtime.clock)]
            timed_on = str(meter.target).replace(f", {meter.target.precision}", "") + ", with postprocessing" * is_mixed
        return [ms / batch for ms, batch in zip(times, batches, strict=True)], timed_on + per_image(max(batches))


def _load(runtime: Any, model: Loaded, image: torch.Tensor) -> Call:
    if isinstance(model, TorchModel):
        return runtime.load(model.deployed, image)
    return runtime.load_graph(_graph(runtime, model, image), torch.from_numpy(model.feed(image.numpy())))


def _with_postprocess(network: Call, model: Loaded, image: torch.Tensor, batch: int) -> Call:
    [output], postprocess = model.run(image.numpy()), model.postprocess
    return lambda: (network(), [postprocess(output, CONFIDENCE, None) for _ in range(batch)])


def _graph(runtime: Runtime, model: Loaded, image: torch.Tensor) -> Any:
    """Return the model as ONNX, or the path of its OpenVINO graph."""
    if isinstance(model, TorchModel):
        return runtime.graph(model.deployed, image)
    assert model.file
    return model.file / openvino.GRAPH if model.file.is_dir() else model.file.read_bytes()
