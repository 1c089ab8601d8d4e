"""What `doctor` finds out about this machine. A check returns its finding, or raises if something is broken."""

import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from agefaces.parallel import count_cores
from rankingcnn.engines import Engine, has_gpu_driver, has_torch
from rankingcnn.engines.caffe import CaffeEngine, install, launcher
from rankingcnn.errors import RunError
from rankingcnn.formats.weights import write_weights
from rankingcnn.nets import deploy_net

TINY_NET = """
layer { name: "data" type: "Input" top: "data" }
layer { name: "sum" type: "InnerProduct" bottom: "data" top: "sum" inner_product_param { num_output: 1 } }
layer { name: "prob" type: "Sigmoid" bottom: "sum" top: "prob" }
"""


def _machine() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"{version('rankingcnn')}, Python {platform.python_version()}, {system}, {count_cores()} core(s)"


def _caffe() -> str:
    if not launcher.is_user_supplied() and not install.is_installed():
        if install.has_build():
            return "not installed yet; `setup` or the first job installs it"
        return "has no build for this platform; use ENGINE=torch, or see docs/caffe.md"
    engine = CaffeEngine("auto")
    return f"{_exercise(engine)} ({' '.join([*engine.launcher.wrapper, engine.launcher.caffe])})"


def _torch() -> str:
    if not has_torch():
        return "not installed; `make install` adds it"
    from rankingcnn.engines.torch import TorchEngine, device

    engine = TorchEngine("auto", "bfloat16")
    finding = f"{_exercise(engine)}, {'with' if engine.device.has_bfloat16 else 'without'} bfloat16"
    if engine.gpu is None and has_gpu_driver():
        return f"{finding}. There is an NVIDIA driver, but {device.gpu_fault(0)}"
    return finding


def _exercise(engine: Engine) -> str:
    """Have a net add up twelve ones and a bias of one."""
    with TemporaryDirectory() as folder:
        write_weights(Path(folder, "ones"), {"sum": [np.ones((1, 12), np.float32), np.ones(1, np.float32)]})
        with engine.scorer(deploy_net(TINY_NET, crop_size=2), Path(folder)) as scorer:
            scorer.hold(np.ones((1, 3, 2, 2), np.float32))
            answer = scorer.scores("ones", np.arange(1), exact=True).values.item()
    if answer != 13:
        raise RunError(f"{engine.description} computed {answer} where 13 is right.")
    return f"works: {engine.description}"


CHECKS: dict[str, Callable[[], str]] = {"rankingcnn": _machine, "caffe": _caffe, "torch": _torch}
