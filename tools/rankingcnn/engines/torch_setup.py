"""Installs torch beside this package, in its CPU build where no GPU would use the far larger CUDA one."""

import platform
import re

from packaging.version import Version

from rankingcnn.extras import install, pip, requirements

CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def install_torch(with_cuda: bool) -> None:
    (wanted,) = requirements("torch")
    arguments = [f"torch{wanted.specifier}"]
    if not with_cuda and platform.system() == "Linux":  # elsewhere the usual build has no CUDA
        for source in ([], ["--extra-index-url", CPU_INDEX]):
            listing = pip("index", "versions", "torch", "--retries", "1", *source).stdout
            if builds := list(wanted.specifier.filter(re.findall(r"[\d.]+\+cpu\b", listing))):
                arguments = [f"torch=={max(builds, key=Version)}", *source]
                break
    install(*arguments)
