"""The best recipes: training beside plain PyTorch, and raw photos to ages beside plain Haar's search for eyes."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from agefaces.images import find_images
from rankingcnn.bench.inputs import face_table
from rankingcnn.bench.timing import OURS, PEERS, Bench, Measurement, from_sizes, timed
from rankingcnn.bench.training import from_log
from rankingcnn.engines.torch.device import open_device
from rankingcnn.jobs import LOG_FILE
from rankingcnn.stages.planning import SINGLE_FOLDER


def measure(bench: Bench, photos: Path | None) -> Iterator[Measurement]:
    for recipe in ("best", "best_resnet18"):
        yield from _measure_recipe(bench, recipe, find_images(photos)[: bench.sized(200)] if photos else [])


def _measure_recipe(bench: Bench, recipe: str, photos: list[Path]) -> Iterator[Measurement]:
    run, iterations = bench.folder / recipe, bench.sized(200 if bench.gpu != "none" else 10, least=5)
    log, model = run / SINGLE_FOLDER / LOG_FILE, run / "model"
    options = ("--run", run, "--recipe", recipe, "--gpu", bench.gpu, "--engine", "torch")
    timed(*OURS, "pretrain", "--data", face_table(bench.folder, 300), *options)
    for precision in ["float32"] + ["bfloat16"] * open_device(bench.gpu).has_bfloat16:
        case = f"Training {recipe} in {precision}"
        for earlier in (log.parent, model):
            shutil.rmtree(earlier, ignore_errors=True)
        timing = timed(
            *OURS, "finetune", *options, "--precision", precision, "--iterations", iterations, "--out", model
        )
        yield from_log(case, "rankingcnn", log, 1, iterations, timing)
        timing = timed(*PEERS, "train", log.parent, bench.gpu, precision)
        yield from_log(case, "plain PyTorch", log, 1, iterations, timing)
    if len(photos) > 1:
        commands = {"rankingcnn": (*OURS, "predict", "--gpu", bench.gpu, model), "plain Haar": (*PEERS, "haar")}
        for contender, command in commands.items():
            timings = {count: timed(*command, *photos[:count]) for count in (1, len(photos))}
            yield from_sizes(f"Raw photos to ages with {recipe}", contender, "photo", timings)
    shutil.rmtree(run)
