"""How far a model's estimates can be trusted, learned from validation images: intervals and probabilities."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rankingcnn.errors import InputError
from rankingcnn.ranking import Reals

COVERAGE = 0.9
FEWEST_IMAGES = 40  # below this, a twentieth of the images is too few to place each end of an interval
NEIGHBOURS = 150
TAILS = np.linspace(0.01, 0.12, 45)
REACH_YEARS = 5  # how far a model's ages must go past a borderline, on both sides
FEWEST_A_SIDE = 10

Years = Annotated[float, Field(ge=-1e3, le=1e3)]


class Logistic(BaseModel):
    """Platt's scaling on the logarithm of the estimate, since errors grow with age."""

    model_config = ConfigDict(allow_inf_nan=False)

    slope: float
    intercept: float

    @classmethod
    def fit(cls, estimates: Reals, ages: Reals, borderline: int, weights: Reals | None = None) -> Self:
        from sklearn.linear_model import LogisticRegression

        scaled = _scale(estimates)
        fitted = LogisticRegression(alpha=0.01).fit((scaled - scaled.mean())[:, None], ages >= borderline, weights)
        slope = float(fitted.coef_.item())
        return cls(slope=round(slope, 5), intercept=round(float(fitted.intercept_.item() - slope * scaled.mean()), 5))

    def reached(self, estimates: Reals) -> Reals:
        """The probability that the birthday has passed."""
        return np.asarray(0.5 + 0.5 * np.tanh((self.slope * _scale(estimates) + self.intercept) / 2))


class Calibration(BaseModel):
    images: int
    intervals: dict[int, tuple[Years, Years]] = Field(min_length=1)  # by estimate
    borderlines: dict[int, Logistic]

    def interval(self, estimates: Reals) -> tuple[Reals, Reals]:
        known = sorted(self.intervals)
        low, high = (np.interp(estimates, known, [self.intervals[age][end] for age in known]) for end in (0, 1))
        return np.minimum(low.round(), estimates), np.maximum(high.round(), estimates)


def calibrate(estimates: Reals, ages: Reals, span: tuple[int, int], weights: Reals | None = None) -> Calibration | None:
    """An estimate's interval holds the errors of the images with the nearest estimates, without two tails.

    Whole years make plain quantiles cover too much, so the tails are sized on images held out in turn.
    """
    if len(ages) < FEWEST_IMAGES:
        return None
    folds, covered = np.arange(len(ages)) % 5, np.zeros(len(TAILS))
    for fold in range(5):
        held = folds == fold
        for index, table in enumerate(_tables(estimates[~held], ages[~held], span, TAILS)):
            low, high = Calibration.model_construct(intervals=table).interval(estimates[held])
            covered[index] += ((low <= ages[held]) & (ages[held] <= high)).sum()
    (intervals,) = _tables(estimates, ages, span, TAILS[[np.abs(covered / len(ages) - COVERAGE).argmin()]])
    borderlines = {
        age: Logistic.fit(estimates, ages, age, weights) for age in range(*span) if not objection(age, span, ages)
    }
    return Calibration(images=len(ages), intervals=intervals, borderlines=borderlines)


def objection(borderline: int, span: tuple[int, int], ages: Reals | None = None) -> str | None:
    """Why a model of these ages, calibrated on those, cannot say who has reached the borderline."""
    if span[0] > borderline - REACH_YEARS or span[1] < borderline + REACH_YEARS:
        return f"its ages {span[0]}-{span[1]} do not reach {REACH_YEARS} years past both sides of {borderline}"
    if ages is not None and min((ages < borderline).sum(), (ages >= borderline).sum()) < FEWEST_A_SIDE:
        return f"it needs {FEWEST_A_SIDE} validation images on each side of {borderline}"
    return None


def logistic_for(calibration: Calibration | None, span: tuple[int, int], borderline: int) -> Logistic:
    if calibration and borderline in calibration.borderlines:
        return calibration.borderlines[borderline]
    lacking = "too few of its validation images lie on one side" if calibration else "it is not calibrated"
    raise InputError(f"This model cannot say who has turned {borderline}: {objection(borderline, span) or lacking}.")


def _tables(estimates: Reals, ages: Reals, span: tuple[int, int], tails: Reals) -> list[dict[int, tuple[float, float]]]:
    """For each size of tail, the interval of each whole estimate."""
    count, ends = min(len(ages), max(NEIGHBOURS, len(ages) // 20)), {}
    for estimate in range(span[0], span[1] + 1):
        distances = np.abs(estimates - estimate)
        errors = (ages - estimates)[distances <= np.partition(distances, count - 1)[count - 1]]
        ends[estimate] = (estimate + np.quantile(errors, [tails, 1 - tails])).clip(*span).round().T.tolist()
    return [{age: (pairs[n][0], pairs[n][1]) for age, pairs in ends.items()} for n in range(len(tails))]


def _scale(estimates: Reals) -> Reals:
    return np.log1p(np.maximum(estimates, 0))
