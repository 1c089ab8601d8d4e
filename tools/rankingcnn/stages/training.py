"""Seeing jobs through: checks, a time estimate and consent first, and then the engine."""

import logging
import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from rankingcnn.errors import InputError
from rankingcnn.files import require_space
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Shapes, fit_weights, read_weights
from rankingcnn.jobs import Job, JobRecord, claim_folders, finished_record
from rankingcnn.nets import head_of
from rankingcnn.run import Run
from rankingcnn.watcher import DAY, spell_duration

log = logging.getLogger(__name__)

UNTIMED_ITERATIONS = 20  # timing so few would take about as long as running them


def parameter_shapes(run: Run, deploy: Message) -> Shapes:
    with run.engine.scorer(deploy, run.folder) as scorer:
        return scorer.shapes


def weight_bytes(shapes: Shapes) -> int:
    return 4 * sum(math.prod(shape) for blobs in shapes.values() for shape in blobs)


def train(
    run: Run, jobs: Sequence[Job], deploy: Message, title: str, following: tuple[int, int] = (0, 0)
) -> list[JobRecord]:
    """Finish the jobs. A later step's jobs and iterations a job, `following`, count towards the estimate."""
    claim_folders(run.folder, [(job.folder, job.fingerprint) for job in jobs])
    records = {job: finished_record(job.folder) for job in jobs}
    if pending := [job for job in jobs if records[job] is None]:
        shapes = parameter_shapes(run, deploy)
        # Weights are copied where name and shape agree, so this proves that every layer but the head will be.
        trunk = {name: blobs for name, blobs in shapes.items() if name != head_of(deploy).name}
        for start in {(job.folder / job.start).resolve() for job in pending if job.start}:
            fit_weights(read_weights(start), trunk, start)
        _train(run, pending, shapes, title, following)
        records |= {job: finished_record(job.folder) for job in pending}
    return [record for record in records.values() if record]


def _train(run: Run, jobs: Sequence[Job], shapes: Shapes, title: str, following: tuple[int, int]) -> None:
    # Each job has weights and a solver state, and a running one up to two older snapshots as well.
    require_space(run.folder, weight_bytes(shapes) * (2 * len(jobs) + 4 * min(len(jobs), 8)), title)
    reached, trained_by = {}, f"{run.engine.description}, in {run.engine.precision}"
    for job in jobs:
        job.write_prototxts()
        reached[job] = job.resume_point(shapes)
        if reached[job] == job.iterations:
            job.finish(shapes, trained_by)
            del reached[job]
    total, done = sum(job.iterations for job in reached), sum(reached.values())
    if done:
        log.info("Continuing %s from %s of %s iterations.", title, f"{done:,}", f"{total:,}")
    if total - done > UNTIMED_ITERATIONS:
        pace = partial(run.engine.seconds_per_iteration, next(iter(reached)))
        seconds = pace(len(reached)) * (total - done)
        _announce(run, title, seconds, pace(following[0]) * math.prod(following) if following[0] else 0)
    run.save()
    if reached:
        with run.watcher.task(f"Training {title}", total, done) as advance:  # noqa: SIM117
            with closing(run.engine.train(reached, advance)) as ended:
                for job in ended:
                    job.finish(shapes, trained_by)


def _announce(run: Run, title: str, seconds: float, seconds_to_follow: float) -> None:
    following = f", and the rankers after it about {spell_duration(seconds_to_follow)}" if seconds_to_follow else ""
    log.info("On this machine, %s should take about %s%s.", title, spell_duration(seconds), following)
    if run.engine.gpu is None and seconds + seconds_to_follow > DAY:
        quicker = "A GPU is far quicker" if run.recipe.name == "cpu" else "RECIPE=cpu takes an hour or two"
        if not run.watcher.confirm(f"That is over a day on a CPU. {quicker}. Start anyway?"):
            raise InputError(f"Not started, since it would take over a day. {quicker}; YES=1 (--yes) starts this run.")
