"""Measures of accuracy, as pure functions on arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankingcnn.ranking import Reals, Rows, Votes

CS_LEVELS = range(11)
OLDEST_CHILD, ADULT, YOUNGEST_CLEAR_ADULT = 12, 18, 23  # five years of age lie between each and the borderline


def summarise_errors(estimates: Reals, ages: Reals, weights: Reals | None = None) -> dict[str, Any]:
    """MAE, bias, and CS(L), the share of errors of at most L years.

    >>> summary = summarise_errors(np.array([20.0, 33]), np.array([21.0, 30]))
    >>> summary["n"], summary["mae"], summary["bias"], summary["cs"][:4]
    (2, 2.0, 1.0, [0.0, 0.5, 0.5, 1.0])
    """

    def mean(values: NDArray[Any]) -> float | None:
        return float(np.average(values, weights=weights)) if len(values) else None

    errors = estimates - ages
    sizes = np.abs(errors).round(9)  # 25.1 - 20.1 is a little over 5 in binary
    cumulative = [mean(sizes <= level) for level in CS_LEVELS]
    return {"n": len(errors), "mae": mean(np.abs(errors)), "bias": mean(errors), "cs": cumulative}


def across_the_borderline(estimates: Reals, ages: Reals) -> dict[str, int]:
    """Children called adults, and the reverse. A model that guesses too young does well on the first alone.

    >>> across_the_borderline(np.array([18.0, 17.9, 30, 10, 17.9, 18, 40]), np.array([12.0, 5, 13, 22, 23, 30, 30]))
    {'children': 2, 'called_adults': 1, 'adults': 3, 'called_minors': 1}
    """
    children, adults = estimates[ages <= OLDEST_CHILD], estimates[ages >= YOUNGEST_CLEAR_ADULT]
    return {
        "children": len(children),
        "called_adults": int((children >= ADULT).sum()),
        "adults": len(adults),
        "called_minors": int((adults < ADULT).sum()),
    }


def interval_coverage(low: Reals, high: Reals, ages: Reals) -> dict[str, dict[str, float]]:
    """How often an interval holds the age, and how wide it is: over all images, and by decade of the true age.

    >>> interval_coverage(np.array([20.0, 20]), np.array([24.0, 30]), np.array([25.0, 30]))["all"]
    {'n': 2, 'covered': 0.5, 'width': 7.0}
    """
    bands = {f"{start:.0f}-{start + 9:.0f}": ages // 10 * 10 == start for start in np.unique(ages // 10 * 10)}
    inside = (low <= ages) & (ages <= high)
    return {
        name: {"n": int(rows.sum()), "covered": float(inside[rows].mean()), "width": float((high - low)[rows].mean())}
        for name, rows in {"all": np.ones(len(ages), bool), **bands}.items()
    }


def errors_by_age(estimates: Reals, ages: Reals) -> dict[int, dict[str, float]]:
    """
    >>> errors_by_age(np.array([19.0, 23]), np.array([20.0, 20]))
    {20: {'n': 2, 'mae': 2.0, 'bias': 1.0}}
    """
    groups = {int(age): summarise_errors(estimates[ages == age], ages[ages == age]) for age in np.unique(ages)}
    return {age: {key: group[key] for key in ("n", "mae", "bias")} for age, group in groups.items()}


def ranker_accuracies(votes: Votes, ages: Reals, thresholds: list[int]) -> dict[int, dict[str, float]]:
    """Each ranker's accuracy, beside that of always giving its commoner answer.

    >>> ranker_accuracies(np.array([[0], [1], [1], [1]], bool), np.array([30.0, 31, 40, 50]), [30])
    {30: {'accuracy': 1.0, 'majority': 0.75}}
    """
    truth = ages[:, None] > np.array(thresholds)
    right, older = (votes == truth).mean(axis=0), truth.mean(axis=0)
    return {
        k: {"accuracy": float(right[i]), "majority": float(max(older[i], 1 - older[i]))}
        for i, k in enumerate(thresholds)
    }


def chance_test(guesses: Rows, truth: Rows) -> dict[str, float]:
    """Accuracy, the accuracy of the same guesses dealt out at random, and a one-sided p-value.

    Always naming the commonest class is exactly chance, however common it is:

    >>> result = chance_test(np.zeros(10, int), np.array([0] * 9 + [1]))
    >>> result["accuracy"], result["chance"], round(result["p_value"], 2)
    (0.9, 0.9, 0.74)
    """
    from scipy.special import bdtrc

    hits, classes = int((guesses == truth).sum()), max(guesses.max(), truth.max()) + 1
    chance = float(np.bincount(guesses, minlength=classes) @ np.bincount(truth, minlength=classes) / len(truth) ** 2)
    return {"accuracy": hits / len(truth), "chance": chance, "p_value": float(bdtrc(hits - 1, len(truth), chance))}
