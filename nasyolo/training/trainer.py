"""One optimisation step, with the schedule and the weight average that go with it."""

import torch
from torch import Tensor, nn
from torch.distributed import get_world_size

from nasyolo.families.detector import Detector, Targets
from nasyolo.training.distil import Teacher, with_distillation
from nasyolo.training.graphed import LEAST_BOXES, Gradients, Graphed
from nasyolo.training.ranks import in_step_with_the_others
from nasyolo.training.schedule import Schedule
from nasyolo.utils.errors import RunError
from nasyolo.utils.hardware import memory_format, placed, training_dtype

MAX_GRADIENT_NORM = 10.0
# The fused kernels use one thread, so with more than these, torch's own are faster.
MOST_FUSED_THREADS = 2
# Of the loss in fp16. The first step halves it until its gradients are finite.
FIRST_SCALE = 2.0**16


class Losses(nn.Module):
    """A step's forward pass as one module, which is what DistributedDataParallel needs."""

    def __init__(self, network: Detector, teacher: Teacher | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.teacher, self.dtype = network, teacher, dtype

    def forward(self, images: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        """What is minimised, and the value of its part for detection."""
        # A graph must cast the weights anew in each replay, so autocast may not keep them.
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False):
            features = self.network.features(images)
            maps, taught = self.network.head(features), self.teacher and self.teacher.features(images)
        loss = self.network.loss(maps, targets)
        return with_distillation(loss, features, taught) if taught else loss, loss.detach()


class Trainer:
    def __init__(
        self,
        network: Detector,
        schedule: Schedule,
        device: torch.device,
        *,
        pretrained: bool,
        teacher: Teacher | None = None,
        share: float = 1,
    ) -> None:
        """With less than the whole `share` of each batch, it is one of a process group that has the rest."""
        recipe, steps = schedule.recipe, schedule.last - schedule.first
        self.network = placed(network, device).train()
        self.schedule, self.device, self.taken = schedule, device, schedule.first
        self.dtype = training_dtype(device)
        self.scaler = torch.amp.GradScaler(device.type, FIRST_SCALE, enabled=self.dtype == torch.float16)
        self.rate, decay = recipe.rates(pretrained)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1], "weight_decay": decay},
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
        self._kept = [tensor.clone() for tensor in self._live] if schedule.average_span else self._live
        self._losses: nn.Module = Losses(network, teacher, self.dtype)
        # What its part counts for in the whole batch's loss. The group averages gradients, which `_ranks` undoes.
        self._weight, self._ranks = 1 if network.sums_loss else share, get_world_size() if share < 1 else 1
        self._gradients: Gradients = self._differentiate
        if share < 1:
            self._losses = in_step_with_the_others(self._losses)
        elif device.type == "cuda" and not teacher:  # distillation's solver waits for the device
            self._gradients = Graphed(self._differentiate, lambda: network.phase, device)
        self.unfuse = lambda: None
        if device.type == "cpu" and torch.get_num_threads() <= MOST_FUSED_THREADS:
            from nasyolo.training.fusion import fuse  # Numba takes half a second to load

            self.unfuse = fuse(network, network.units)

    def step(self, images: Tensor, targets: Targets) -> Tensor:
        """Returns the loss for each image, still on the device."""
        try:
            return self._step(images, targets)
        except torch.OutOfMemoryError:
            raise RunError(f"the GPU ran out of memory at batch {len(images)}; lower --batch or --workers") from None

    def _step(self, images: Tensor, targets: Targets) -> Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate * self.schedule.rate(self.taken)
        if self.device.type == "mps":  # it compiles its kernels anew for each shape
            targets = targets.padded(max(LEAST_BOXES, 1 << (targets.boxes.shape[1] - 1).bit_length()))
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
        self.taken += 1
        if span := self.schedule.average_span:
            torch._foreach_lerp_(self._kept, self._live, 1 / max(1.0, span * (self.taken - self.schedule.first)))
        return loss * (self._weight / len(images))

    def _overflows(self) -> bool:
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        return self.scaler.get_scale() > 1 and not nn.utils.get_total_norm(gradients, torch.inf).isfinite()

    def _differentiate(self, images: Tensor, targets: Targets) -> Tensor:
        self.optimizer.zero_grad()
        whole, detection = self._losses(images, targets)
        self.scaler.scale(whole * (self._weight * self._ranks)).backward()
        return detection

    def weights(self) -> dict[str, Tensor]:
        """The state dict as it would be kept if the training ended now."""
        if not torch.stack([tensor.isfinite().all() for tensor in self._kept]).all():
            raise RunError("the weights diverged; lower `lr` under `train`")
        kept = iter(self._kept)
        return {name: next(kept) if own.is_floating_point() else own for name, own in self.network.state_dict().items()}

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"optimizer.{index}.{name}": value
            for index, parameter in enumerate(self.parameters)
            for name, value in self.optimizer.state.get(parameter, {}).items()
        }
        scaler = {f"scaler.{name}": torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return self._own_state() | moments | scaler

    def restore(self, state: dict[str, Tensor], taken: int) -> None:
        self.taken = taken
        for name, tensor in self._own_state().items():
            tensor.copy_(state[name])
        if scaler := {
            key.removeprefix("scaler."): value.item() for key, value in state.items() if key.startswith("scaler.")
        }:
            self.scaler.load_state_dict(scaler)
        for key, value in state.items():
            if key.startswith("optimizer."):
                _, index, name = key.split(".")
                parameter = self.parameters[int(index)]
                # Fused optimisers take each moment to be laid out in memory as its parameter is.
                own = value.to(self.device) if name == "step" else torch.empty_like(parameter).copy_(value)
                self.optimizer.state[parameter][name] = own

    def _own_state(self) -> dict[str, Tensor]:
        average = {f"average.{i}": tensor for i, tensor in enumerate(self._kept) if self._kept is not self._live}
        return {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()} | average

    def finish(self) -> Detector:
        """The network with those weights, ready for inference."""
        self.network.load_state_dict(self.weights())
        self.optimizer.zero_grad()
        del self._gradients  # it refers back to this, and would keep everything alive
        torch.cuda.empty_cache()  # the graph's memory, which other workers could not claim
        self.unfuse()
        return self.network.eval()
