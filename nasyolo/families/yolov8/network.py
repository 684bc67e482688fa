"""YOLOv8: YOLO11's network with other groups, and dense convs in the class branches."""

from torch import nn

from nasyolo.families.layers import Conv
from nasyolo.families.yolo11.network import Yolo11, official_names


class YoloV8(Yolo11):
    official_prefixes = official_names(Yolo11.head_names, has_psa=False)

    def class_conv(self, inputs: str, outputs: str) -> nn.Module:
        return Conv(self.layout, inputs, outputs, 3)
