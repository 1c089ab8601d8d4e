"""A piece of work as a command of ours, which can run on any machine that sees the run's folder."""

import os
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

from rankingcnn.errors import RunError
from rankingcnn.formats.logs import read_log
from rankingcnn.jobs import DivergenceError
from rankingcnn.processes import Child

LOG_FILE = "worker.log"
SNAPSHOT_SECONDS = 80


@dataclass(frozen=True)
class Task:
    arguments: tuple[str, ...]
    folder: Path  # for its log
    key: str  # equal for equal work
    cwd: Path = field(default_factory=Path.cwd)  # the user's, where the environment's relative paths hold

    def start(self, threads: int | None = None) -> Child:
        environment = {**os.environ, **({"OMP_NUM_THREADS": str(threads)} if threads else {})}
        with (self.folder / LOG_FILE).open("ab") as log:
            # -P, since nothing may be imported from the working folder.
            command = [sys.executable, "-P", "-m", "rankingcnn", *self.arguments]
            return Child(command, self.cwd, environment, log, piped=False)

    def failure(self, hint: str = "") -> RunError:
        last_line = read_log(self.folder / LOG_FILE).strip().rpartition("\n")[2]
        if last_line.startswith("Error: "):
            return (DivergenceError if "NaN or infinite" in last_line else RunError)(last_line.removeprefix("Error: "))
        return RunError(
            f"A worker ended early. The same command continues it. Its log is {self.folder / LOG_FILE}{hint}"
        )


def interrupt(*children: Child) -> None:
    """Give each the time to write a snapshot."""
    for child in children:
        child.signal(signal.SIGINT)
    for child in children:
        child.wait(SNAPSHOT_SECONDS)
