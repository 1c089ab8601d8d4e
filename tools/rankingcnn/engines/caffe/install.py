"""Installs conda-forge's build of BVLC Caffe 1.0 into the user's cache."""

import asyncio
import logging
import platform
import shutil
import subprocess
from pathlib import Path

import filelock

from agefaces.cache import cache_folder
from rankingcnn.errors import RunError
from rankingcnn.files import require_space

log = logging.getLogger(__name__)

CHANNEL = "conda-forge"
CAFFE = "caffe ==1.0 py38h651ffd7_210"
# The package's own list leaves OpenCV open, so that Caffe does not start, and cannot be solved with
# OpenCV pinned. These are the libraries that the build was linked against.
DEPENDENCIES = (
    *("python=3.8", "libopencv=4.3", "boost=1.72", "libprotobuf=3.12", "protobuf=3.12", "hdf5=1.10.6"),
    *("glog=0.4", "gflags=2.2", "lmdb", "leveldb", "snappy=1.1", "openblas", "scikit-image", "six"),
)
NEEDED_BYTES = 3e9
COMPLETE = "installed"


def caffe_prefix() -> Path:
    return cache_folder() / "caffe-1.0"


def is_installed() -> bool:
    return all((caffe_prefix() / name).exists() for name in (COMPLETE, "bin/caffe", "bin/python"))


def has_build() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def install_caffe() -> Path:
    """The folder with bin/caffe and bin/python. Safe to interrupt, and to call from two processes."""
    prefix = caffe_prefix()
    if is_installed():
        return prefix
    if not has_build():
        raise RunError(
            f"Caffe installs itself only on Linux x86-64, and this is {platform.system()} {platform.machine()}. "
            "Use ENGINE=torch, set RANKINGCNN_CAFFE to your own build, or set RANKINGCNN_CAFFE_WRAPPER "
            "to a container's command (see docs/caffe.md)."
        )
    log.info("Installing Caffe 1.0 into %s, once (about a minute and 2 GB).", prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(prefix.with_name("install.lock")):
        if not is_installed():
            # A conda environment cannot be moved into place, so a marker, written last, says that it is whole.
            shutil.rmtree(prefix, ignore_errors=True)
            require_space(prefix, NEEDED_BYTES, "Caffe")
            try:
                asyncio.run(_install(prefix))
            except Exception as error:  # rattler's errors share no base class
                raise RunError(f"Caffe could not be installed from {CHANNEL}: {error}") from None
            trial = subprocess.run([prefix / "bin/caffe", "--version"], capture_output=True, text=True)
            if trial.returncode:
                raise RunError(f"The Caffe in {prefix} does not start: {trial.stderr.strip()}")
            (prefix / COMPLETE).touch()
    return prefix


async def _install(prefix: Path) -> None:
    import rattler

    downloads = prefix.with_name("downloads")
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    records = await rattler.solve(
        [CHANNEL],
        DEPENDENCIES,
        gateway=gateway,
        platforms=["linux-64", "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    (caffe,) = await gateway.query([CHANNEL], ["linux-64"], [CAFFE], recursive=False)
    await rattler.install([*records, caffe[0]], prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)
