"""The commands that use a finished model."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.terminal import Terminal, show
from rankingcnn.errors import InputError

MODEL = click.argument("model", type=click.Path(path_type=Path))


@click.command("predict")
@shared.with_options(MODEL, shared.PHOTOS, *shared.ENGINE, shared.ALIGNED, shared.DETECTOR, shared.SEARCH, shared.JSON)
@click.option("--older-than", type=click.IntRange(0), metavar="AGE", help="Add the probability of having turned AGE.")
@click.option("--annotate", type=click.Path(path_type=Path), metavar="DIR", help="Draw the ages on copies there.")
def predict_command(
    model: Path, photos: tuple[Path, ...], engine: str, gpu: str, as_json: bool, annotate: Path | None, **options: Any
) -> None:
    """Estimate the age of each face in the photos, as CSV on standard output."""
    from agefaces.alignment import NO_FACE
    from agefaces.tables import format_table
    from rankingcnn import annotation
    from rankingcnn.predictor import Predictor

    with Predictor(model, engine, gpu) as predictor:
        if annotate:
            annotation.claim_folder(annotate, photos)
        predictions = predictor.predict(photos, watcher=Terminal(), **options)
    if not predictions:
        raise InputError(f"There are no images in {', '.join(map(str, photos))}.")
    rows = list(map(asdict, predictions))
    for row in rows if options["older_than"] is None else ():
        del row["p_older"]
    show(json.dumps(rows, indent=2) + "\n" if as_json else format_table(list(rows[0]), (row.values() for row in rows)))
    if annotate:
        annotation.annotate(predictions, annotate)
    failed = [prediction for prediction in predictions if prediction.age is None]
    if len(failed) == len(predictions):
        hint = " If it is a face crop already, give --aligned." * (failed[0].status == NO_FACE)
        raise InputError(f"No photo got an age; {failed[0].image}: {failed[0].status}.{hint}")
    if failed:
        click.echo(f"{len(failed)} photo(s) got no age; their status says why.", err=True)


@click.command("export")
@MODEL
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), help="Default: <name of MODEL>.onnx.")
def export_command(model: Path, out: Path | None) -> None:
    """Write a model as ONNX, with its preprocessing and its vote counting inside."""
    from rankingcnn.engines import choose_engine
    from rankingcnn.ensemble_model import is_ensemble
    from rankingcnn.extras import require
    from rankingcnn.model import Model

    if is_ensemble(model):
        raise InputError(f"{model} is an ensemble. Its systems can be exported one by one.")
    opened, out = Model(model), out or Path(f"{model.resolve().name}.onnx")
    require("export")
    from rankingcnn.export import export

    export(opened, choose_engine("auto", "none", preferred="torch"), out)
    click.echo(f"Wrote {out}", err=True)


@click.command("adopt")
@click.argument("kind", type=click.Choice(["dex", "ds13k"]))
@click.argument("caffemodel", type=click.Path(path_type=Path))
@click.option("--mean", type=click.Path(path_type=Path), help="Its mean.binaryproto. Default: a value a channel.")
@click.option("--out", type=shared.PATH, help="The model folder. Default: weights/<kind>.")
def adopt_command(kind: str, caffemodel: Path, mean: Path | None, out: Path | None) -> None:
    """Make a model folder of your copy of the published DEX or DS13K."""
    from rankingcnn.adoption import adopt
    from rankingcnn.engines import choose_engine

    adopt(kind, caffemodel, mean, choose_engine("auto", "none", preferred="torch"), out := out or Path("weights", kind))
    click.echo(f"The model is in {out}.", err=True)


COMMANDS = (predict_command, export_command, adopt_command)
