"""The best recipe: training beside plain PyTorch, and raw photos to ages beside plain Haar's search for eyes."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from agefaces.images import find_images
from rankingcnn.bench.inputs import face_table
from rankingcnn.bench.timing import OURS, PEERS, Bench, Measurement, from_sizes, timed
from rankingcnn.bench.training import from_log
from rankingcnn.jobs import LOG_FILE
from rankingcnn.stages.planning import SINGLE_FOLDER


def measure(bench: Bench, photos: Path | None) -> Iterator[Measurement]:
    run, iterations = bench.folder / "best", bench.sized(200 if bench.gpu != "none" else 10, least=5)
    case, log, model = "Training ResNet-18 with shared rankers", run / SINGLE_FOLDER / LOG_FILE, run / "model"
    options = ("--run", run, "--recipe", "best", "--gpu", bench.gpu, "--engine", "torch")
    timed(*OURS, "pretrain", "--data", face_table(bench.folder, 300), *options)
    timing = timed(*OURS, "finetune", *options, "--iterations", iterations, "--out", model)
    yield from_log(case, "rankingcnn", log, 1, iterations, timing)
    timing = timed(*PEERS, "train", log.parent, bench.gpu)
    yield from_log(case, "plain PyTorch", log, 1, iterations, timing)
    if photos and len(files := find_images(photos)[: bench.sized(200)]) > 1:
        commands = {"rankingcnn": (*OURS, "predict", "--gpu", bench.gpu, model), "plain Haar": (*PEERS, "haar")}
        for contender, command in commands.items():
            timings = {count: timed(*command, *files[:count]) for count in (1, len(files))}
            yield from_sizes("Raw photos to ages with ResNet-18", contender, "photo", timings)
    shutil.rmtree(run)
