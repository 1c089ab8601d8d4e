"""What a run has in Slurm's queue. It outlives the command that put it there."""

import subprocess
from pathlib import Path

from pydantic import BaseModel, Field

from rankingcnn.documents import read_document
from rankingcnn.errors import InputError, RunError

SLURM_FOLDER = "slurm"
SUBMISSION_FILE = f"{SLURM_FOLDER}/submission.json"


class Submission(BaseModel):
    name: str = Field(pattern=r"^rankingcnn-\w+$")  # unique, and written down before the array exists
    keys: list[str]  # of its tasks, in order

    def states(self) -> list[str]:
        """Of the tasks that wait or run. squeue needs no accounting database, as sacct would."""
        return _slurm("squeue", "--noheader", "--array", "--format=%T", f"--name={self.name}").split()

    def cancel(self) -> None:
        _slurm("scancel", f"--name={self.name}")


def active_submission(run_folder: Path) -> Submission | None:
    path = run_folder / SUBMISSION_FILE
    submission = read_document(path, Submission) if path.exists() else None
    try:
        return submission if submission and submission.states() else None
    except InputError:  # the run has moved to a machine without Slurm
        return None


def require_idle(run_folder: Path) -> None:
    if submission := active_submission(run_folder):
        raise RunError(
            f"Slurm is still working on {run_folder}, with other data or settings. Give the earlier ones to attach "
            f"again, or end that work with `scancel --name={submission.name}`."
        )


def _slurm(*command: str) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True)
    except FileNotFoundError:
        raise InputError(f"Slurm's {command[0]} is not on this machine. Use a login node, or CLUSTER=none.") from None
    if result.returncode:
        raise RunError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout
