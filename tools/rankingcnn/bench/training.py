"""Training the paper's ranker: `finetune` on each engine, and a plain PyTorch loop on the same files."""

import re
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from agefaces.parallel import count_cores
from rankingcnn.bench.inputs import RECIPE, face_table, paper_net, random_weights
from rankingcnn.bench.timing import OURS, PEERS, Bench, Measurement, Timing, timed
from rankingcnn.engines.caffe.launcher import is_user_supplied
from rankingcnn.engines.torch.device import open_device
from rankingcnn.formats.weights import write_weights
from rankingcnn.jobs import LOG_FILE
from rankingcnn.stages.planning import RANKERS_FOLDER

PACE = re.compile(r"Iteration [1-9]\d* \((\S+) iter/s")
GROUP = re.compile(r"in a group of (\d+)")


def measure(bench: Bench) -> Iterator[Measurement]:
    device, base = open_device(bench.gpu), bench.folder / "base.caffemodel"
    write_weights(base, random_weights(paper_net()[1]))
    engines = {"rankingcnn": ["--engine", "torch", "--precision", "float32"]}
    if device.has_bfloat16:
        engines["rankingcnn, bfloat16"] = ["--engine", "torch", "--precision", "bfloat16"]
    if not device.is_gpu or is_user_supplied():
        engines["Caffe"] = ["--engine", "caffe"]
    iterations = bench.sized(200 if device.is_gpu else 15, least=5)
    many = 50 if device.is_gpu else min(count_cores(), 8)  # Caffe is at its best with a process a core
    for images, rankers in ((bench.sized(500, 200), 1), (bench.sized(5000, 300), many)):
        case, run = f"Training {rankers} ranker(s) on {images:,} images", bench.folder / "run"
        options = ["--run", run, "--recipe", RECIPE, "-k", rankers]
        timed(*OURS, "prepare", face_table(bench.folder, images), *options)
        options += ["--base", base, "--gpu", bench.gpu, "--iterations", iterations, "--out", run / "model"]
        for contender, engine in engines.items():
            for earlier in (RANKERS_FOLDER, "model"):
                shutil.rmtree(run / earlier, ignore_errors=True)
            timing = timed(*OURS, "finetune", *options, *engine)
            log = min((run / RANKERS_FOLDER).glob(f"*/{LOG_FILE}"))
            group = GROUP.search(log.read_text())
            at_once = int(group[1]) if group else 1 if device.is_gpu else rankers
            yield from_log(case, contender, log, at_once, rankers * iterations, timing)
        timing = timed(*PEERS, "train", log.parent, bench.gpu, "float32")
        yield from_log(case, "plain PyTorch", log, 1, iterations, timing)
        shutil.rmtree(run)


def from_log(case: str, contender: str, log: Path, at_once: int, steps: int, timing: Timing) -> Measurement:
    """The median of the logged paces after the first, which holds the warm-up."""
    seconds = 1 / statistics.median(map(float, PACE.findall(log.read_text())[1:])) / at_once
    return Measurement(
        case=case,
        contender=contender,
        unit="step",
        steady_ms=1000 * seconds,
        start_up_s=max(0, timing.seconds - steps * seconds),
        peak_gb=timing.peak_gb,
    )
