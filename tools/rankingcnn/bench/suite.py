"""Runs the parts of the benchmark, and measures the machine's arithmetic limit."""

import datetime
import logging
import math
import platform
import time
from collections.abc import Collection
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from agefaces.parallel import count_cores
from rankingcnn.bench import best, predicting, preparing, training
from rankingcnn.bench.inputs import RECIPE, paper_net
from rankingcnn.bench.results import Results
from rankingcnn.bench.timing import Bench
from rankingcnn.documents import read_document, write_document
from rankingcnn.engines.torch.device import Device, open_device
from rankingcnn.files import require_space
from rankingcnn.recipe import load_recipe

log = logging.getLogger(__name__)

NEEDED_BYTES = 9e9


def run_benchmark(parts: Collection[str], gpu: str, scale: float, photos: Path | None, out: Path) -> Results:
    device = open_device(gpu)
    results = _describe(device)
    if out.exists() and (earlier := read_document(out, Results)).machine == results.machine:
        results.measurements = earlier.measurements  # so that the parts can be run one at a time
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="rankingcnn-bench-") as folder:
        require_space(Path(folder), NEEDED_BYTES * scale, "the benchmark")
        bench = Bench(Path(folder), str(device.where.index) if device.is_gpu else "none", scale)
        measures = {
            "training": training.measure(bench),
            "predicting": predicting.measure(bench),
            "best": best.measure(bench, photos),
            "lmdb": preparing.measure_lmdb(bench),
        }
        if photos:
            measures["aligning"] = preparing.measure_alignment(bench, photos)
        elif "aligning" in parts:
            log.warning("Aligning is left out, since it needs real photos: give --photos.")
        for measurement in (each for part in measures if part in parts for each in measures[part]):
            log.info("{case}, {contender}: {steady_ms:.2f} ms/{unit}.".format_map(vars(measurement)))
            results.add(measurement)
            write_document(out, results)
    return results


def _describe(device: Device) -> Results:
    deploy, net = paper_net()
    shapes = net.parameter_shapes()
    products = [  # each output of a layer takes one multiplication and one addition for each of its weights
        2e-9 * math.prod(net.shapes[net.blobs[layer.top[0]]]) * math.prod(shapes[layer.name][0][1:])
        for layer in deploy.layer
        if layer.name in shapes
    ]
    precisions = [torch.float32] + [torch.bfloat16] * device.has_bfloat16
    return Results(
        date=datetime.date.today().isoformat(),
        device=torch.cuda.get_device_name(device.where) if device.is_gpu else _processor(),
        cores=count_cores(),
        bfloat16=device.has_bfloat16,
        versions={name: version(name) for name in ("torch", "openvino", "onnxruntime") if find_spec(name)},
        gflops={str(dtype).removeprefix("torch."): _peak_gflops(device, dtype) for dtype in precisions},
        forward_gflop=sum(products),
        # Going backward takes two more products a layer, but the first layer needs no gradient of the image.
        step_gflop=load_recipe(RECIPE).batch_size * (3 * sum(products) - products[0]),
    )


def _processor() -> str:
    abilities = torch.cpu.get_capabilities()
    return f"{abilities.get('cpu_name') or platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def _peak_gflops(device: Device, dtype: torch.dtype) -> float:
    side, best = 8192 if device.is_gpu else 2048, math.inf
    matrix = torch.randn(side, side, device=device.where).to(dtype)
    for _ in range(15):
        device.wait()
        started = time.perf_counter()
        torch.mm(matrix, matrix)
        device.wait()
        best = min(best, time.perf_counter() - started)
    return 2e-9 * side**3 / best
