"""Child processes that cannot outlive this one."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from rankingcnn.errors import InputError

# Leads the child's process group. Its input closes however we die, even by kill -9, and it then ends the
# group, which takes in a wrapper's own children. TERM goes first: a container's client passes that on.
GUARD = "trap '' INT TERM HUP; read -r _; kill -TERM 0; sleep 1; kill -KILL 0"


class Child:
    """In a group of its own, so that Ctrl-C reaches it only when we pass it on."""

    def __init__(
        self, command: Sequence[str], folder: Path, environment: Mapping[str, str], log: IO[bytes], piped: bool
    ) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD], stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=0
        )
        try:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else log,
                stderr=log,
                process_group=self._guard.pid,
            )
        except OSError as error:
            self._end_group()
            raise InputError(f"{command[0]!r} cannot be started: {error.strerror}.") from None

    def signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, number)

    def wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)

    def close(self) -> None:
        if self.process.poll() is None:
            self.signal(signal.SIGTERM)
            self.wait(2)
        self._end_group()
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()

    def _end_group(self) -> None:
        self.signal(signal.SIGKILL)
        self._guard.communicate()
