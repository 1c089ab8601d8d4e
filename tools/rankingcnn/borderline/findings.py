"""The study's figures, from its two predictions tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankingcnn.borderline.decision import decide
from rankingcnn.borderline.settings import StudySettings
from rankingcnn.ensembles import ENSEMBLES
from rankingcnn.inference import age_weights, bootstrap_means
from rankingcnn.metrics import errors_by_age
from rankingcnn.predictions import Predictions
from rankingcnn.ranking import Reals
from rankingcnn.scoring import score

GROUP_STARTS = (0, 6, 11, 16, 18)


def group_names(oldest: int) -> list[str]:
    return [f"{first}-{after - 1}" for first, after in zip(GROUP_STARTS, (*GROUP_STARTS[1:], oldest + 1), strict=True)]


def group_accuracy(estimates: Reals, ages: Reals) -> dict[str, Any]:
    """An estimate goes to the nearest year's group, and the last group has no upper end.

    >>> group_accuracy(np.array([5.4, 5.5, 40]), np.array([5.0, 5, 20]))
    {'groups': [0.5, None, None, None, 1.0], 'mean_of_groups': 0.75, 'mean_of_images': 0.75}
    """
    truth, weights = np.digitize(ages, GROUP_STARTS[1:]), age_weights(ages)
    right = np.digitize(estimates + 0.5, GROUP_STARTS[1:]) == truth
    members = [truth == group for group in range(len(GROUP_STARTS))]
    groups = [float(np.average(right[rows], weights=weights[rows])) if rows.any() else None for rows in members]
    mean = float(np.mean([share for share in groups if share is not None]))
    return {"groups": groups, "mean_of_groups": mean, "mean_of_images": float(np.average(right, weights=weights))}


def find(validation: Predictions, test: Predictions, wishes: StudySettings) -> tuple[dict[str, Any], dict[str, Reals]]:
    """The figures, and each system's probabilities that the test photos show minors."""
    scores, probabilities = score(test, balance_ages=True), {}
    errors = {name: own["mae"] for name, own in score(validation, balance_ages=True)["methods"].items()}
    for name, estimates in test.methods.items():
        own, given = scores["methods"][name], ~np.isnan(estimates)
        decided = decide(
            (validation.methods[name], validation.ages), (estimates, test.ages), wishes.borderline, wishes.miss_rate
        )
        own |= {"validation_mae": errors[name], "decision": decided and decided[0]}
        if decided:
            probabilities[name] = decided[1].round(4)
        if given.any():
            own |= group_accuracy(estimates[given], test.ages[given])
            own["by_age"] = errors_by_age(estimates[given], test.ages[given])
    # A system that answers only the easy photos must not win by that.
    complete = [name for name, values in validation.methods.items() if np.isnan(values).mean() < 0.1]
    sides = [[name for name in complete if (name in ENSEMBLES) == side] for side in (True, False)]
    contest = _contest(test, [min(names, key=errors.__getitem__) for names in sides]) if all(sides) else None
    return {**scores, "contest": contest, "borderline": wishes.borderline, "miss_rate": wishes.miss_rate}, probabilities


def _contest(test: Predictions, names: Sequence[str]) -> dict[str, Any] | None:
    """The best ensemble against the best single system, both chosen on the validation photos."""
    ensemble, single = (np.abs(test.methods[name] - test.ages) for name in names)
    if not (both := ~np.isnan(gain := single - ensemble)).any():
        return None
    weights = age_weights(test.ages)[both]
    (interval,) = bootstrap_means(gain[both, None], test.people()[both], weights).tolist()
    verdict = "beats" if interval[0] > 0 else "loses to" if interval[1] < 0 else "does not clearly differ from"
    mean = float(np.average(gain[both], weights=weights))
    return {"ensemble": names[0], "single": names[1], "gain": mean, "interval": interval, "verdict": verdict}
