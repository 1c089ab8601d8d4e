"""The commands that compare methods: on a run, or on anyone's predictions."""

import json
from pathlib import Path
from typing import Any

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.options import run_option, with_options
from rankingcnn.cli.steps import opened
from rankingcnn.cli.terminal import show


@click.command("compare")
@with_options(run_option(), shared.DATA, *shared.FINETUNE)
@click.option("--methods", metavar="NAME,...", default="", help="Default: all. docs/compare.md names them.")
@click.option("--baseline-iterations", type=shared.COUNT, help="For each trial of a net. Default: two rankers'.")
def compare_command(methods: str, **options: Any) -> None:
    """Run the paper's baselines on the run's split, and add them to its predictions and report."""
    from rankingcnn.compare.study import compare
    from rankingcnn.report.scores import score_tables
    from rankingcnn.scoring import score

    with opened(**options) as run:
        table = compare(run, methods.replace(",", " ").split())
    show(score_tables(score(table))[0].plain())


@click.command("score")
@click.argument("table", type=click.Path(path_type=Path))
@with_options(shared.BALANCE_AGES, shared.JSON)
def score_command(table: Path, balance_ages: bool, as_json: bool) -> None:
    """Give the metrics of a predictions table: a column `age`, and one for each method."""
    from rankingcnn.predictions import read_predictions
    from rankingcnn.report.scores import score_tables
    from rankingcnn.scoring import score

    scores = score(read_predictions(table), balance_ages)
    show(json.dumps(scores, indent=2) + "\n" if as_json else "\n".join(each.plain() for each in score_tables(scores)))


COMMANDS = (compare_command, score_command)
