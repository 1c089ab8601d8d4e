"""Who passes as an adult, and what that costs. Each age counts alike throughout."""

import math
from typing import Any

import numpy as np

from rankingcnn.calibration import Logistic, objection
from rankingcnn.inference import age_weights, share_interval
from rankingcnn.ranking import Reals

CHALLENGE_AGE = 25
BINS = np.linspace(0, 1, 11)


def choose_cut(estimates: Reals, weights: Reals, miss_rate: float) -> float:
    """From minors' estimates: the lowest cut that at most this share of them exceeds. Those would pass as adults.

    One more minor counts as missed, as in conformal prediction, so that the rate is meant for new photos.

    >>> [choose_cut(np.arange(99.0), np.ones(99), rate) for rate in (0.001, 0.01, 0.02)]
    [inf, 98.0, 97.0]
    """
    allowed = miss_rate * (weights.sum() + weights.mean()) - weights.mean()
    order = np.argsort(-np.nan_to_num(estimates, nan=-1), kind="stable")
    kept = int(np.searchsorted(weights[order].cumsum(), allowed + 1e-9, side="right"))
    return math.inf if allowed < -1e-9 else float(np.nan_to_num(estimates[order[min(kept, len(order) - 1)]], nan=-1))


def decide(
    validation: tuple[Reals, Reals], test: tuple[Reals, Reals], borderline: int, miss_rate: float
) -> tuple[dict[str, Any], Reals] | None:
    """From (estimates, ages): the figures, and each test photo's probability of a minor. No answer means a review."""
    (known, known_ages), (estimates, ages) = validation, test
    answered, was_minor, weights = ~np.isnan(known), known_ages < borderline, age_weights(known_ages)
    if objection(borderline, (-1000, 1000), known_ages[answered]) or np.isnan(estimates).all():
        return None
    cut = choose_cut(known[was_minor], weights[was_minor], miss_rate)
    p_minor = 1 - Logistic.fit(known[answered], known_ages[answered], borderline, weights[answered]).reached(estimates)
    minor, weights, given = ages < borderline, age_weights(ages), ~np.isnan(estimates)

    def share(cases: np.ndarray, among: np.ndarray) -> dict[str, Any] | None:
        if not among.any():
            return None
        value = float(np.average(cases[among], weights=weights[among]))
        interval = share_interval(value, weights[among])
        return {"share": value, "interval": interval, "photos": int(cases[among].sum()), "of": int(among.sum())}

    bins = [given & (np.digitize(p_minor, BINS[1:-1]) == index) for index in range(len(BINS) - 1)]
    figures = {
        "cut": cut if math.isfinite(cut) else None,
        "missed": share(estimates > cut, minor),
        "missed_near": share(estimates > cut, minor & (ages >= borderline - 2)),
        "reviewed": share(~(estimates > cut), ~minor),
        "called_adult": share(estimates >= borderline - 0.5, minor),
        "challenge_25": share(estimates >= CHALLENGE_AGE, minor),
        "brier": float(np.average((p_minor - minor)[given] ** 2, weights=weights[given])),
        "reliability": [
            [float(np.average(values[rows], weights=weights[rows])) for values in (p_minor, minor)]
            for rows in bins
            if rows.sum() >= 10
        ],
    }
    return figures, p_minor
