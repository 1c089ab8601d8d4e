"""Installs torch beside this package, in the build that suits this machine's cards, or in the far smaller CPU one."""

import platform
import re
import shutil
import subprocess

from packaging.version import Version

from rankingcnn.extras import install, pip, requirements

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# The usual build has dropped the cards before Turing. This one keeps them, and ends with torch 2.14.
OLD_CARDS_INDEX = "https://download.pytorch.org/whl/cu126"
TURING = 7.5


def install_torch(with_cuda: bool) -> None:
    (wanted,) = requirements("torch")
    arguments = [f"torch{wanted.specifier}"]
    if not with_cuda and platform.system() == "Linux":  # elsewhere the usual build has no CUDA
        for source in ([], ["--extra-index-url", CPU_INDEX]):
            listing = pip("index", "versions", "torch", "--retries", "1", *source).stdout
            if builds := list(wanted.specifier.filter(re.findall(r"[\d.]+\+cpu\b", listing))):
                arguments = [f"torch=={max(builds, key=Version)}", *source]
                break
    if with_cuda and _has_old_card():
        arguments += ["--index-url", OLD_CARDS_INDEX]
    install(*arguments)


def _has_old_card() -> bool:
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    return any(float(capability) < TURING for capability in re.findall(r"^\d+\.\d+$", answer, re.MULTILINE))
