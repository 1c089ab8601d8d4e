"""Runs `caffe train` jobs side by side, and watches their logs."""

import math
import re
import signal
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack

from rankingcnn.engines.caffe.launcher import Launcher, explain_exit
from rankingcnn.engines.caffe.lmdb_links import LINKS, private_lmdbs
from rankingcnn.formats.logs import parse_losses
from rankingcnn.jobs import SOLVER_FILE, Job
from rankingcnn.nets import trunk_names

POLL_SECONDS = 0.02
SNAPSHOT_SECONDS = 60  # to end an iteration and write a snapshot, after Ctrl-C
CAPPED_LOSS = 87.3365  # -ln(FLT_MIN), which is how a GPU's softmax loss shows NaN
IGNORED_LAYER = re.compile(r"Ignoring source layer (.*)")


class Training:
    """One `caffe train` process."""

    def __init__(self, launcher: Launcher, job: Job, iteration: int, device: Sequence[str], threads: int) -> None:
        self.job, self.iteration = job, iteration
        command = [launcher.caffe, "train", "-solver", f"{LINKS}/{SOLVER_FILE}", *device]
        if iteration:
            command += ["-snapshot", job.snapshot(iteration, ".solverstate").name]
        elif job.start:
            command += ["-weights", job.start]
        with ExitStack() as resources, job.log.open("ab") as log:
            resources.enter_context(private_lmdbs(job, on_local_disk=not launcher.wrapper))
            self._start = self._read = log.tell()
            self.child = launcher.start(command, job.run_folder, job.folder, log, threads)
            resources.callback(self.child.close)
            self.close = resources.pop_all().close

    def poll(self, advance: Callable[[int], None]) -> bool:
        """Take in the log's new lines, and say whether the process has ended."""
        status = self.child.process.poll()
        lines = self._log_from(self._read)
        lines = lines[: lines.rfind(b"\n") + 1]
        self._read += len(lines)
        text = lines.decode(errors="replace")
        if ignored := set(IGNORED_LAYER.findall(text)) & set(trunk_names(self.job.net)):
            raise self.job.failure(f"Caffe did not copy {', '.join(sorted(ignored))} from the base net")
        for iteration, loss in parse_losses(text).items():
            if not math.isfinite(loss) or math.isclose(loss, CAPPED_LOSS, abs_tol=1e-3):
                raise self.job.divergence(iteration)
            advance(iteration - self.iteration)
            self.iteration = iteration
            self.job.prune_snapshots()
        if status:
            raise self.job.failure(explain_exit(status, self._log_from(self._start).decode(errors="replace")))
        if status is not None:
            advance(self.job.iterations - self.iteration)
        return status is not None

    def _log_from(self, offset: int) -> bytes:
        with self.job.log.open("rb") as log:
            log.seek(offset)
            return log.read()


def train_jobs(
    start: Callable[[Job, int], Training], jobs: Mapping[Job, int], at_once: int, advance: Callable[[int], None]
) -> Generator[Job]:
    waiting = list(reversed(list(jobs.items())))
    running: list[Training] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                running.append(start(*waiting.pop()))
            time.sleep(POLL_SECONDS)
            for training in [training for training in running if training.poll(advance)]:
                running.remove(training)
                training.close()
                yield training.job
    except KeyboardInterrupt:
        for training in running:
            training.child.signal(signal.SIGINT)
        for training in running:
            training.child.wait(SNAPSHOT_SECONDS)
        raise KeyboardInterrupt(*(training.job.log for training in running)) from None
    finally:
        for training in running:
            training.close()
