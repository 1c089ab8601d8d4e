"""The commands that look at data without training on it."""

import json
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rankingcnn.cli import options as shared
from rankingcnn.cli.terminal import Terminal, show
from rankingcnn.errors import InputError

if TYPE_CHECKING:
    from agefaces.detectors import DetectorName
    from agefaces.inspection import Inspection

BAR_WIDTH, MOST_BARS = 50, 30


@click.command("inspect")
@click.argument("data", type=click.Path(path_type=Path))
@shared.JSON
def inspect_command(data: Path, as_json: bool) -> None:
    """Say what a data set holds, and what would be skipped."""
    from agefaces.inspection import inspect
    from agefaces.readers import read_data_set
    from agefaces.survey import survey

    found = read_data_set(data)
    with Terminal().task("Checking the images", len(found.records)) as advance:
        facts = inspect(found, survey(found.records, advance))
    text = json.dumps(asdict(facts), indent=2) if as_json else "\n".join(_describe(facts))
    show(f"{text}\n")


def _describe(facts: Inspection) -> list[str]:
    lines = [
        f"Layout      {facts.layout}",
        f"Terms       {facts.terms}",
        f"Images      {facts.images:,} readable, of {facts.labelled:,} labelled",
        f"Subjects    {f'{facts.subjects:,}' if facts.subjects else 'not named'}",
        f"Duplicates  {facts.duplicates:,} surplus copies, {facts.identical:,} of them equal byte for byte",
    ]
    if facts.splits:
        sizes = ", ".join(f"{count:,} {split}" for split, count in facts.splits.items())
        lines.append(f"Own split   {sizes}; {facts.leaks:,} test images repeat a training image or person")
    for reason, count in facts.skipped.items():
        lines += [f"Skipped     {count:,}, {reason}", *(f"              {name}" for name in facts.examples[reason])]
    if not facts.ages:
        return lines
    lines += ["", "Ages" if facts.images else "Ages in the list, since no image can be read"]
    years, bars = 1 if max(facts.ages) - min(facts.ages) < MOST_BARS else 5, Counter[int]()
    for age, count in facts.ages.items():
        bars[age - age % years] += count
    for start in range(min(bars), max(bars) + 1, years):
        label = f"{start}-{start + years - 1}" if years > 1 else start
        lines.append(f"{label:>9} {bars[start]:>8,} {'#' * -(-BAR_WIDTH * bars[start] // max(bars.values()))}")
    table = {sex: list(bands.values()) for sex, bands in facts.sex_by_age.items()}
    totals = [sum(column) for column in zip(*table.values(), strict=True)]
    lines += ["", " " * 9 + "".join(f"{band:>9}" for band in (*next(iter(facts.sex_by_age.values())), "all"))]
    for sex, counts in (*table.items(), ("all", totals)):
        lines.append(f"{sex:>9}" + "".join(f"{count:>9,}" for count in (*counts, sum(counts))))
    return lines


@click.command("align")
@shared.PHOTOS
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The folder for the crops and faces.csv.")
@click.option("--recipe", metavar="NAME|FILE", help="Use this recipe's size and detector. Default: 256, mediapipe.")
@click.option("--model", type=click.Path(path_type=Path), help="Use this model's size, framing and detector.")
@shared.with_options(shared.DETECTOR, shared.SHEET)
@click.option("--cache/--no-cache", default=True, help="Remember the eyes of each photo. Default: yes.")
def align_command(
    photos: tuple[Path, ...],
    out: Path,
    recipe: str | None,
    model: Path | None,
    detector: DetectorName | None,
    sheet: bool,
    cache: bool,
) -> None:
    """Find the faces in photos, and write a crop of each."""
    from agefaces.alignment import Aligner
    from agefaces.framing import WHOLE_HEAD
    from agefaces.images import OK
    from rankingcnn.cropping import TABLE_FILE, write_crops
    from rankingcnn.model import Model
    from rankingcnn.recipe import load_recipe

    if model and recipe:
        raise InputError("Give --model or --recipe, not both.")
    aligner = Model(model).aligner() if model else Aligner(256, WHOLE_HEAD, "mediapipe")
    if recipe:
        chosen = load_recipe(recipe)
        aligner = replace(aligner, size=chosen.image_size, detector=chosen.detector)
    aligner = replace(aligner, detector=detector or aligner.detector, knows_crops=False)
    with aligner.remembering() if cache else nullcontext(aligner) as ready:
        statuses = write_crops(photos, out, ready, sheet, Terminal())
    faces = statuses.pop(OK, 0)
    failures = "".join(f"; {count:,} photo(s): {reason}" for reason, count in statuses.items())
    if not faces:
        raise InputError(f"No face was cropped{failures}. See {out / TABLE_FILE}")
    click.echo(f"Cropped {faces:,} face(s){failures}. See {out / TABLE_FILE}", err=True)


COMMANDS = (inspect_command, align_command)
