"""The commands of the second paper: the study, and ensembles over any table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.options import FORGET, run_option, with_options
from rankingcnn.cli.terminal import Terminal, show
from rankingcnn.errors import InputError


def _paths(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[Path]:
    """make passes several data sets as one value. A path that really has commas or spaces stays whole."""
    paths: list[Path] = []
    for value in (value for value in values if value != FORGET):
        readings = ([value], value.split(","), value.split())
        whole = (words for words in readings if all(Path(word.strip()).expanduser().exists() for word in words))
        paths += (Path(word.strip()).expanduser().resolve() for word in next(whole, value.split(",")))
    return list(dict.fromkeys(paths))


def _named_paths(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, Path]:
    pairs = [value.partition("=") for value in values if value != FORGET]
    if not all(map(all, pairs)):
        raise click.BadParameter("Give a system's name and its model folder as NAME=MODEL.")
    return {name: Path(path).expanduser().resolve() for name, _, path in pairs}


def _per_age(text: str) -> object:
    return text if text == "smallest" else shared.parse_count(text)


MODELS = click.option(
    "--model", "models", multiple=True, callback=_named_paths, metavar="NAME=MODEL", help="A system's model folder."
)


@click.command("borderline")
@run_option("runs/borderline")
@click.option("--data", multiple=True, callback=_paths, metavar="PATH,...", help="Data sets. Default: drawn faces.")
@click.option("--recipe", metavar="NAME|FILE", help="The systems to train: cpu (default with data), paper, or a file.")
@click.option("--ages", type=shared.AGES, help="Default: 0-25.")
@click.option("--per-age", type=_per_age, metavar="N|smallest", help="The most photos an age. Default: 492.")
@click.option("--borderline", type=click.IntRange(1, 120), help="The first adult age. Default: 18.")
@click.option(
    "--miss-rate",
    type=click.FloatRange(0, 0.5, min_open=True),
    help="The share of minors that may pass. Default: 0.01.",
)
@MODELS
@click.option("--import", "imports", multiple=True, callback=_paths, metavar="TABLE", help="Other systems' estimates.")
@click.option(
    "--service", "services", multiple=True, type=click.Choice(["aws", "azure", FORGET]), help="Uploads faces."
)
@click.option("--upload", type=click.IntRange(0), metavar="N", help="Agree to send up to N faces to each service.")
@click.option("--per-minute", type=click.FloatRange(0.1), help="Requests to a service. Default: its lowest limit.")
@click.option("--out", type=shared.PATH, help="The ensemble's folder. Default: weights/<name of the run>.")
@with_options(shared.SEED, shared.ALIGNED, *shared.TRAINING_ENGINE, shared.YES)
def borderline_command(run: Path, upload: int | None, per_minute: float | None, yes: bool, **options: Any) -> None:
    """Study how often systems and their ensembles take a minor for an adult."""
    from rankingcnn.borderline.exhibits import decision_table, error_table
    from rankingcnn.borderline.study import run_study

    options["services"] = sorted(set(options["services"]) - {FORGET})
    if options["recipe"] and Path(options["recipe"]).is_file():
        options["recipe"] = str(Path(options["recipe"]).resolve())
    findings = run_study(run, shared.given(options), (upload, per_minute), Terminal(yes))
    show(f"{error_table(findings).plain()}\n{decision_table(findings).plain()}")
    if findings["contest"]:
        show(
            "\nThe best ensemble, {ensemble}, {verdict} the best single system, {single}.\n".format_map(
                findings["contest"]
            )
        )


@click.command("ensemble")
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), required=True, help="The new table, as CSV.")
@click.option("--systems", metavar="NAME,...", help="The columns to combine. Default: all.")
@click.option(
    "--save", type=shared.PATH, help="Keep the best ensemble here for `predict`. Each system needs a --model."
)
@with_options(MODELS, shared.BALANCE_AGES, shared.SEED)
def ensemble_command(
    table: Path,
    out: Path,
    systems: str | None,
    save: Path | None,
    models: dict[str, Path],
    balance_ages: bool,
    seed: int | None,
) -> None:
    """Add three ensembles to a predictions table, by 10-fold cross-validation grouped by subject."""
    from rankingcnn.ensemble_model import save_ensemble
    from rankingcnn.ensembles import ENSEMBLES, cross_validate
    from rankingcnn.model import Model
    from rankingcnn.predictions import read_predictions

    if out.suffix.lower() == ".xlsx" or (out.exists() and table.exists() and out.samefile(table)):
        raise InputError("--out is written as a plain CSV file. Give it a name of its own that ends in .csv.")
    whole = read_predictions(table)
    names = (
        [name.strip() for name in systems.split(",")] if systems else [n for n in whole.methods if n not in ENSEMBLES]
    )
    if not names or not set(names) <= whole.methods.keys():
        raise InputError(f"Name systems among the table's columns: {', '.join(whole.methods)}.")
    if save and (lacking := [name for name in names if name not in models]):
        raise InputError(f"To answer for new photos, the ensemble needs --model {lacking[0]}=<its model folder>.")
    opened = {name: Model(models[name]) for name in names if save}
    chosen = replace(whole, methods={name: whole.methods[name] for name in names})
    held_out = cross_validate(chosen, balance_ages, seed or 0)
    out.parent.mkdir(parents=True, exist_ok=True)
    whole.adding(held_out).write(out)
    click.echo(f"Added {', '.join(ENSEMBLES)} over {', '.join(names)}. `score` judges {out}", err=True)
    if save:
        method = save_ensemble(save, chosen, held_out, opened, balance_ages, seed or 0)
        click.echo(f"The {method} ensemble is in {save}.", err=True)


COMMANDS = (borderline_command, ensemble_command)
