"""Talks to the pycaffe worker."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from rankingcnn.engines.caffe.launcher import Launcher, explain_exit
from rankingcnn.engines.interface import Scores
from rankingcnn.errors import RunError
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import Message, NetParameter
from rankingcnn.formats.weights import Floats, Shapes, fit_weights, read_weights
from rankingcnn.nets import head_of
from rankingcnn.processes import Child
from rankingcnn.ranking import Rows

WORKER = Path(__file__).with_name("worker.py")
MARKER = b"rankingcnn-reply "


class CaffeScorer:
    """The worker holds one net, and loads each caffemodel into it in turn."""

    def __init__(self, child: Child, log: Path, deploy: Message, folder: Path) -> None:
        assert child.process.stdin and child.process.stdout
        self._child, self._log, self._folder, self._head = child, log, folder, head_of(deploy)
        self._requests, self._replies = child.process.stdin, child.process.stdout
        self._checked: set[str] = set()
        self._send({"net": to_text(NetParameter(layer=deploy.layer[:-1]))})
        self.shapes: Shapes = {name: list(map(tuple, shapes)) for name, shapes in self._receive()}

    def hold(self, crops: Floats) -> None:
        self._send({"hold": crops.shape}, np.ascontiguousarray(crops, "<f4").data)

    def scores(self, weights: str, rows: Rows, exact: bool) -> Scores:
        return Scores(self._blob(self._head.top[0], weights, rows), np.zeros(len(rows), np.float32))

    def features(self, weights: str, rows: Rows) -> Floats:
        return self._blob(self._head.bottom[0], weights, rows)

    def _blob(self, name: str, weights: str, rows: Rows) -> Floats:
        if weights not in self._checked:  # a layer that the file lacks would keep the last ranker's weights
            fit_weights(read_weights(self._folder / weights), self.shapes, self._folder / weights)
            self._checked.add(weights)
        self._send({"weights": weights, "rows": rows.tolist(), "blob": name})
        return np.array(self._receive(), np.float32).reshape(len(rows), -1)

    def _send(self, request: dict[str, Any], data: memoryview | bytes = b"") -> None:
        with suppress(BrokenPipeError):  # the missing reply reports it
            self._requests.write(json.dumps(request).encode() + b"\n")
            self._requests.write(data)
            self._requests.flush()

    def _receive(self) -> Any:
        for line in self._replies:
            if line.startswith(MARKER):
                return json.loads(line.removeprefix(MARKER))
        cause = explain_exit(self._child.process.wait(), self._log.read_text(errors="replace"))
        raise RunError(f"pycaffe failed: {cause}. The log is {self._log}")


@contextmanager
def open_scorer(
    launcher: Launcher, deploy: Message, folder: Path, device: Sequence[str], threads: int
) -> Iterator[CaffeScorer]:
    # The source goes on the command line, so that a container needs no mount for it.
    command = [launcher.python, "-c", WORKER.read_text(), *device]
    with NamedTemporaryFile(prefix="rankingcnn-pycaffe-", suffix=".log", delete=False) as log:
        failed = False
        try:
            with closing(launcher.start(command, folder, folder, log, threads, piped=True)) as child:
                yield CaffeScorer(child, Path(log.name), deploy, folder)
        except RunError:
            failed = True
            raise
        finally:
            if not failed:
                Path(log.name).unlink()
