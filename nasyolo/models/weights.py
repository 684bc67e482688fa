"""Turns `--weights` into one checked file for each model, or into none at all."""

import http.client
import shutil
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from nasyolo.errors import InputError
from nasyolo.files import cache_folder, staged
from nasyolo.models import MODELS
from nasyolo.models.build import bare_network, fitting_tensors
from nasyolo.models.checkpoint import read_checkpoint

TIMEOUT_SECONDS = 5
# Every detector has more. Building them all to tell so would take seconds.
LEAST_TENSORS = 200


def resolve_weights(given: Sequence[str], models: Sequence[str]) -> dict[str, Path]:
    """The file that each model starts from. Empty when they start from scratch."""
    words = {word.lower() for word in given}
    if "none" in words:
        if len(words) > 1:
            raise InputError("--weights none cannot be mixed with other weights: every model must start alike.")
        return {}
    files: dict[str, Path] = {}
    for path in dict.fromkeys(Path(word).expanduser() for word in given if word.lower() != "coco"):
        model = model_of(path, models)
        if model in files:
            raise InputError(f"{files[model]} and {path} both hold weights of {model}. Give one.")
        files[model] = path.resolve()
    for model in models:
        if model not in files:
            if "coco" not in words:
                raise InputError(
                    f"No --weights file holds {model}, and every model must start alike. "
                    f"Add --weights FILE for it or --weights coco, or use --weights none."
                )
            files[model] = _official(model)
    return files


def _fits(model: str, tensors: Mapping[str, Tensor]) -> bool:
    network = bare_network(model, 80)
    if not {network.own_name(name) for name in tensors} <= network.state_dict().keys():
        return False
    missing = network.state_dict().keys() - fitting_tensors(network, tensors).keys()
    return all(name.startswith(network.class_layers) or name.endswith("num_batches_tracked") for name in missing)


def model_of(path: Path, models: Sequence[str]) -> str:
    tensors = read_checkpoint(path).tensors
    tried = dict.fromkeys([*models, *MODELS]) if len(tensors) >= LEAST_TENSORS else ()
    model = next((name for name in tried if _fits(name, tensors)), None)
    if model not in models:
        holds = f"weights of {model}" if model else "no stock, unfused detector that nasyolo knows"
        raise InputError(f"{path} holds {holds}, but {' or '.join(models)} is needed.")
    return str(model)


def _official(model: str) -> Path:
    url = MODELS[model].weights_url
    path = cache_folder("weights") / url.rpartition("/")[2]
    if path.exists():
        model_of(path, [model])
        return path
    try:
        with staged(path) as draft:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, draft.open("wb") as file:
                shutil.copyfileobj(response, file)
            model_of(draft, [model])
    except (OSError, http.client.HTTPException, InputError) as error:
        cause = "the download is damaged" if isinstance(error, InputError) else error
        raise InputError(
            f"Could not fetch the COCO weights of {model} from {url} ({cause}). "
            "Pass --weights FILE with a copy of them, or --weights none to train from scratch."
        ) from None
    return path
