"""Seeing jobs through: checks, a time estimate and consent first, and then the engine or other processes."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from agefaces.parallel import in_parallel
from rankingcnn.digests import sha256
from rankingcnn.dispatch.local import run_locally
from rankingcnn.dispatch.queue import active_submission, require_idle
from rankingcnn.dispatch.slurm import gpu_on_node, run_on_slurm
from rankingcnn.dispatch.worker import task_for
from rankingcnn.documents import write_document
from rankingcnn.engines.finishing import finish, resume
from rankingcnn.errors import InputError
from rankingcnn.files import require_space
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Shapes, Weights, fit_weights, read_weights, write_weights
from rankingcnn.jobs import RECORD_FILE, WEIGHTS_FILE, Job, JobRecord, finished_record, is_claimed
from rankingcnn.nets import head_of
from rankingcnn.run import Run
from rankingcnn.shelf import claim_folders
from rankingcnn.status import job_status
from rankingcnn.watcher import DAY, spell_duration

log = logging.getLogger(__name__)

Records = Mapping[Job, JobRecord | None]

UNTIMED_ITERATIONS = 20  # timing so few would take about as long as running them


def parameter_shapes(run: Run, deploy: Message) -> Shapes:
    with run.engine.scorer(deploy, run.folder) as scorer:
        return scorer.shapes


def claim(run: Run, jobs: Sequence[Job]) -> Records:
    """Give each job its folder, and find those that are finished."""
    if not all(is_claimed(job.folder, job.fingerprint) for job in jobs):
        require_idle(run.folder)
    claim_folders(run.folder, [(job.folder, job.fingerprint) for job in jobs])
    return dict(zip(jobs, in_parallel(finished_record, (job.folder for job in jobs), at_once=1), strict=True))


def train(
    run: Run, claimed: Records, deploy: Message, title: str, following: tuple[int, int] = (0, 0)
) -> list[JobRecord]:
    """Finish the jobs. A later step's jobs and iterations a job, `following`, count towards the estimate."""
    jobs, records = list(claimed), dict(claimed)
    if pending := [job for job in jobs if records[job] is None]:
        shapes = parameter_shapes(run, deploy)
        _check(run, pending, shapes, head_of(deploy).name, title)
        for job in pending:
            job.write_prototxts()
        if run.settings.cluster or active_submission(run.folder):
            run.save()
            tasks = [task_for(run, [job], shapes, gpu_on_node(run.settings)) for job in pending]
            _follow(run, pending, title, partial(run_on_slurm, run, tasks))
        else:
            _train_here(run, pending, shapes, title, following)
        records |= {job: finished_record(job.folder) for job in pending}
    if lost := [job for job in jobs if records[job] is None]:
        raise lost[0].failure("its result is missing or damaged; the same command trains it again")
    return [record for record in records.values() if record]


def keep_untrained(run: Run, place: Path, identity: str, origin: str, make: Callable[[], Weights]) -> JobRecord:
    """A job whose weights need no training. They are made unless its folder has them."""
    folder = run.folder / place
    if (record := finished_record(folder)) is None or record.fingerprint != identity:
        require_idle(run.folder)
        weights = make()
        claim_folders(run.folder, [(folder, identity)])
        write_weights(folder / WEIGHTS_FILE, weights)
        record = JobRecord(fingerprint=identity, sha256=sha256(folder / WEIGHTS_FILE), engine=origin)
        write_document(folder / RECORD_FILE, record)
    run.save()
    return record


def _check(run: Run, jobs: Sequence[Job], shapes: Shapes, head: str, title: str) -> None:
    # Weights are copied where name and shape agree, so this proves that every layer but the head will be.
    for start in {(job.folder / job.start).resolve() for job in jobs if job.start}:
        fit_weights(read_weights(start), {name: blobs for name, blobs in shapes.items() if name != head}, start)
    # Each job has weights and a solver state, and a running one up to two older snapshots as well.
    weight_bytes = 4 * sum(math.prod(shape) for blobs in shapes.values() for shape in blobs)
    require_space(run.folder, weight_bytes * (2 * len(jobs) + 4 * min(len(jobs), 8)), title)


def _train_here(run: Run, jobs: Sequence[Job], shapes: Shapes, title: str, following: tuple[int, int]) -> None:
    reached = resume(run.engine, jobs, shapes)
    total, done, cards = sum(job.iterations for job in reached), sum(reached.values()), run.cards[: len(reached)]
    if done:
        log.info("Continuing %s from %s of %s iterations.", title, f"{done:,}", f"{total:,}")
    if total - done > UNTIMED_ITERATIONS:
        pace = partial(run.engine.seconds_per_iteration, next(iter(reached)))
        later = pace(following[0]) * math.prod(following) / len(run.cards[: following[0]]) if following[0] else 0
        _announce(run, title, pace(len(reached)) * (total - done) / len(cards), later)
    run.save()
    if len(cards) > 1:
        tasks = [task_for(run, list(reached)[n :: len(cards)], shapes, card) for n, card in enumerate(cards)]
        _follow(run, list(reached), title, partial(run_locally, tasks))
    elif reached:
        with run.watcher.task(f"Training {title}", total, done) as advance:
            finish(run.engine, reached, shapes, advance)


def _follow(run: Run, jobs: Sequence[Job], title: str, wait: Callable[[Callable[[], None]], None]) -> None:
    """Show the progress of other processes, from their logs."""

    def iterations() -> int:
        return sum(job_status(job.folder).iteration for job in jobs)

    with run.watcher.following(f"Training {title}", sum(job.iterations for job in jobs), iterations) as watch:
        wait(watch)


def _announce(run: Run, title: str, seconds: float, seconds_to_follow: float) -> None:
    following = f", and the rankers after it about {spell_duration(seconds_to_follow)}" if seconds_to_follow else ""
    log.info("On this machine, %s should take about %s%s.", title, spell_duration(seconds), following)
    if run.engine.gpu is None and seconds + seconds_to_follow > DAY:
        quicker = "A GPU is far quicker" if run.recipe.name == "cpu" else "RECIPE=cpu takes a few hours at most"
        if not run.watcher.confirm(f"That is over a day on a CPU. {quicker}. Start anyway?"):
            raise InputError(f"Not started, since it would take over a day. {quicker}; YES=1 (--yes) starts this run.")
