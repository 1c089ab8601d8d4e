"""Optional libraries: checking that they are there, and installing them where that is allowed."""

import importlib
import logging
import os
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from rankingcnn.errors import InputError, RunError

log = logging.getLogger(__name__)

PERMISSION = "RANKINGCNN_MAY_INSTALL"  # the Makefile sets it, since the environment is then its own


def may_install() -> bool:
    return os.environ.get(PERMISSION) == "1"


def requirements(extra: str) -> list[Requirement]:
    listed = map(Requirement, requires("rankingcnn") or ())
    return [each for each in listed if each.marker and each.marker.evaluate({"extra": extra})]


def require(extra: str) -> None:
    missing = [f"{each.name}{each.specifier}" for each in requirements(extra) if not _is_installed(each.name)]
    if missing and not may_install():
        raise InputError(
            f"This needs the extra `{extra}`. `make install` or `pip install rankingcnn[{extra}]` adds it."
        )
    if missing:
        install(*missing)


def install(*arguments: str) -> None:
    log.info("Installing %s, once.", arguments[0])
    if (result := pip("install", *arguments)).returncode:
        raise RunError(f"{arguments[0]} could not be installed: {result.stderr.strip().splitlines()[-1]}")
    importlib.invalidate_caches()


def pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def _is_installed(name: str) -> bool:
    try:
        return bool(version(name))
    except PackageNotFoundError:
        return False
