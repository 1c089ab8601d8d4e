"""The commands that work on a run. They import on use, so that --help is quick."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.options import run_option, with_options
from rankingcnn.cli.terminal import Terminal
from rankingcnn.errors import InputError

if TYPE_CHECKING:
    from rankingcnn.run import Run


def opened(run: Path, yes: bool = False, **options: Any) -> AbstractContextManager[Run]:
    from rankingcnn.run import open_run

    return open_run(run, shared.given(options), Terminal(yes))


@click.command("prepare")
@click.argument("data", type=shared.PATH, required=False)
@with_options(run_option(), *shared.PREPARE, shared.SHEET)
def prepare_command(sheet: bool, **options: Any) -> None:
    """Align and split DATA, and write its LMDBs and mean."""
    from agefaces.sheet import SHEET_FILE
    from rankingcnn.files import write_whole
    from rankingcnn.stages.planning import label_thresholds
    from rankingcnn.stages.prepare import prepare

    with opened(**options) as run:
        data = prepare(run)
        thresholds = label_thresholds(run, data)
        if sheet:
            write_whole(run.folder / SHEET_FILE, data.store.sheet())
        run.save()
        click.echo(f"The data for {len(thresholds)} rankers is ready in {run.folder}.", err=True)


@click.command("pretrain")
@with_options(run_option(), shared.DATA, *shared.PRETRAIN)
@click.option("--iterations", "base_iterations", type=shared.COUNT, help="Default: the recipe's.")
def pretrain_command(**options: Any) -> None:
    """Train the base net on age groups."""
    from rankingcnn.stages.members import member_runs
    from rankingcnn.stages.planning import label_thresholds
    from rankingcnn.stages.prepare import prepare
    from rankingcnn.stages.pretrain import pretrain

    with opened(**options) as run:
        data = prepare(run)
        for part, own in member_runs(run, data) if run.recipe.members else [(run, data)]:
            pretrain(part, own, len(label_thresholds(part, own)))


@click.command("finetune")
@with_options(run_option(), shared.DATA, *shared.FINETUNE)
def finetune_command(**options: Any) -> None:
    """Train a ranker for each threshold, and write the model folder."""
    from rankingcnn.stages.finetune import finetune
    from rankingcnn.stages.prepare import prepare

    with opened(**options) as run:
        finetune(run, prepare(run))


def _evaluate(search: bool, **options: Any) -> None:
    from rankingcnn.stages.evaluate import evaluate

    with opened(**options) as run:
        evaluate(run, search)


@click.command("evaluate")
@click.argument("model", type=click.Path(path_type=Path), required=False)
@with_options(run_option(), shared.DATA, *shared.FINETUNE, shared.SEARCH)
def evaluate_command(model: Path | None, search: bool, **options: Any) -> None:
    """Predict the test images, and write the table, metrics and report.

    With MODEL, test that finished model on --data. The results then go to --out or --run, by default
    to runs/<model>_on_<data>.
    """
    if model is None:
        _evaluate(search, **options)
        return
    from rankingcnn.settings import Settings
    from rankingcnn.stages.transfer import evaluate_elsewhere

    typed = shared.given(options)
    folder = typed.pop("out", typed.pop("run", None))
    if unfit := sorted(typed.keys() - {"data", "ages", "aligned", "detector", "engine", "gpu", "yes"}):
        raise InputError(f"--{unfit[0].replace('_', '-')} shapes training, and {model} is finished.")
    typed.pop("yes", None)
    evaluate_elsewhere(model, Settings(**typed), folder, search, Terminal())


@click.command("crossval")
@with_options(run_option(), shared.DATA, *shared.FINETUNE, shared.SEARCH)
def crossval_command(search: bool, **options: Any) -> None:
    """Train and evaluate all five folds, and give their mean and spread."""
    from rankingcnn.stages.crossval import cross_validate

    if "fold" in shared.given(options):
        raise InputError("crossval runs every fold. For one alone, give --fold to `evaluate`.")
    with opened(**options) as run:
        cross_validate(run, search)


@click.command("demo")
@with_options(run_option("runs/demo"), *shared.FINETUNE, shared.SEARCH)
def demo_command(**options: Any) -> None:
    """Run the whole job on drawn faces, in a few minutes."""
    _evaluate(**options)


COMMANDS = (demo_command, prepare_command, pretrain_command, finetune_command, evaluate_command, crossval_command)
