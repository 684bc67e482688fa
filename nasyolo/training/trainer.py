"""Takes optimisation steps, and keeps the learning rate and the weight average up to date."""

import copy
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.distributed import get_world_size

from nasyolo.families.detector import Detector, Targets
from nasyolo.families.layers import set_activation
from nasyolo.training.blend import Blend
from nasyolo.training.distil import Teacher
from nasyolo.training.graphed import MIN_BOXES, Gradients, Graphed
from nasyolo.training.schedule import Schedule
from nasyolo.utils.errors import RunError
from nasyolo.utils.hardware import memory_format, move_model, training_dtype

MAX_GRADIENT_NORM = 10.0
# The fused kernels use one thread, so with more than these, torch's own are faster.
MAX_FUSED_THREADS = 2
# The first loss scale in fp16. The first step halves it until the gradients are finite.
FIRST_SCALE = 2.0**16


class Losses(nn.Module):
    """Wraps a step's forward pass in one module, as DistributedDataParallel needs."""

    def __init__(self, network: Detector, teacher: Teacher | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.teacher, self.dtype = network, teacher, dtype

    def forward(self, images: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        """Return the loss to minimise, and the detection loss alone."""
        # A CUDA graph must cast the weights again in each replay, so autocast must not cache them.
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False):
            features = self.network.features(images)
            maps, lesson = self.network.head(features), self.teacher and self.teacher(images)
        loss = self.network.loss(maps, targets)
        whole = self.teacher.add_loss(loss, features, maps, lesson) if self.teacher else loss
        return whole, loss.detach()


class Trainer:
    def __init__(
        self,
        network: Detector,
        schedule: Schedule,
        device: torch.device,
        *,
        pretrained: bool,
        teacher: Teacher | None = None,
        blend: Blend | None = None,
        share: float = 1,
    ) -> None:
        """`share` is this process's part of each batch. If it is under 1, a process group trains on the rest."""
        self.schedule, self.device, self.taken = schedule, device, schedule.first
        self.teacher, self._share, self._phase = teacher, share, (0.0, False, 1)
        self.dtype, self._blend = training_dtype(device), blend
        self.scaler = torch.amp.GradScaler(device.type, FIRST_SCALE, enabled=self.dtype == torch.float16)
        self.rate, self._decay = schedule.recipe.rates(pretrained)
        self._attach(network)

    def _attach(self, network: Detector) -> None:
        schedule, device, teacher, share = self.schedule, self.device, self.teacher, self._share
        recipe, steps = schedule.recipe, schedule.last - schedule.first
        self.network = move_model(network, device).train()
        self._is_blending = False
        if (blend := self._blend) and self.taken < blend.steps:
            self._is_blending = True
            set_activation(network, lambda: blend)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1], "weight_decay": self._decay},
            {"params": [p for p in self.parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = (
            torch.optim.AdamW(groups, self.rate, betas=(recipe.momentum, 0.99), fused=True)
            if recipe.optimizer == "adamw"
            else torch.optim.SGD(groups, self.rate, recipe.momentum, nesterov=True, foreach=True)
        )
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                # The stock 0.03 would leave a short run with statistics from its first steps.
                module.momentum = min(0.3, max(0.03, 20 / steps))
        self._live = [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
        self._average = [tensor.clone() for tensor in self._live] if schedule.average_span else self._live
        self._losses: nn.Module = Losses(network, teacher, self.dtype)
        # `_weight` is this part's weight in the batch's loss. The group averages gradients, and `_ranks` undoes that.
        self._weight, self._ranks = 1 if network.sums_loss else share, get_world_size() if share < 1 else 1
        self._gradients: Gradients = self._backward
        if share < 1:
            # This warning is harmless: the gradient of a 1×1 conv has two equivalent memory layouts.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            # A block may leave parameters unused for a while, as Triplet does in its warm-up.
            self._losses = nn.parallel.DistributedDataParallel(self._losses, find_unused_parameters=True)
        elif device.type == "cuda" and (not teacher or teacher.is_capturable):
            self._gradients = Graphed(self._backward, lambda: network.phase, device)
        self.unfuse = lambda: None
        if device.type == "cpu" and torch.get_num_threads() <= MAX_FUSED_THREADS:
            from nasyolo.training.fusion import fuse  # Numba takes half a second to load

            self.unfuse = fuse(network)

    def step(self, images: Tensor, targets: Targets) -> Tensor:
        """Train on one batch, and return the loss per image, still on the device."""
        if self._blend and self._is_blending:
            self._blend.advance(self.taken)
            if self.taken >= self._blend.steps:
                self.change_network(self.network)  # the plain activation is faster
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate * self.schedule.rate(self.taken)
        if self.device.type == "mps":  # MPS compiles its kernels again for each new shape
            targets = targets.padded(max(MIN_BOXES, 1 << (targets.boxes.shape[1] - 1).bit_length()))
        try:
            images = images.contiguous(memory_format=memory_format(self.device))
            loss = self._gradients(images, targets)
            # The scaler would skip a step for each halving, and a screening has few steps to lose.
            while self.scaler.is_enabled() and self.taken == self.schedule.first and self._overflows():
                self.scaler.update(self.scaler.get_scale() / 2)
                loss = self._gradients(images, targets)
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=self.device.type != "mps")
            self.scaler.step(self.optimizer)
            self.scaler.update()
        except torch.OutOfMemoryError:
            raise RunError(f"the GPU ran out of memory at batch {len(images)}; lower --batch or --workers") from None
        self.taken += 1
        if span := self.schedule.average_span:
            torch._foreach_lerp_(self._average, self._live, 1 / max(1.0, span * (self.taken - self.schedule.first)))
        return loss * (self._weight / len(images))

    def _overflows(self) -> bool:
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        return self.scaler.get_scale() > 1 and not nn.utils.get_total_norm(gradients, torch.inf).isfinite()

    def _backward(self, images: Tensor, targets: Targets) -> Tensor:
        self.optimizer.zero_grad()
        whole, detection = self._losses(images, targets)
        self.scaler.scale(whole * (self._weight * self._ranks)).backward()
        return detection

    def weights(self) -> dict[str, Tensor]:
        """Return the state dict that the training would deliver if it ended now."""
        if not torch.stack([tensor.isfinite().all() for tensor in self._average]).all():
            raise RunError("the weights diverged; lower `lr` under `train`")
        averages, state = iter(self._average), self.network.state_dict()
        return {name: next(averages) if tensor.is_floating_point() else tensor for name, tensor in state.items()}

    def averaged(self) -> Detector:
        """Return a copy of the network with those weights."""
        network = copy.deepcopy(self.network)
        network.load_state_dict(self.weights())
        return network.eval()

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"optimizer.{index}.{name}": value
            for index, parameter in enumerate(self.parameters)
            for name, value in self.optimizer.state.get(parameter, {}).items()
        }
        scaler = {f"scaler.{name}": torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return self._weight_state() | moments | scaler

    def restore(self, state: dict[str, Tensor], taken: int) -> None:
        self.taken = taken
        for name, tensor in self._weight_state().items():
            tensor.copy_(state[name])
        scaler = {}
        for key, value in state.items():
            match key.split("."):
                case "scaler", name:
                    scaler[name] = value.item()
                case "optimizer", index, name:
                    self._set_moment(self.parameters[int(index)], name, value)
        if scaler:
            self.scaler.load_state_dict(scaler)

    def _set_moment(self, parameter: Tensor, kind: str, value: Tensor) -> None:
        # Fused optimisers need each moment in the memory layout of its parameter.
        moment = value.to(self.device) if kind == "step" else torch.empty_like(parameter).copy_(value)
        self.optimizer.state[parameter][kind] = moment

    def _weight_state(self) -> dict[str, Tensor]:
        average = {f"average.{i}": tensor for i, tensor in enumerate(self._average) if self._average is not self._live}
        return {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()} | average

    def result(self) -> dict[str, Tensor]:
        """Return what a later segment starts from."""
        return self.weights()

    def enter_phase(self, epoch: float, *, mixing: bool, epochs: int = 1) -> None:
        self._phase = epoch, mixing, epochs
        self.network.enter_phase(epoch, mixing=mixing, epochs=epochs)

    def change_network(self, network: Detector, cut: Callable[[str, Tensor], Tensor] = lambda _, same: same) -> None:
        """Go on with this network. `cut` fits the moments and the average to it."""
        averages = self.weights()
        moments = {name: self.optimizer.state.get(parameter, {}) for name, parameter in self.network.named_parameters()}
        self._release()
        self._attach(network)
        self.enter_phase(self._phase[0], mixing=self._phase[1], epochs=self._phase[2])
        for name, average in self.weights().items() if self.schedule.average_span else ():
            average.copy_(cut(name, averages[name]))
        for name, parameter in network.named_parameters():
            for kind, moment in moments[name].items():
                self._set_moment(parameter, kind, cut(name, moment))

    def finish(self) -> Detector:
        """Return the network with the averaged weights, ready for inference."""
        self.network.load_state_dict(self.weights())
        self._release()
        return self.network.eval()

    def _release(self) -> None:
        self.optimizer.zero_grad()
        del self._gradients, self._losses  # breaks a reference cycle that would keep the GPU's memory in use
        torch.cuda.empty_cache()  # gives the CUDA graph's memory back to other workers
        self.unfuse()
        if self._blend and self._is_blending:
            set_activation(self.network, partial(copy.deepcopy, self._blend.new))
