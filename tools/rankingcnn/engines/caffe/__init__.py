"""Real BVLC Caffe, in child processes: it needs an old Python, and it aborts on bad input."""

import re
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

from agefaces.parallel import count_cores
from rankingcnn.engines.caffe.launcher import explain_exit, find_caffe
from rankingcnn.engines.caffe.lmdb_links import LINKS, private_lmdbs
from rankingcnn.engines.caffe.scorer import open_scorer
from rankingcnn.engines.caffe.trainer import Training, train_jobs
from rankingcnn.engines.interface import Scorer
from rankingcnn.errors import InputError, RunError
from rankingcnn.formats.schema import Message
from rankingcnn.jobs import Job
from rankingcnn.solvers import NET_FILE, beyond_caffe

MAX_PROCESSES = 8


class CaffeEngine:
    precision = "float32"

    def __init__(self, gpu: str) -> None:
        self.launcher = find_caffe()
        self._seconds: dict[tuple[Job, int], float] = {}  # an iteration's time, by job and threads
        status, output = self._query("--version")
        if status:
            raise RunError(f"Caffe does not start: {explain_exit(status, output)}.")
        version = re.search(r"version (\S+)", output)
        self.gpu = None if gpu == "none" else self._find_gpu(gpu)
        self._device = [] if self.gpu is None else ["-gpu", str(self.gpu)]
        device = "the CPU" if self.gpu is None else f"GPU {self.gpu}"
        self.description = f"Caffe {version[1] if version else '(version unknown)'} on {device}"

    def scorer(self, deploy: Message, folder: Path) -> AbstractContextManager[Scorer]:
        return open_scorer(self.launcher, deploy, folder, self._device, count_cores(), self._processes(MAX_PROCESSES))

    def seconds_per_iteration(self, job: Job, jobs: int) -> float:
        _check_trainable(job)
        processes = self._processes(jobs)
        choices = {1, count_cores() // processes} if self.gpu is None else {1}
        for threads in choices:
            if (job, threads) not in self._seconds:
                self._seconds[job, threads] = self._time(job, threads)
        return min(self._seconds[job, threads] for threads in choices) * int(job.solver.iter_size) / processes

    def train(self, jobs: Mapping[Job, int], advance: Callable[[int], None]) -> Generator[Job]:
        processes, first = self._processes(len(jobs)), next(iter(jobs))
        _check_trainable(first)
        # On a small net or a busy machine, threads slow Caffe down, so the timing decides.
        threads = min((count_cores() // processes, 1), key=lambda count: self._seconds.get((first, count), 0))

        def start(job: Job, iteration: int) -> Training:
            return Training(self.launcher, job, iteration, self._device, threads)

        return train_jobs(start, jobs, processes, advance)

    def _processes(self, jobs: int) -> int:
        """Only Caffe's matrix products use threads, so a process a core gets more done."""
        return min(jobs, count_cores(), MAX_PROCESSES) if self.gpu is None else 1

    def _time(self, job: Job, threads: int) -> float:
        steps = "2" if self.gpu is None else "20"
        arguments = ["time", "-model", f"{LINKS}/{NET_FILE}", "-iterations", steps, *self._device]
        with private_lmdbs(job, on_local_disk=not self.launcher.wrapper):
            status, output = self.launcher.run_caffe(arguments, job.run_folder, job.folder, threads)
        timing = re.search(r"Average Forward-Backward: (\S+) ms", output)
        if timing is None:
            with job.log.open("a") as log:
                log.write(output)
            raise job.failure(explain_exit(status, output))
        return float(timing[1]) / 1000

    def _find_gpu(self, gpu: str) -> int | None:
        number = 0 if gpu == "auto" else int(gpu)
        status, output = self._query("device_query", "-gpu", str(number))
        if status == 0:
            return number
        if gpu == "auto":
            return None
        if "CPU-only" in output:
            raise InputError(
                f"GPU {number} was asked for, but this Caffe is a CPU-only build. Use ENGINE=torch, "
                "point to a Caffe with CUDA (see docs/caffe.md), or give GPU=none."
            )
        raise InputError(f"GPU {number} cannot be used: {explain_exit(status, output)}.")

    def _query(self, *arguments: str) -> tuple[int, str]:
        with TemporaryDirectory() as folder:
            return self.launcher.run_caffe(arguments, Path(folder), Path(folder))


def _check_trainable(job: Job) -> None:
    if lacking := beyond_caffe(job.solver, bool(job.augment)):
        raise InputError(f"Caffe has no {lacking}, so this recipe trains with ENGINE=torch. Caffe can run the result.")
