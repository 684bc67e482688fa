"""Chooses devices, and tells what they can do."""

import ctypes
import platform
import re
import shutil
import socket
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import psutil
import torch

from nasyolo.utils.errors import InputError
from nasyolo.utils.observer import Observer

CPU = torch.device("cpu")
VECTOR_UNITS = ("avx2", "avx512_f", "avx512_vnni", "avx512_bf16", "amx_bf16", "neon", "dot", "sve")
MIN_GPU_BYTES = 1.5e9


def this_host() -> str:
    return socket.gethostname()


class DeviceId(NamedTuple):
    host: str
    gpu: str | None  # None for the CPU

    @classmethod
    def of(cls, device: torch.device) -> DeviceId:
        if device.type == "cuda":
            return cls(this_host(), str(torch.cuda.get_device_properties(device).uuid))
        return cls(this_host(), None if device.type == "cpu" else device.type)

    def disturbs(self, timed: DeviceId) -> bool:
        """Return whether training here would disturb timing on `timed`. GPU training keeps the CPU busy too."""
        return self.host == timed.host and timed.gpu in (None, self.gpu)


def free_memory(device: torch.device) -> int:
    """Return the free bytes on the device, within the container's limit."""
    if device.type == "cuda":
        with suppress(RuntimeError):  # the GPU is full, or another process has exclusive use of it
            return torch.cuda.mem_get_info(device)[0]
        return 0
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no such file, or no limit in it
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def cuda_works() -> bool:
    """Return whether a CUDA kernel runs. torch calls CUDA available even for a GPU that it has no kernels for."""
    with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1))
    return False


def choose_device(name: str | None, option: str = "--device") -> torch.device:
    if name is None or name.lower() == "auto":
        name = "cuda" if cuda_works() else "mps" if torch.backends.mps.is_available() else "cpu"
    name = name.lower()
    if name == "cpu" or (name == "mps" and torch.backends.mps.is_available()):
        return torch.device(name)
    if name == "mps":
        raise InputError(f"{option} mps: torch finds no Apple GPU here. Use {option} cpu.")
    if not (match := re.fullmatch(r"cuda|gpu|(?:cuda:)?(\d+)", name)):
        raise InputError(f"{option} {name}: expected cpu, mps, cuda, or one GPU's number.")
    index, count = int(match[1] or 0), torch.cuda.device_count() * cuda_works()
    if index >= count:
        raise InputError(f"{option} {name}: torch finds {count} usable CUDA GPUs here. {_gpu_advice() or ''}".strip())
    return torch.device("cuda", index)


def device_words(names: str | None) -> list[str]:
    return re.findall(r"[^\s,'()\[\]]+", (names or "").lower()) or ["auto"]


def choose_devices(names: str | None, observer: Observer) -> list[torch.device]:
    """Return the named devices. The default is every GPU with free memory and the first GPU's precision."""
    words = device_words(names)
    devices = [choose_device(word) for word in words]
    if names is None and (advice := _gpu_advice()):
        observer.notice(advice)
    if words in (["auto"], ["cuda"], ["gpu"]) and devices[0].type == "cuda":
        for other in (torch.device("cuda", index) for index in range(1, torch.cuda.device_count())):
            if training_dtype(other) != training_dtype(devices[0]):
                observer.notice(
                    f"GPU {other.index} ({training_label(other)}) is left out: GPU 0 has another precision."
                )
            elif free_memory(other) < MIN_GPU_BYTES:
                observer.notice(f"GPU {other.index} is left out: its memory is in use.")
            else:
                devices.append(other)
    if len({(device.type, training_dtype(device)) for device in devices}) > 1:
        kinds = "; ".join(map(training_label, devices))
        raise InputError(f"--device {names}: these do not train alike ({kinds}). Name devices of one kind.")
    if devices[0].type != "cpu" and len(set(devices)) < len(devices):
        raise InputError(f"--device {names} names a GPU twice.")
    return devices


def _gpu_advice() -> str | None:
    if cuda_works() or not (tool := shutil.which("nvidia-smi")):
        return None
    names = []
    with suppress(OSError, subprocess.SubprocessError):
        query = [tool, "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout.splitlines()
    if not names:
        return None
    cause = "it was built without CUDA"
    if cuda := torch.version.cuda:
        cause = f"the GPU and its driver must support CUDA {cuda}, and CUDA_VISIBLE_DEVICES must not hide it"
    return f"torch {torch.__version__} cannot use this machine's {names[0]}: {cause}. See pytorch.org/get-started."


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    return f"CPU ({torch.cpu.get_capabilities().get('cpu_name') or platform.machine()})"


def cpu_features(device: torch.device) -> str:
    """Return the CPU's vector units, which show its generation when its name does not."""
    if device.type != "cpu":
        return ""
    return " ".join(filter(torch.cpu.get_capabilities().get, VECTOR_UNITS))


def training_dtype(device: torch.device) -> torch.dtype:
    """Return half precision only if the hardware supports it natively. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        # These cards of generation 7 have no tensor cores, and are known for NaN losses in fp16.
        sound_fp16 = major == 7 and not re.search(r"GTX|MX\d|\bT\d{3,4}\b", device_name(device))
        return torch.bfloat16 if major >= 8 else torch.float16 if sound_fp16 else torch.float32
    if device.type == "cpu" and any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16")):
        return torch.bfloat16
    return torch.float32


def memory_format(device: torch.device) -> torch.memory_format:
    # MPS gains nothing from channels-last, and several of its backward kernels reject it.
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def move_model[Network: torch.nn.Module](network: Network, device: torch.device) -> Network:
    return network.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]


def precision_name(dtype: torch.dtype) -> str:
    return {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}[dtype]


def training_label(device: torch.device) -> str:
    return f"{device_name(device)}, {precision_name(training_dtype(device))}"


def to_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array to the device, with floats as float32. Pinned memory makes the copy to CUDA asynchronous."""
    tensor = torch.from_numpy(values.astype(np.float32) if values.dtype == np.float64 else values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@contextmanager
def on_threads(threads: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Compute in true fp32. By default a CUDA GPU rounds the inputs of an fp32 conv to 10 bits."""
    backends: tuple[Any, ...] = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    previous = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, previous, strict=True):
            backend.fp32_precision = precision


def claim_cpu(threads: int) -> None:
    """Set the threads and the memory allocator of this process for training."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    # By default glibc returns each step's activations to the kernel, and the next step must fault them in again.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)
