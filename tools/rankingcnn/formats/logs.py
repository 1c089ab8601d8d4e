"""The loss lines of a training log, which both engines write in Caffe's form."""

import re

LOSS_LINE = re.compile(r"Iteration (\d+) \([^)]*\), loss = (\S+)\n")


def parse_losses(text: str) -> dict[int, float]:
    """Training loss by iteration. Where a resumed job repeats an iteration, the later value counts."""
    return {int(iteration): float(loss) for iteration, loss in LOSS_LINE.findall(text)}


def loss_line(iteration: int, per_second: float, loss: float) -> str:
    return f"Iteration {iteration} ({per_second:g} iter/s), loss = {loss:g}\n"
