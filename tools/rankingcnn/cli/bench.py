"""The bench command."""

from pathlib import Path

import click

from rankingcnn.cli import options as shared
from rankingcnn.errors import InputError

PARTS = ("training", "predicting", "lmdb", "aligning", "best")


@click.command("bench")
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Run this part alone. May be repeated.")
@shared.GPU
@click.option("--photos", type=shared.PATH, help="A folder of real photos, which aligning needs.")
@click.option("--scale", type=click.FloatRange(0.01, 10), default=1.0, help="Multiplies the sizes of the inputs.")
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), default="runs/bench.json", show_default=True)
@click.option("--show", is_flag=True, help="Measure nothing, and print the table of the file that --out names.")
def bench_command(only: tuple[str, ...], gpu: str, photos: Path | None, scale: float, out: Path, show: bool) -> None:
    """Time our commands beside Caffe, PyTorch, OpenVINO and ONNX Runtime."""
    from rankingcnn.bench.results import Results, to_markdown
    from rankingcnn.documents import read_document
    from rankingcnn.engines import has_torch

    if show:
        results = read_document(out, Results)
    elif not has_torch():
        raise InputError("The benchmark needs the `bench` extra. `make bench` sets it up.")
    else:
        from rankingcnn.bench.suite import run_benchmark

        results = run_benchmark(only or PARTS, gpu, scale, photos, out)
    click.echo(to_markdown(results), nl=False)
