"""The engines that run Caffe's files, and the choice between them."""

import ctypes
import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from rankingcnn.engines.caffe import CaffeEngine
from rankingcnn.engines.caffe.install import has_build
from rankingcnn.engines.caffe.launcher import is_user_supplied
from rankingcnn.engines.interface import Engine, Scorer
from rankingcnn.engines.torch_setup import install_torch
from rankingcnn.errors import InputError
from rankingcnn.extras import may_install

__all__ = ["Engine", "Scorer", "choose_engine", "has_gpu_driver", "has_torch"]

log = logging.getLogger(__name__)


def choose_engine(name: str, gpu: str, preferred: str, precision: str = "float32") -> Engine:
    """With `auto`, the preferred engine, unless it is not installed or only the other reaches the GPU."""
    if name not in ("caffe", "torch", "auto"):
        raise InputError(f"The engine is {name!r}, but must be caffe, torch or auto.")
    if gpu not in ("auto", "none") and not gpu.isdecimal():
        raise InputError(f"The GPU is {gpu!r}, but must be a card's number, none or auto.")
    engine = _choose(gpu, preferred, precision) if name == "auto" else _open(name, gpu, precision)
    log.info("Engine: %s.", engine.description)
    return engine


def has_torch() -> bool:
    return find_spec("torch") is not None


def has_gpu_driver() -> bool:
    """A quick look, which spares machines without a GPU the import of torch."""
    with suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False


def _choose(gpu: str, preferred: str, precision: str) -> Engine:
    names = sorted(["caffe", "torch"], key=lambda name: name != preferred)
    if gpu.isdecimal() or (gpu == "auto" and has_gpu_driver()):
        # The Caffe that we install has no CUDA, and without a driver, installing torch would not help.
        reaching = {"caffe": is_user_supplied(), "torch": has_torch() or (may_install() and has_gpu_driver())}
        for name in filter(reaching.__getitem__, names):
            with suppress(InputError):
                if (engine := _open(name, gpu, precision)).gpu is not None:
                    return engine
        if gpu == "auto":
            log.warning("This machine has an NVIDIA driver, but no engine reaches a GPU. `doctor` says why.")
    if preferred == "torch" and not has_torch() and (has_build() or is_user_supplied()):
        log.info("The torch engine would be quicker. `make install` or `rankingcnn setup --torch` adds it.")
        return _open("caffe", gpu, precision)
    return _open(preferred, gpu, precision)


def _open(name: str, gpu: str, precision: str) -> Engine:
    if name == "caffe":
        return CaffeEngine(gpu)
    if not has_torch():
        if not may_install():
            raise InputError("The torch engine is not installed. `make install` or `rankingcnn setup --torch` adds it.")
        install_torch(with_cuda=has_gpu_driver())
    with _without_collecting():
        from rankingcnn.engines.torch import TorchEngine
    return TorchEngine(gpu, precision)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Importing torch makes many objects and no garbage, and the collector would search them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
