"""Installs torch beside this package, in its CPU build where no GPU would use the far larger CUDA one."""

import importlib
import logging
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.version import Version

from rankingcnn.errors import RunError

log = logging.getLogger(__name__)

PERMISSION = "RANKINGCNN_MAY_INSTALL"  # the Makefile sets it, since the environment is then its own
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def may_install() -> bool:
    return os.environ.get(PERMISSION) == "1"


def install_torch(with_cuda: bool) -> None:
    wanted = next(each for each in map(Requirement, requires("rankingcnn") or ()) if each.name == "torch")
    arguments = [f"torch{wanted.specifier}"]
    if not with_cuda and platform.system() == "Linux":  # elsewhere the usual build has no CUDA
        for source in ([], ["--extra-index-url", CPU_INDEX]):
            listing = _pip("index", "versions", "torch", "--retries", "1", *source).stdout
            if builds := list(wanted.specifier.filter(re.findall(r"[\d.]+\+cpu\b", listing))):
                arguments = [f"torch=={max(builds, key=Version)}", *source]
                break
    log.info("Installing %s, once.", arguments[0])
    if (result := _pip("install", *arguments)).returncode:
        raise RunError(f"torch could not be installed: {result.stderr.strip().splitlines()[-1]}")
    importlib.invalidate_caches()


def _pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, capture_output=True, text=True)
