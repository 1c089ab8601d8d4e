"""The commands around a run's jobs: watching them, and doing them for another process."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.terminal import show
from rankingcnn.watcher import spell_duration


@click.command("status")
@shared.with_options(shared.run_option(), shared.JSON)
def status_command(run: Path, as_json: bool) -> None:
    """Show the state of each ranker and other net, and the time left."""
    from rankingcnn.report.tables import Table
    from rankingcnn.status import run_status, seconds_left

    jobs = run_status(run)
    left = seconds_left(jobs)
    if as_json:
        show(json.dumps({"jobs": list(map(asdict, jobs)), "seconds_left": left}, indent=2) + "\n")
        return
    summary = (
        ", ".join(f"{count} {state}" for state, count in Counter(job.state for job in jobs).items()) or "No job yet"
    )
    rows = [[job.job, job.state, f"{job.iteration:,} of {job.iterations:,}" * bool(job.iterations)] for job in jobs]
    note = f"{summary}. About {spell_duration(left)} of this training are left." if left else f"{summary}."
    show(Table("", "", ["job", "state", "iterations"], rows, note, 2).plain())


@click.command("work", hidden=True)
@click.argument("gpu")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("jobs", type=click.Path(path_type=Path), nargs=-1, required=True)
def work_command(gpu: str, run: Path, jobs: tuple[Path, ...]) -> None:
    from rankingcnn.dispatch.worker import work

    work(gpu, run, jobs)


COMMANDS = (status_command, work_command)
