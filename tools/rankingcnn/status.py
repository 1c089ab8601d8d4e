"""How far a run's jobs are, from their folders. It takes no lock, so it can watch a run at work."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rankingcnn.dispatch.queue import active_submission
from rankingcnn.documents import read_text
from rankingcnn.errors import InputError
from rankingcnn.formats.logs import latest_pace, parse_losses, read_log, training_seconds
from rankingcnn.formats.prototxt import parse_solver
from rankingcnn.jobs import LOG_FILE, RECORD_FILE, SOLVER_FILE, WEIGHTS_FILE, read_record
from rankingcnn.locks import RUN_FILE, STUDY_FILE, is_locked
from rankingcnn.shelf import SUPERSEDED

QUIET_SECONDS = 60  # a running job's log may stand still so long, or for three of its usual gaps


@dataclass(frozen=True)
class JobStatus:
    job: str
    state: str  # finished, running, waiting, stopped or diverged
    iteration: int
    iterations: int
    per_second: float
    seconds_spent: float


def run_status(folder: Path) -> list[JobStatus]:
    """With the jobs of its folds or systems."""
    if not any((folder / name).exists() for name in (RUN_FILE, STUDY_FILE)):
        raise InputError(f"{folder} is not a run.")
    runs = [folder, *sorted(file.parent for file in folder.glob(f"*/*/{RUN_FILE}"))]
    statuses, queued = [], bool(active_submission(folder))
    for run in runs:
        busy = queued or is_locked(run) or (run != folder and bool(active_submission(run)))
        jobs = [file.parent for pattern in ("*", "*/*") for file in run.glob(f"{pattern}/{RECORD_FILE}")]
        for job in sorted(jobs, key=lambda job: (len(job.parts), job.parent, len(job.name), job.name)):
            if SUPERSEDED not in job.relative_to(run).parts:
                statuses.append(job_status(job, job.relative_to(folder).as_posix(), busy))
    return statuses


def job_status(folder: Path, name: str = "", busy: bool = True) -> JobStatus:
    record, text = read_record(folder), read_log(folder / LOG_FILE)
    iteration, pace = latest_pace(text)
    if record and record.sha256 and (folder / WEIGHTS_FILE).exists():
        return JobStatus(name, "finished", record.iterations, record.iterations, 0, training_seconds(text))
    if not math.isfinite(parse_losses(text).get(iteration, 0)):
        return JobStatus(name, "diverged", iteration, iteration, 0, training_seconds(text))
    solver = parse_solver(read_text(path) if (path := folder / SOLVER_FILE).exists() else "", path)
    quiet = time.time() - (folder / LOG_FILE).stat().st_mtime if text else float("inf")
    running = busy and quiet < max(QUIET_SECONDS, 3 * solver.display / pace if pace else 0)
    state = "running" if running else "stopped" if iteration and not busy else "waiting"
    return JobStatus(name, state, iteration, solver.max_iter, pace * running, training_seconds(text))


def seconds_left(jobs: Sequence[JobStatus]) -> float | None:
    """At the pace of those that run, or else of the work so far. None before any pace is known."""
    left = sum(job.iterations - job.iteration for job in jobs)
    timed = [job for job in jobs if job.seconds_spent]
    earlier = sum(job.iteration for job in timed) / sum(job.seconds_spent for job in timed) if timed else 0
    pace = sum(job.per_second for job in jobs) or earlier
    return left / pace if pace else None
