"""What the classes of a pickled model's modules say about it. Its tensors alone could hide a changed layer."""

import re
from collections.abc import Mapping
from pathlib import Path

from nasyolo.families.activations import ACTIVATIONS, SILU
from nasyolo.models.unpickle import SAVE_AGAIN, Placeholder, entry
from nasyolo.utils.errors import InputError

ACTIVATION_MODULE = "torch.nn.modules.activation."
KNOWN = "YOLOv8, YOLO11, YOLO26 and YOLOX"
# Ultralytics' heads and blocks that give a model away, by the start of their names.
OTHER_TASKS = {"Segment": "segmentation", "Pose": "pose", "OBB": "rotated-box", "Classify": "classification"}
OTHER_DETECTORS = {
    "RTDETRDecoder": "RT-DETR",
    "WorldDetect": "YOLO-World",
    "YOLOE": "YOLOE",
    "v10Detect": "YOLOv10",
    "A2C2f": "YOLO12",
    "RepNCSPELAN4": "YOLOv9",
}
STOCK_MODULE = re.compile(
    r"(torch\.nn|yolox\.models)\..*|ultralytics\.nn\.(tasks\.DetectionModel|modules\.(\w+\.)?(?:"
    r"Conv|DWConv|Concat|Bottleneck|C2f|C3k2?|SPPF|C2PSA|PSABlock|Attention|Detect|DFL))"
)
WRAPPERS = ("torch.nn.parallel.", "torch._dynamo.", "torch.optim.")


def require_stock(modules: Mapping[str, Placeholder], path: Path) -> None:
    """Raise, saying what the file holds, unless all its modules are those of a stock detector."""
    kinds = dict.fromkeys(module.kind for module in modules.values())
    titles = [kind.rpartition(".")[2] for kind in kinds if kind.startswith("ultralytics.")]
    for start, name in OTHER_DETECTORS.items():
        if any(title.startswith(start) for title in titles):
            raise InputError(f"{path} holds {name}. nasyolo takes {KNOWN}: start from --weights coco.")
    for start, task in OTHER_TASKS.items():
        if any(title.startswith(start) for title in titles):
            raise InputError(f"{path} is a {task} model, and nasyolo takes detectors. Give one, or use --weights coco.")
    if "models.yolo.Detect" in kinds or "models.yolo.IDetect" in kinds:
        raise InputError(
            f"{path} holds YOLOv5 or a model built on it. nasyolo takes {KNOWN}: start from --weights coco."
        )
    if (top := modules.get("")) and (
        top.kind.startswith(WRAPPERS)
        or any(name and module.kind.endswith((".DetectionModel", ".YOLOX")) for name, module in modules.items())
    ):
        raise InputError(f"{path} holds a model inside the wrapper class {top.kind}. {SAVE_AGAIN}")
    for name, module in modules.items():
        if not STOCK_MODULE.fullmatch(module.kind):
            raise InputError(
                f"{path} has the custom module {module.kind}{f' at {name}' * bool(name)}, and nasyolo runs no "
                f"code from a file. Give stock weights of {KNOWN}. A space can add blocks to them."
            )


def activation_of(modules: Mapping[str, Placeholder]) -> tuple[str, str | None]:
    """Return the model's activation. If it has one that we lack, or several, return SiLU and those in words."""
    found = {_activation(module) for module in modules.values() if module.kind.startswith(ACTIVATION_MODULE)}
    if len(found) <= 1 and found <= ACTIVATIONS.keys():
        return min(found, default=SILU), None
    return SILU, " and ".join(sorted(ACTIVATIONS[name].title if name in ACTIVATIONS else name for name in found))


def _activation(module: Placeholder) -> str:
    title = module.kind.removeprefix(ACTIVATION_MODULE)
    key = next((key for key, kind in ACTIVATIONS.items() if kind.title == title), None)
    is_same = key and all(entry(module, option) == value for option, value in ACTIVATIONS[key].options)
    return key if key and is_same else title + " with other settings" * bool(key)
