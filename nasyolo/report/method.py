"""How a study's figures were measured, for a reader who was not there."""

from nasyolo import __version__
from nasyolo.inference.metrics import title
from nasyolo.latency import TIE
from nasyolo.study import Study
from nasyolo.study.confirmation import MARGIN


def method(study: Study) -> dict[str, str]:
    settings, finals = study.settings, study.finals
    split = "a fifth of the training images, held out" if settings.held_out else "the validation split"
    boxes = ", ".join(f"{name} {count:,}" for name, count in settings.val_boxes.items())
    how = (
        "The user's own command timed each network's ONNX file."
        if settings.target.runtime == "command"
        else "Each network ran in turns with a reference model, so that the machine's drift cancels."
    )
    lines = {
        "Score": f"COCO's {title(settings.metric)}, in points from 0 to 100, on {split}. Its boxes: {boxes or '?'}.",
        "Latency": f"The median time of the folded network at batch 1, without preprocessing or NMS, on "
        f"{settings.target}. {how} Differences under {TIE:.0%} are ties.",
        "Training": f"On {settings.trained_on}, from {'pretrained weights' if settings.weights else 'scratch'}.",
    }
    if not study.is_ablation:
        lines["Search"] = (
            "Candidates within the budget had a short training on one seed, most of them from a shared stock parent. "
            "The promising ones and the stock models trained on; the others are listed as stopped."
        )
    if finals.seeds:
        lines["Confirmation"] = (
            f"The finalists and stock then trained anew for {finals.epochs} epochs, on {len(finals.seeds)} seeds that "
            "had no part in choosing them. One is better if the interval of its difference from stock lies above 0, "
            f"and no worse if it lies above -{MARGIN:g}."
        )
    return lines | {"Report": f"nasyolo {__version__}"}
