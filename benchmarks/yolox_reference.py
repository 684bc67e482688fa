"""The reference YOLOX (`pixeltable-yolox`) behind nasyolo's detector interface. The tests use it as their oracle."""

import torch
from yolox.models import YoloPafpn, YoloxHead, YoloxModule

from nasyolo.families import layout_of
from nasyolo.families.detector import Detector

DEPTH_AND_WIDTH = {
    "yolox-nano": (0.33, 0.25),
    "yolox-tiny": (0.33, 0.375),
    "yolox-s": (0.33, 0.5),
    "yolox-m": (0.67, 0.75),
    "yolox-l": (1.0, 1.0),
    "yolox-x": (1.33, 1.25),
}


def reference_network(model, classes):
    (depth, width), depthwise = DEPTH_AND_WIDTH[model], model == "yolox-nano"
    network = YoloxModule(YoloPafpn(depth, width, depthwise=depthwise), YoloxHead(classes, width, depthwise=depthwise))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eps, module.momentum = 1e-3, 0.03
    network.head.initialize_biases(0.01)
    return network


def reference_labels(targets):
    """Return rows of label, centre and size, with each image's objects before its padding."""
    low, high = targets.boxes.chunk(2, 2)
    rows = torch.cat((targets.labels[..., None], (low + high) / 2, high - low), 2) * targets.counted[..., None]
    order = targets.counted.long().argsort(dim=1, descending=True, stable=True)
    return rows.gather(1, order[..., None].expand_as(rows))


class Reference(Detector):
    def __init__(self, model, classes):
        super().__init__(layout_of(model), classes)
        self.network = reference_network(model, classes)

    def backbone(self, images):
        return dict(zip(self.levels.detecting, self.network.backbone(255 * images.flip(1)), strict=True))

    features = backbone  # the reference's backbone includes its neck

    def head(self, features):
        # The reference's head cannot be separated from its loss, so this returns the neck's outputs.
        return list(features.values())

    def decode(self, maps):
        rows = self.network.head(maps).transpose(1, 2)
        return torch.cat((rows[:, :4], rows[:, 4:5] * rows[:, 5:]), 1)

    def distances_and_logits(self, level, feature):
        raise NotImplementedError("the reference is never exported")

    def loss(self, maps, targets):
        self.network.head.use_l1 = not self.mixing
        with torch.autocast("cpu", maps[0].dtype, enabled=maps[0].dtype != torch.float32):
            return self.network.head(maps, reference_labels(targets))[0]

    def imitation_loss(self, maps, teacher_maps):
        raise NotImplementedError("the reference has no such loss")

    def set_priors(self, height, width):
        """The reference has already set its biases."""
