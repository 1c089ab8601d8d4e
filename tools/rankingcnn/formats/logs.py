"""The loss lines of a training log, which both engines write in Caffe's form."""

import re
from pathlib import Path

LOSS_LINE = re.compile(r"Iteration (\d+) \([^)]*\), loss = (\S+)\n")
PACE_OR_GROUP = re.compile(r"Iteration (\d+) \(([\d.e+-]+) iter/s|from iteration (\d+), in a group of (\d+)")


def read_log(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def training_seconds(text: str) -> float:
    """From the logged paces. Where jobs train in a group, each takes its share of the time.

    >>> training_seconds("from iteration 0, in a group of 2\\n" + loss_line(20, 4, 0.5) + loss_line(40, 2, 0.5))
    7.5
    """
    seconds, reached, group = 0.0, 0, 1
    for iteration, pace, start, members in PACE_OR_GROUP.findall(text):
        if start:
            reached, group = int(start), int(members)
        else:
            seconds += max(0, int(iteration) - reached) / float(pace) / group if float(pace) > 0 else 0
            reached = int(iteration)
    return seconds


def latest_pace(text: str) -> tuple[int, float]:
    """The last logged iteration, and the iterations a second before it."""
    paces = [(int(iteration), float(pace)) for iteration, pace, start, _ in PACE_OR_GROUP.findall(text) if not start]
    return paces[-1] if paces else (0, 0)


def parse_losses(text: str) -> dict[int, float]:
    """Training loss by iteration. Where a resumed job repeats an iteration, the later value counts."""
    return {int(iteration): float(loss) for iteration, loss in LOSS_LINE.findall(text)}


def loss_line(iteration: int, per_second: float, loss: float) -> str:
    return f"Iteration {iteration} ({per_second:g} iter/s), loss = {loss:g}\n"
