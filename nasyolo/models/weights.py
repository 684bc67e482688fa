"""Turns `--weights` into one checked file for each model, or into none at all."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from nasyolo.families import MODELS
from nasyolo.models.build import bare_network, matching_tensors
from nasyolo.models.checkpoint import read_checkpoint, weights_file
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
    for path in dict.fromkeys(Path(word).expanduser() for word in given if word.lower() != "coco"):
        model = model_of(path, models)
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
    return list(dict.fromkeys(model_of(Path(word).expanduser(), [*likely, *MODELS]) for word in given))


def _is_state_of(model: str, tensors: Mapping[str, Tensor]) -> bool:
    network = bare_network(model, 80)
    if not {network.local_name(name) for name in tensors} <= network.state_dict().keys():
        return False
    missing = network.state_dict().keys() - matching_tensors(network, tensors).keys()
    class_layers = network.class_predictor.partition("{}")[0]  # their shapes depend on the number of classes
    return all(name.startswith(class_layers) or name.endswith("num_batches_tracked") for name in missing)


def model_of(path: Path, models: Sequence[str]) -> str:
    """Return the model whose weights the file holds. It must be one of `models`."""
    tensors, own = (checkpoint := read_checkpoint(path)).tensors, checkpoint.own
    if checkpoint.is_folded:
        raise InputError(f"{path} is an export, which cannot train. Give the model folder that it was made from.")
    tried = dict.fromkeys([*models, *MODELS]) if len(tensors) >= MIN_TENSORS else ()
    model = own.model if own else next((name for name in tried if _is_state_of(name, tensors)), None)
    if model not in models:
        holds = f"weights of {model}" if model else "no stock, unfused detector that nasyolo knows"
        needed = "" if set(MODELS) <= set(models) else f", but {' or '.join(models)} is needed"
        raise InputError(f"{path} holds {holds}{needed}.")
    return str(model)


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
