"""Timing whole commands, as a user would wait for them."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from rankingcnn.errors import RunError

OURS = (sys.executable, "-m", "rankingcnn")
PEERS = (sys.executable, "-m", "rankingcnn.bench.peers")
# A small process of its own, because a child's peak memory starts from that of its parent.
STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Measurement(BaseModel):
    case: str
    contender: str
    unit: str
    steady_ms: float  # for each unit
    start_up_s: float
    one_photo_s: float | None = None
    peak_gb: float  # of the largest process


@dataclass(frozen=True)
class Bench:
    folder: Path
    gpu: str  # a number, or none
    scale: float  # multiplies the size of every input

    def sized(self, count: int, least: int = 2) -> int:
        return max(least, round(count * self.scale))


class Timing(NamedTuple):
    seconds: float
    peak_gb: float


def timed(*command: object) -> Timing:
    # These make OpenBLAS pass over the CPU's best kernels, which would flatter us against Caffe.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    words = list(map(str, command))
    result = subprocess.run([sys.executable, "-S", "-c", STOPWATCH, *words], capture_output=True, env=environment)
    if result.returncode:
        raise RunError(f"`{' '.join(words[:8])}` failed:\n{result.stderr.decode(errors='replace')[-2000:]}")
    seconds, peak = map(float, result.stdout.split())
    return Timing(seconds, peak / (1e9 if sys.platform == "darwin" else 1e6))


def from_sizes(case: str, contender: str, unit: str, timings: dict[int, Timing]) -> Measurement:
    """The steady state is the slope between the two largest inputs, and start-up is the rest."""
    small, large = sorted(timings)[-2:]
    slope = (timings[large].seconds - timings[small].seconds) / (large - small)
    return Measurement(
        case=case,
        contender=contender,
        unit=unit,
        steady_ms=1000 * slope,
        start_up_s=max(0, timings[small].seconds - small * slope),
        one_photo_s=timings[1].seconds if 1 in timings else None,
        peak_gb=max(timing.peak_gb for timing in timings.values()),
    )
