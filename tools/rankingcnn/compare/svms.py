"""The multi-class SVM and the ranking-SVM, with C and the kernel chosen on the validation images."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import LinearSVC

from rankingcnn.compare.features import Features
from rankingcnn.compare.reduction import gaussian_kernel, unit_length
from rankingcnn.compare.tuning import Outcome, climb, mean_error
from rankingcnn.ranking import Reals, ages_from_ranks

FIRST_C = 1.0


@dataclass(frozen=True)
class Svms:
    ages: Mapping[str, Reals]  # by split
    thresholds: Sequence[int]
    span: tuple[int, int]

    def multiclass(self, features: Features) -> Outcome:
        """One SVM for each pair of ages, as in LIBSVM. One against the rest does far worse on ordered classes."""
        return self._over_kernels(features, self._vote_among_ages)

    def ranking(self, features: Features) -> Outcome:
        return self._over_kernels(features, lambda own, c: self._rank([own] * len(self.thresholds), c))

    def ranking_on_each(self, features_of: Callable[[int], Features]) -> Outcome:
        """SVM k on ranker k's features. They were learned for a linear head, so no other kernel is tried."""
        spent = np.zeros(2)

        def prepared(threshold: int) -> Features:
            own = features_of(threshold).mapped(unit_length)
            spent[:] += own.training_seconds, own.testing_seconds
            return own

        best = _tune(lambda c: self._rank(map(prepared, self.thresholds), c), "linear")
        return _with_cost(best, *(spent / best.trials))

    def _over_kernels(self, features: Features, fit: Callable[[Features, float], Outcome]) -> Outcome:
        linear = features.mapped(unit_length)
        curved = linear.mapped(gaussian_kernel)
        outcomes = [
            _with_cost(_tune(lambda c, own=own: fit(own, c), kernel), 0, own.testing_seconds)  # type: ignore[misc]
            for kernel, own in (("linear", linear), ("RBF", curved))
        ]
        return _with_cost(_best(outcomes), curved.training_seconds, 0)

    def _vote_among_ages(self, features: Features, c: float) -> Outcome:
        started = time.perf_counter()
        machine = OneVsOneClassifier(_svm(c)).fit(features.train, self.ages["train"])
        error, fitted = mean_error(machine.predict(features.val), self.ages["val"]), time.perf_counter()
        return Outcome("", error, machine.predict(features.test), fitted - started, time.perf_counter() - fitted)

    def _rank(self, features: Iterable[Features], c: float) -> Outcome:
        val, test, training, testing = [], [], 0.0, 0.0
        for threshold, own in zip(self.thresholds, features, strict=True):
            started = time.perf_counter()
            machine = _svm(c).fit(own.train, self.ages["train"] > threshold)
            val.append(machine.predict(own.val))
            fitted = time.perf_counter()
            test.append(machine.predict(own.test))
            training, testing = training + fitted - started, testing + time.perf_counter() - fitted
        estimates = [ages_from_ranks(np.sum(votes, axis=0), self.thresholds, *self.span) for votes in (val, test)]
        return Outcome(
            "", mean_error(estimates[0], self.ages["val"]), estimates[1], training, testing, np.array(test).T
        )


def _svm(c: float) -> LinearSVC:
    return LinearSVC(C=c, loss="hinge", dual=True, tol=0.1, max_iter=200, random_state=0)  # LIBLINEAR's own tolerance


def _tune(fit: Callable[[float], Outcome], kernel: str) -> Outcome:
    outcomes = []

    def error(c: float) -> float:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # validation judges the result
            outcomes.append(replace(fit(c), setting=f"{kernel}, C = {c:g}"))
        return outcomes[-1].validation_mae

    climb(error, FIRST_C)
    return _best(outcomes)


def _best(outcomes: Sequence[Outcome]) -> Outcome:
    best = min(outcomes, key=lambda outcome: outcome.validation_mae)
    seconds, trials = sum(each.training_seconds for each in outcomes), sum(each.trials for each in outcomes)
    return replace(best, training_seconds=seconds, trials=trials)


def _with_cost(outcome: Outcome, training: float, testing: float) -> Outcome:
    return replace(
        outcome, training_seconds=outcome.training_seconds + training, testing_seconds=outcome.testing_seconds + testing
    )
