"""The predict command."""

import json
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.terminal import Terminal
from rankingcnn.errors import InputError


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@shared.with_options(shared.PHOTOS, *shared.ENGINE, shared.ALIGNED, shared.DETECTOR, shared.SEARCH, shared.JSON)
def predict_command(
    model: Path, photos: tuple[Path, ...], engine: str, gpu: str, as_json: bool, **options: Any
) -> None:
    """Estimate the age of each face in the photos, as CSV on standard output."""
    from agefaces.alignment import NO_FACE
    from agefaces.tables import format_table
    from rankingcnn.predictor import Prediction, Predictor

    with Predictor(model, engine, gpu) as predictor:
        predictions = predictor.predict(photos, watcher=Terminal(), **options)
    if as_json:
        click.echo(json.dumps([asdict(prediction) for prediction in predictions], indent=2))
    else:
        table = format_table([field.name for field in fields(Prediction)], map(astuple, predictions))
        click.echo(table.encode(errors="surrogateescape"), nl=False)
    failed = [prediction for prediction in predictions if prediction.age is None]
    if not predictions:
        raise InputError(f"There are no images in {', '.join(map(str, photos))}.")
    if len(failed) == len(predictions):
        hint = " If it is a face crop already, give --aligned." * (failed[0].status == NO_FACE)
        raise InputError(f"No photo got an age; {failed[0].image}: {failed[0].status}.{hint}")
    if failed:
        click.echo(f"{len(failed)} photo(s) got no age; their status says why.", err=True)
