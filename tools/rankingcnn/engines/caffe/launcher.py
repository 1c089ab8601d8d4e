"""Which Caffe to run, and how: the managed one, the user's build, or one behind a wrapper."""

import os
import re
import shlex
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from rankingcnn.engines.caffe.install import install_caffe
from rankingcnn.errors import InputError
from rankingcnn.processes import Child

BUILD, PYTHON, WRAPPER = "RANKINGCNN_CAFFE", "RANKINGCNN_CAFFE_PYTHON", "RANKINGCNN_CAFFE_WRAPPER"
BINARY_PLACES = ("build/tools/caffe", "bin/caffe", "tools/caffe")
FATAL_LINE = re.compile(r"^F\d{4,8} [^\]]*\] (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Launcher:
    caffe: str
    python: str
    wrapper: Sequence[str] = ()
    variables: dict[str, str | None] = field(default_factory=dict)  # None unsets one

    def start(
        self, command: Sequence[str], mount: Path, folder: Path, log: IO[bytes], threads: int = 0, piped: bool = False
    ) -> Child:
        """Run `command` in `folder`. It touches nothing outside `mount`, which is all a container needs."""
        places = {"{mount}": str(mount.resolve()), "{cwd}": str(folder.resolve())}
        wrapper = [re.sub("{mount}|{cwd}", lambda match: places[match[0]], word) for word in self.wrapper]
        # The user's own glog settings could send the log that we read somewhere else.
        variables = {**os.environ, **self.variables, "GLOG_logtostderr": "1", "GLOG_minloglevel": "0"}
        if threads:
            variables |= {f"{library}_NUM_THREADS": str(threads) for library in ("OPENBLAS", "OMP", "MKL")}
        environment = {name: value for name, value in variables.items() if value is not None}
        return Child([*wrapper, *command], folder, environment, log, piped)

    def run_caffe(self, arguments: Sequence[str], mount: Path, folder: Path, threads: int = 0) -> tuple[int, str]:
        """The exit status and all the output of a short command."""
        with tempfile.TemporaryFile() as log:
            with closing(self.start([self.caffe, *arguments], mount, folder, log, threads)) as child:
                status = child.process.wait()
            log.seek(0)
            return status, log.read().decode(errors="replace")


def is_user_supplied() -> bool:
    return bool(os.environ.get(BUILD) or os.environ.get(WRAPPER))


def find_caffe() -> Launcher:
    build, python, wrapper = (os.environ.get(name, "") for name in (BUILD, PYTHON, WRAPPER))
    if wrapper:
        try:
            program, *arguments = shlex.split(wrapper)
        except ValueError as error:
            raise InputError(f"{WRAPPER} is not a command: {error}.") from None
        return Launcher(build or "caffe", python or "python", [_absolute(program), *arguments])
    if not build:
        programs = install_caffe() / "bin"
        isolation = {"PYTHONPATH": None, "PYTHONHOME": None, "PYTHONNOUSERSITE": "1"}
        return Launcher(str(programs / "caffe"), str(programs / "python"), variables=isolation)
    root = Path(build).expanduser().absolute()
    binary = next((root / place for place in BINARY_PLACES if (root / place).is_file()), None)
    if binary is None:
        raise InputError(f"{BUILD} is {root}, which holds none of {', '.join(BINARY_PLACES)}.")
    python = python or (str(root / "bin/python") if (root / "bin/python").is_file() else "python")
    search_path = os.pathsep.join(filter(None, (str(root / "python"), os.environ.get("PYTHONPATH"))))
    return Launcher(str(binary), _absolute(python), variables={"PYTHONPATH": search_path})


def explain_exit(status: int, output: str) -> str:
    """Why Caffe ended badly, in its own words where it left any."""
    if fatal := FATAL_LINE.search(output):
        return f'Caffe aborted with "{fatal[1].strip()}"'
    if status < 0:
        return f"Caffe was ended by a signal ({signal.strsignal(-status)})"
    last_line = output.strip().rpartition("\n")[2]
    return f'Caffe exited with status {status} after "{last_line}"'


def _absolute(program: str) -> str:
    """Children start in other folders, where a relative path would mean something else."""
    found = shutil.which(program)
    return str(Path(found).absolute()) if found else program
