"""The predict command."""

import json
from dataclasses import asdict, astuple, fields
from pathlib import Path

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.terminal import Terminal
from rankingcnn.errors import InputError


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("photos", type=click.Path(path_type=Path, readable=False), nargs=-1, required=True, metavar="PHOTO_OR_DIR...")
@shared.with_options(*shared.ENGINE, shared.ALIGNED, shared.SEARCH)
@click.option("--json", "as_json", is_flag=True, help="Write JSON, not CSV.")
def predict_command(
    model: Path, photos: tuple[Path, ...], engine: str, gpu: str, aligned: bool, search: bool, as_json: bool
) -> None:
    """Estimate the age in each face crop, as CSV on standard output."""
    from agefaces.tables import format_table
    from rankingcnn.predictor import Prediction, Predictor

    with Predictor(model, engine, gpu) as predictor:
        predictions = predictor.predict(photos, aligned=aligned, search=search, watcher=Terminal())
    if as_json:
        click.echo(json.dumps([asdict(prediction) for prediction in predictions], indent=2))
    else:
        table = format_table([field.name for field in fields(Prediction)], map(astuple, predictions))
        click.echo(table.encode(errors="surrogateescape"), nl=False)
    failed = [prediction for prediction in predictions if prediction.age is None]
    if not predictions:
        raise InputError(f"There are no images in {', '.join(map(str, photos))}.")
    if len(failed) == len(predictions):
        raise InputError(f"No photo got an age; {failed[0].image}: {failed[0].status}.")
    if failed:
        click.echo(f"{len(failed)} of {len(predictions)} photos got no age; their status says why.", err=True)
