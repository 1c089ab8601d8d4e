"""An engine that interprets Caffe's files with PyTorch."""

import gc
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch

from rankingcnn.engines.interface import Scorer
from rankingcnn.engines.torch.device import open_device
from rankingcnn.engines.torch.group import Group, working_bytes
from rankingcnn.engines.torch.phase import Phase
from rankingcnn.engines.torch.replay import WARM_UP_STEPS, count_lanes
from rankingcnn.engines.torch.scorer import TorchScorer
from rankingcnn.engines.torch.solver import Solver
from rankingcnn.engines.torch.trainer import form_groups, run_schedule
from rankingcnn.errors import RunError
from rankingcnn.formats.schema import TRAIN, Message
from rankingcnn.jobs import Job

CPU_BYTES = 2.2e9  # for a group and its blobs, so that the whole process stays under 4 GB


def largest_group(free: float, member: int, working: int) -> int:
    """How many members fit in `free` bytes, with a fifth left for the libraries' own buffers."""
    return max(1, int((0.8 * free - working) // member))


class TorchEngine:
    def __init__(self, gpu: str, precision: str) -> None:
        self.device = open_device(gpu)
        self.gpu = self.device.where.index if self.device.is_gpu else None
        self._dtype = torch.bfloat16 if precision == "bfloat16" and self.device.has_bfloat16 else torch.float32
        self.precision = str(self._dtype).removeprefix("torch.")
        self.description = f"torch {torch.__version__} on {self.device.name}"
        self._seconds: dict[Job, float] = {}

    @contextmanager
    def scorer(self, deploy: Message, folder: Path) -> Iterator[Scorer]:
        with _reporting_memory():
            yield TorchScorer(deploy, folder, self.device)

    def seconds_per_iteration(self, job: Job, jobs: int) -> float:
        if job not in self._seconds:
            warm_up, steps = (WARM_UP_STEPS + 1, 100) if self.device.is_gpu else (1, 2)
            with _reporting_memory():
                group = Group([job], 0, self.device, self._dtype)
                for count in (warm_up, steps):
                    started = time.perf_counter()
                    for _ in range(count):
                        group.step()
                    self.device.wait()
                self._seconds[job] = (time.perf_counter() - started) / steps
        return self._seconds[job]

    def train(self, jobs: Mapping[Job, int], advance: Callable[[int], None]) -> Generator[Job]:
        for members in form_groups(jobs, self._largest_group(next(iter(jobs)), len(jobs))):
            gc.collect()  # the last group refers to itself, and holds much of the memory
            with _reporting_memory():
                heading = f"{self.description}, in {self.precision}"
                run_schedule(Group(members, jobs[members[0]], self.device, self._dtype), heading, advance)
            yield from members

    def _largest_group(self, job: Job, jobs: int) -> int:
        gc.collect()
        phase = Phase([job], TRAIN, self.device, self._dtype)
        member = 4 * phase.net.parameter_count * (1 + Solver(job.solver, phase.net.parameters).histories)
        working = count_lanes(self.device, jobs) * working_bytes(phase.net, phase.images.batch_size)
        return largest_group(self.device.free_bytes() if self.device.is_gpu else CPU_BYTES, member, working)


@contextmanager
def _reporting_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise RunError("The GPU ran out of memory. Free it, or lower the recipe's batch_size.") from None
