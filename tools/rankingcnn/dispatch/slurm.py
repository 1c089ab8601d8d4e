"""Tasks as a Slurm array, through submitit."""

import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rankingcnn.dispatch.queue import SLURM_FOLDER, SUBMISSION_FILE, Submission, active_submission, require_idle
from rankingcnn.dispatch.tasks import Task, interrupt
from rankingcnn.documents import write_document
from rankingcnn.errors import RunError
from rankingcnn.extras import require
from rankingcnn.run import Run
from rankingcnn.settings import Settings

log = logging.getLogger(__name__)

MAX_REQUEUES = 1000
MAX_POLL_SECONDS = 30  # a controller serves many people, so a long job asks it rarely
MAX_FAULTS = 20


class _Resumable:
    """What a node runs. submitit calls `checkpoint` before a time limit or pre-emption, and then requeues it."""

    def __init__(self, task: Task, receipt: Path) -> None:
        self._task, self._receipt = task, receipt

    def __call__(self) -> None:
        with closing(self._task.start()) as self._child:
            while self._child.process.poll() is None:
                time.sleep(0.2)
        if self._child.process.returncode:
            raise self._task.failure()
        self._receipt.touch()

    def checkpoint(self) -> Any:
        import submitit

        if hasattr(self, "_child"):
            interrupt(self._child)
        return submitit.helpers.DelayedSubmission(_Resumable(self._task, self._receipt))


def gres(settings: Settings) -> str | None:
    """A card's number means nothing on another machine, so it asks for one card a task."""
    return settings.gres or ("gpu:1" if settings.gpu[0].isdecimal() else None)


def gpu_on_node(settings: Settings) -> str:
    """Slurm shows a task its own card as number 0. A task must not take one that it was not given."""
    return "0" if "gpu" in (gres(settings) or "") else "none"


def run_on_slurm(run: Run, tasks: Sequence[Task], watch: Callable[[], None]) -> None:
    """Submit the tasks, or attach to the array that has them, and wait for it."""
    folder = (run.folder / SLURM_FOLDER).resolve()
    submission = active_submission(run.folder)
    if submission and {task.key for task in tasks} & set(submission.keys):
        log.info("Attached to the Slurm array %s.", submission.name)
    else:
        require_idle(run.folder)
        submission = _submit(run, folder, tasks)
    try:
        _wait(submission, watch)
    except KeyboardInterrupt:
        if run.watcher.consent("\nCancel the Slurm jobs? Otherwise they go on"):
            submission.cancel()
        else:
            log.info("The jobs go on. The same command attaches again; `scancel --name=%s` ends them.", submission.name)
        raise
    (run.folder / SUBMISSION_FILE).unlink()
    for task in (task for task in tasks if task.key in submission.keys):
        if not _receipt(folder, submission, task).exists():
            raise task.failure(f", and Slurm's are in {folder / submission.name}")
    if others := [task for task in tasks if task.key not in submission.keys]:
        run_on_slurm(run, others, watch)


def _submit(run: Run, folder: Path, tasks: Sequence[Task]) -> Submission:
    require("slurm")
    import submitit

    wishes = run.settings
    submission = Submission(name=f"rankingcnn-{secrets.token_hex(6)}", keys=[task.key for task in tasks])
    submission.states()  # fails plainly where there is no Slurm
    (folder / submission.name).mkdir(parents=True)
    write_document(run.folder / SUBMISSION_FILE, submission)
    executor = submitit.SlurmExecutor(folder / submission.name, max_num_timeout=MAX_REQUEUES)
    options = {"partition": wishes.partition, "gres": gres(wishes), "time": wishes.minutes}
    executor.update_parameters(
        job_name=submission.name,
        additional_parameters={"requeue": True, **dict(option.partition("=")[::2] for option in wishes.sbatch)},
        **{name: value for name, value in options.items() if value},
    )
    try:
        with executor.batch():
            for task in tasks:
                executor.submit(_Resumable(task, _receipt(folder, submission, task)))
    except submitit.core.utils.FailedJobError as error:
        raise RunError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
    log.info(
        "Submitted %d task(s) as %s. You can log out; the same command attaches again.", len(tasks), submission.name
    )
    return submission


def _wait(submission: Submission, watch: Callable[[], None]) -> None:
    started, faults = time.monotonic(), 0
    while True:
        time.sleep(min(MAX_POLL_SECONDS, 0.5 + (time.monotonic() - started) / 20))
        watch()
        try:
            if not submission.states():
                return
            faults = 0
        except RunError:  # a busy controller does not mean that the jobs have ended
            if (faults := faults + 1) == MAX_FAULTS:
                raise


def _receipt(folder: Path, submission: Submission, task: Task) -> Path:
    return folder / submission.name / f"task_{submission.keys.index(task.key)}.done"
