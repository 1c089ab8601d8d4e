"""Finding a device that really works, and what it can do."""

import ctypes
import os
import platform
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from shutil import which

import torch

from agefaces.parallel import count_cores
from rankingcnn.errors import InputError

# PyPI's build dropped cards below sm_70 in torch 2.8, and the cu126 builds that kept them end with 2.14.
GTX_ADVICE = "A GTX 900 or 10 series card needs torch 2.14 or older in its cu126 build; see docs/torch.md."
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Device:
    where: torch.device
    name: str
    has_bfloat16: bool
    compiles: bool = False  # whether torch.compile can fuse steps here

    @property
    def is_gpu(self) -> bool:
        return self.where.type == "cuda"

    def free_bytes(self) -> int:
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(self.where)[0]

    def wait(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.where)


def open_device(gpu: str) -> Device:
    """`gpu` is a number, none or auto. A card that was asked for never falls back to the CPU."""
    if gpu != "none":
        number = 0 if gpu == "auto" else int(gpu)
        if (fault := gpu_fault(number)) is None:
            return _open_gpu(number)
        if gpu != "auto":
            raise InputError(f"GPU {number} was asked for, but {fault}")
    torch.set_num_threads(min(count_cores(), torch.get_num_threads()))
    _keep_freed_memory()
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for blobs; torch reads this at its first tensor
    abilities = torch.cpu.get_capabilities()
    return Device(torch.device("cpu"), "the CPU", bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16")))


@cache
def has_slow_products(dtype: torch.dtype) -> bool:
    """On AMD's Zen 5 and later, MKL multiplies float32 matrices at under half the rate of oneDNN's convolutions."""
    abilities = torch.cpu.get_capabilities()
    is_zen5 = abilities.get("sse4a") and abilities.get("avx512_vp2intersect")  # only AMD's CPUs have the first
    return bool(is_zen5) and dtype == torch.float32


def gpu_fault(number: int) -> str | None:
    """Why a card cannot be used. On the wrong build `is_available` is true, and only a real operation fails."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a CPU-only build; see docs/torch.md."
    with warnings.catch_warnings(action="ignore"):
        if number >= torch.cuda.device_count():
            return f"torch sees {torch.cuda.device_count()} GPU(s)."
        capability = None
        try:
            capability = torch.cuda.get_device_capability(number)
            ones = torch.ones(1, 1, 3, 3, device=f"cuda:{number}")
            torch.nn.functional.conv2d(ones, ones).item()
        except RuntimeError as error:
            advice = f" {GTX_ADVICE}" if capability and capability < (7, 0) else ""
            return f"a test operation failed on it: {str(error).splitlines()[0]}.{advice}"
    return None


def _open_gpu(number: int) -> Device:
    torch.cuda.set_device(number)
    # TensorFloat-32 keeps 10 bits, which is not the float32 that Caffe computes in.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    modern = torch.cuda.get_device_capability(number) >= (8, 0)
    compiles = modern and find_spec("triton") is not None and bool(which("gcc") or which("clang"))
    return Device(
        torch.device("cuda", number), f"GPU {number} ({torch.cuda.get_device_name(number)})", modern, compiles
    )


def _keep_freed_memory() -> None:
    """glibc returns each large block to the system at once, and every step would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
