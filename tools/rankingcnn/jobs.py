"""A training job's folder: its prototxts, snapshots and result, and whether they are still current."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from rankingcnn.augmentation import Augmentation
from rankingcnn.digests import sha256
from rankingcnn.documents import read_document, write_document
from rankingcnn.errors import InputError, RunError
from rankingcnn.files import write_whole
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Shapes, fit_weights, read_state, read_weights
from rankingcnn.solvers import NET_FILE, SNAPSHOT_PREFIX

log = logging.getLogger(__name__)

SOLVER_FILE = "solver.prototxt"
LOG_FILE = "train.log"
WEIGHTS_FILE = "weights.caffemodel"
RECORD_FILE = "job.json"


class DivergenceError(RunError):
    """The learning rate was too high."""


class JobRecord(BaseModel):
    fingerprint: str  # of all that the result depends on
    sha256: str | None = None  # of the result, once there is one
    engine: str | None = None
    iterations: int = 0
    validation: dict[str, float] = {}


def read_record(folder: Path) -> JobRecord | None:
    try:
        return read_document(folder / RECORD_FILE, JobRecord)
    except InputError:
        return None


def finished_record(folder: Path) -> JobRecord | None:
    record, weights = read_record(folder), folder / WEIGHTS_FILE
    return record if record and weights.is_file() and sha256(weights) == record.sha256 else None


def is_claimed(folder: Path, fingerprint: str) -> bool:
    record = read_record(folder)
    return record is not None and record.fingerprint == fingerprint


@dataclass(frozen=True, eq=False)
class Job:
    """Its prototxts name files from `folder`, so the run's own path never enters them."""

    run_folder: Path
    folder: Path
    title: str
    net: Message
    solver: Message
    start: str | None  # the weights to clone
    fingerprint: str
    augment: Augmentation | None = None

    @property
    def iterations(self) -> int:
        return int(self.solver.max_iter)

    @property
    def log(self) -> Path:
        return self.folder / LOG_FILE

    def snapshot(self, iteration: int, suffix: str = ".caffemodel") -> Path:
        return self.folder / f"{SNAPSHOT_PREFIX}_iter_{iteration}{suffix}"

    def write_prototxts(self) -> None:
        command = f"caffe train -solver {SOLVER_FILE}" + (f" -weights {self.start}" if self.start else "")
        header = f"# Generated for {self.title}; change the recipe, not this file. In this folder, run:\n"
        for name, message in ((NET_FILE, self.net), (SOLVER_FILE, self.solver)):
            write_whole(self.folder / name, f"{header}#   {command}\n{to_text(message)}")

    def resume_point(self, shapes: Shapes) -> int:
        """The last iteration with a whole snapshot, or 0. Caffe writes in place, so a kill cuts one short."""
        for iteration in reversed(self._snapshot_iterations()):
            try:
                fit_weights(read_weights(self.snapshot(iteration)), shapes, self.snapshot(iteration))
                if iteration == self.iterations or read_state(self.snapshot(iteration, ".solverstate")):
                    return iteration
            except InputError as damage:
                log.warning("Passing over a snapshot: %s", damage)
                self._drop_snapshot(iteration)
        return 0

    def prune_snapshots(self, keep: int = 2) -> None:
        """Two stay by default, because the newest may still be half written."""
        iterations = self._snapshot_iterations()
        for iteration in iterations[: max(0, len(iterations) - keep)]:
            self._drop_snapshot(iteration)

    def finish(self, shapes: Shapes, engine: str) -> None:
        """Accept the last snapshot as the result. Caffe's exit status proves nothing."""
        final = self.snapshot(self.iterations)
        if not final.exists():
            raise self.failure(f"it stopped before iteration {self.iterations}; the same command continues it")
        try:
            fit_weights(read_weights(final), shapes, final)
        except InputError as damage:
            raise self.failure(str(damage).rstrip("."), DivergenceError if "NaN" in str(damage) else RunError) from None
        record = JobRecord(
            fingerprint=self.fingerprint, sha256=sha256(final), engine=engine, iterations=self.iterations
        )
        write_document(self.folder / RECORD_FILE, record)
        final.replace(self.folder / WEIGHTS_FILE)
        self._drop_snapshot(self.iterations)
        self.prune_snapshots(keep=0)

    def failure(self, cause: str, kind: type[RunError] = RunError) -> RunError:
        return kind(f"Training {self.title} failed: {cause}. The log is {self.log}")

    def divergence(self, iteration: int) -> RunError:
        cause = f"the loss became NaN or infinite by iteration {iteration}; lower the recipe's base_lr"
        return self.failure(cause, DivergenceError)

    def _snapshot_iterations(self) -> list[int]:
        numbers = (path.stem.rpartition("_")[2] for path in self.folder.glob(f"{SNAPSHOT_PREFIX}_iter_*.caffemodel"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def _drop_snapshot(self, iteration: int) -> None:
        for suffix in (".solverstate", ".caffemodel"):
            self.snapshot(iteration, suffix).unlink(missing_ok=True)
