"""Turns `--weights` into one checked file for each model, or into none at all."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from nasyolo.families import MODELS
from nasyolo.models.build import bare_network, matching_tensors, renamed_for
from nasyolo.models.checkpoint import read_checkpoint, weights_file
from nasyolo.models.modules import KNOWN
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import atomic_write, cache_folder

# The timeouts are for connecting and for each chunk of the file.
TIMEOUT_SECONDS, RETRIES = (5, 30), 2
# These SHA-256 digests come from third parties' records, because the makers publish none.
DIGESTS = {
    MODELS["yolo11n"].weights_url: "0ebbc80d4a7680d14987a577cd21342b65ecfd94632bd9a8da63ae6417644ee1",
    MODELS["yolox-nano"].weights_url: "cd28f55fbbc1829f99d9ac9b38a16d259a22889739c8728ea877610201feff7b",
}
# Every detector has more tensors. This refuses a smaller file without spending seconds on building them all.
MIN_TENSORS = 200


def resolve_weights(given: Sequence[str], models: Sequence[str]) -> dict[str, Path]:
    """Return the file that each model starts from, or an empty dict if they start from scratch."""
    words = {word.lower() for word in given}
    if "none" in words:
        if len(words) > 1:
            raise InputError("--weights none cannot be mixed with other weights: every model must start alike.")
        return {}
    files: dict[str, Path] = {}
    for path in named_files(given):
        for model in models_in(path, models):
            if model in files:
                raise InputError(f"{files[model]} and {path} both hold weights of {model}. Give one.")
            files[model] = weights_file(path).resolve()
    missing = [model for model in models if model not in files]
    if missing and "coco" not in words:
        raise InputError(
            f"No --weights file holds {missing[0]}, and every model must start alike. "
            "Add --weights FILE for it or --weights coco, or use --weights none."
        )
    return files | {model: _official_weights(model) for model in missing}


def models_held(given: Sequence[str], likely: Sequence[str] = ()) -> list[str]:
    """Return the models whose weights these files hold, or an empty list if `--weights` names coco or none."""
    if {word.lower() for word in given} & {"coco", "none"}:
        return []
    held = []
    for path in named_files(given):
        found = models_in(path, [*likely, *MODELS])
        held += [model for model in found if model in likely] or found[:1]
    return list(dict.fromkeys(held))


def named_files(given: Sequence[str]) -> list[Path]:
    return list(dict.fromkeys(Path(word).expanduser() for word in given if word.lower() not in ("coco", "none")))


def _is_state_of(model: str, tensors: Mapping[str, Tensor]) -> bool:
    with torch.device("meta"):
        network = bare_network(model, 80)
    if not {network.local_name(name) for name in tensors} <= (state := network.state_dict()).keys():
        return False
    present, matching = renamed_for(network, tensors), matching_tensors(network, tensors)
    # The shapes of these depend on the number of classes.
    class_layers = tuple(name.partition("{}")[0] for name in network.class_predictors)
    return all(
        name in (present if name.startswith(class_layers) else matching) or name.endswith("num_batches_tracked")
        for name in state
    )


def model_of(path: Path, models: Sequence[str]) -> str:
    return models_in(path, models)[0]


def models_in(path: Path, models: Sequence[str]) -> list[str]:
    """Return those of `models` whose weights the file holds, or raise. With two heads, the one it runs comes first."""
    tensors, own = (checkpoint := read_checkpoint(path)).tensors, checkpoint.own
    if checkpoint.is_folded:
        raise InputError(f"{path} is an export, which cannot train. Give the model folder that it was made from.")
    held = [own.model] if own else []
    for name in dict.fromkeys([*models, *MODELS]) if len(tensors) >= MIN_TENSORS and not own else ():
        if (not held or MODELS[name].weights_url == MODELS[held[0]].weights_url) and _is_state_of(name, tensors):
            held.append(name)
    held.sort(key=lambda name: MODELS[name].uses_nms != checkpoint.uses_nms)
    if not held:
        raise InputError(
            f"{path} holds no stock detector of {KNOWN}: its layers or their widths are others. "
            "Give stock weights, or use --weights coco."
        )
    if not set(held) & set(models):
        raise InputError(f"{path} holds weights of {held[0]}, but {' or '.join(models)} is needed.")
    return [name for name in held if name in models]


def _official_weights(model: str) -> Path:
    url = MODELS[model].weights_url
    path = cache_folder("weights") / url.rpartition("/")[2]
    if path.exists():
        model_of(path, [model])
        return path
    try:
        with atomic_write(path) as temporary:
            _download(url, temporary)
            model_of(temporary, [model])
    except (OSError, ValueError, InputError) as error:
        causes = {InputError: "the download is damaged", ValueError: "its checksum is not the recorded one"}
        raise InputError(
            f"Could not fetch the COCO weights of {model} from {url} ({causes.get(type(error), error)}). "
            "Pass --weights FILE with a copy of them, or --weights none to train from scratch."
        ) from None
    return path


def _download(url: str, file: Path) -> None:
    import pooch

    pooch.get_logger().disabled = True
    registry, urls = {file.name: DIGESTS.get(url)}, {file.name: url}
    source = pooch.Pooch(file.parent, "", registry, urls, retry_if_failed=RETRIES)
    source.fetch(file.name, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
