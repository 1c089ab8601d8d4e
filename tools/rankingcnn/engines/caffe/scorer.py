"""Talks to pycaffe workers."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from rankingcnn.engines.caffe.launcher import PYTHON, Launcher, explain_exit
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
MANY_CROPS = 200  # for fewer, starting more workers and loading each caffemodel into all costs more than it saves


class Worker:
    """A process that holds one net, and loads each caffemodel into it in turn."""

    def __init__(self, child: Child, log: Path) -> None:
        assert child.process.stdin and child.process.stdout
        self._child, self._log = child, log
        self._requests, self._replies = child.process.stdin, child.process.stdout

    def send(self, request: dict[str, Any], data: memoryview | bytes = b"") -> None:
        with suppress(BrokenPipeError):  # the missing reply reports it
            self._requests.write(json.dumps(request).encode() + b"\n")
            self._requests.write(data)
            self._requests.flush()

    def receive(self) -> Any:
        for line in self._replies:
            if line.startswith(MARKER):
                return json.loads(line.removeprefix(MARKER))
        cause = explain_exit(self._child.process.wait(), self._log.read_text(errors="replace"))
        hint = f" Set {PYTHON} to the Python that it was built for." * ("No module named" in cause)
        raise RunError(f"pycaffe failed: {cause}.{hint} The log is {self._log}")


class CaffeScorer:
    """A small job has one worker. A large one has `most`, and worker n holds every most-th crop from n on."""

    def __init__(self, start: Callable[[int], list[Worker]], most: int, deploy: Message, folder: Path) -> None:
        self._start, self._most, self._deploy, self._folder = start, most, deploy, folder
        self._checked: set[str] = set()
        self._crops_so_far = 0
        self.shapes = self._open(1)

    def hold(self, crops: Floats) -> None:
        self._crops_so_far += len(crops)
        if self._crops_so_far >= MANY_CROPS and len(self._workers) < self._most:
            self._open(self._most)
        for number, worker in enumerate(self._workers[: len(crops)]):
            own = np.ascontiguousarray(crops[number :: len(self._workers)], "<f4")
            worker.send({"hold": own.shape}, own.data)

    def scores(self, weights: str, rows: Rows, exact: bool) -> Scores:
        return Scores(self._blob(head_of(self._deploy).top[0], weights, rows), np.zeros(len(rows), np.float32))

    def features(self, weights: str, rows: Rows) -> Floats:
        return self._blob(head_of(self._deploy).bottom[0], weights, rows)

    def _open(self, count: int) -> Shapes:
        self._workers = self._start(count)
        for worker in self._workers:
            worker.send({"net": to_text(NetParameter(layer=self._deploy.layer[:-1]))})
        layers, *_ = (worker.receive() for worker in self._workers)
        return {name: list(map(tuple, shapes)) for name, shapes in layers}

    def _blob(self, name: str, weights: str, rows: Rows) -> Floats:
        if weights not in self._checked:  # a layer that the file lacks would keep the last ranker's weights
            fit_weights(read_weights(self._folder / weights), self.shapes, self._folder / weights)
            self._checked.add(weights)
        places, holders = np.divmod(rows, len(self._workers))
        asked = np.unique(holders).tolist()
        for number in asked:
            self._workers[number].send({"weights": weights, "rows": places[holders == number].tolist(), "blob": name})
        values = np.array([row for number in asked for row in self._workers[number].receive()], np.float32)
        return values.reshape(len(rows), -1)[holders.argsort(kind="stable").argsort()]


@contextmanager
def open_scorer(
    launcher: Launcher, deploy: Message, folder: Path, device: Sequence[str], cores: int, processes: int
) -> Iterator[CaffeScorer]:
    with ExitStack() as running:

        def start(count: int) -> list[Worker]:
            running.close()  # a process cannot change its number of threads
            return [running.enter_context(_worker(launcher, folder, device, cores // count)) for _ in range(count)]

        yield CaffeScorer(start, processes, deploy, folder)


@contextmanager
def _worker(launcher: Launcher, folder: Path, device: Sequence[str], threads: int) -> Iterator[Worker]:
    # The source goes on the command line, so that a container needs no mount for it.
    command = [launcher.python, "-c", WORKER.read_text(), *device]
    with NamedTemporaryFile(prefix="rankingcnn-pycaffe-", suffix=".log", delete=False) as log:
        is_cited = False
        try:
            with closing(launcher.start(command, folder, folder, log, threads, piped=True)) as child:
                yield Worker(child, Path(log.name))
        except RunError as error:
            is_cited = log.name in str(error)
            raise
        finally:
            if not is_cited:
                Path(log.name).unlink()
