"""Turns `--weights` into one checked file for each model, or into none at all."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from nasyolo.families import MODELS
from nasyolo.models.build import bare_network, fitting_tensors
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import cache_folder, staged

# To connect, and for each part of the file.
TIMEOUT_SECONDS, RETRIES = (5, 30), 2
# SHA-256, from third parties' records. The makers publish none.
DIGESTS = {
    MODELS["yolo11n"].weights_url: "0ebbc80d4a7680d14987a577cd21342b65ecfd94632bd9a8da63ae6417644ee1",
    MODELS["yolox-nano"].weights_url: "cd28f55fbbc1829f99d9ac9b38a16d259a22889739c8728ea877610201feff7b",
}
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


def models_held(given: Sequence[str], likely: Sequence[str] = ()) -> list[str]:
    """The models of the files, where `--weights` names nothing but files."""
    if {word.lower() for word in given} & {"coco", "none"}:
        return []
    return list(dict.fromkeys(model_of(Path(word).expanduser(), [*likely, *MODELS]) for word in given))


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
        needed = "" if set(MODELS) <= set(models) else f", but {' or '.join(models)} is needed"
        raise InputError(f"{path} holds {holds}{needed}.")
    return str(model)


def _official(model: str) -> Path:
    url = MODELS[model].weights_url
    path = cache_folder("weights") / url.rpartition("/")[2]
    if path.exists():
        model_of(path, [model])
        return path
    try:
        with staged(path) as draft:
            _download(url, draft)
            model_of(draft, [model])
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
