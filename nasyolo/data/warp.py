"""Warps and recolours canvases [B, H, W, 3] of bytes into a batch of channels-last RGB from 0 to 1.

A view [2, 3] maps a point of the output to its place on the canvas. A colour matrix [3, 3] multiplies each pixel.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from nasyolo.data.letterbox import PADDING
from nasyolo.space import Size
from nasyolo.utils.hardware import to_device


def on_host(canvases: np.ndarray, views: np.ndarray, colours: np.ndarray, size: Size) -> Tensor:
    """Use OpenCV on the bytes, which on a CPU is several times faster than torch on floats."""
    images = np.empty((len(canvases), *size, 3), np.uint8)
    # OpenCV counts from the middle of the first pixel.
    views = np.concatenate((views[..., :2], views @ [[0.5], [0.5], [1]] - 0.5), 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for image, canvas, view, colour in zip(images, canvases, views, colours, strict=True):
        cv2.transform(cv2.warpAffine(canvas, view, size[::-1], flags=flags, borderValue=(PADDING,) * 3), colour, image)
    return torch.from_numpy(images).float().div_(255).permute(0, 3, 1, 2)


def on_device(canvases: Tensor, views: np.ndarray, colours: np.ndarray, size: Size) -> Tensor:
    # torch counts from -1 to 1 across each image.
    half, canvas_half = np.array(size[::-1]) / 2, np.array(canvases.shape[2:0:-1])[:, None] / 2
    theta = np.concatenate((views[..., :2] * half, views @ np.append(half, 1)[:, None] - canvas_half), 2) / canvas_half
    grid = affine_grid(to_device(theta, canvases.device), [len(canvases), 3, *size], align_corners=False)
    # grid_sample fills with zeros, so the padding grey is moved to zero and back.
    source = canvases.permute(0, 3, 1, 2).float().sub_(PADDING)
    warped = grid_sample(source, grid, align_corners=False).add_(PADDING)
    pixels = warped.flatten(2).transpose(1, 2) @ to_device(colours / 255, canvases.device).transpose(1, 2)
    return pixels.clamp_(0, 1).view(len(canvases), *size, 3).permute(0, 3, 1, 2)
