"""Choosing a setting on the validation images, and what a tuned method hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rankingcnn.ranking import Reals, Votes

STEP = 4
MAX_TRIALS = 6


@dataclass(frozen=True)
class Outcome:
    setting: str
    validation_mae: float
    estimates: Reals  # of the test images
    training_seconds: float
    testing_seconds: float
    votes: Votes = field(default_factory=lambda: np.empty((0, 0), bool))
    trials: int = 1


def climb(error: Callable[[float], float], start: float) -> dict[float, float]:
    """The errors of settings a factor of four apart, tried until the best has a worse one on each side.

    >>> list(climb(lambda setting: abs(setting - 20), 1))
    [1, 0.25, 4, 16, 64]
    """
    errors = {start: error(start)}
    while len(errors) < MAX_TRIALS:
        best = min(errors, key=lambda setting: (errors[setting], setting))
        untried = [setting for setting in (best / STEP, best * STEP) if setting not in errors]
        if not untried:
            break
        errors[untried[0]] = error(untried[0])
    return errors


def mean_error(estimates: Reals, ages: Reals) -> float:
    return float(np.abs(estimates - ages).mean())
