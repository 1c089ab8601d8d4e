"""What the stages ask of an engine."""

from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, Shapes
from rankingcnn.jobs import Job
from rankingcnn.ranking import Rows


class Scores(NamedTuple):
    values: Floats  # (crops, outputs)
    error: Floats  # (crops,): how far reduced precision may have moved each crop's margin; 0 in float32


class Scorer(Protocol):
    """One net, run with many sets of weights on the same crops."""

    @property
    def shapes(self) -> Shapes:
        """The blobs that the net needs."""

    def hold(self, crops: Floats) -> None:
        """Take (crops, channels, height, width) for the calls that follow."""

    def scores(self, weights: str, rows: Rows, exact: bool) -> Scores:
        """The head's outputs for some of the crops, with the caffemodel of that name. `exact` is float32."""

    def features(self, weights: str, rows: Rows) -> Floats:
        """What the head takes in, as (crops, numbers)."""


class Engine(Protocol):
    @property
    def description(self) -> str:
        """Name, version and device."""

    @property
    def precision(self) -> str:
        """Of training."""

    @property
    def gpu(self) -> int | None: ...

    def scorer(self, deploy: Message, folder: Path) -> AbstractContextManager[Scorer]:
        """For the caffemodels in `folder`."""

    def seconds_per_iteration(self, job: Job, jobs: int) -> float:
        """Measured wall time for each iteration, when `jobs` like this one are trained."""

    def train(self, jobs: Mapping[Job, int], advance: Callable[[int], None]) -> Generator[Job]:
        """Continue each job from its iteration, and yield it when it has ended."""
