"""The multi-class SVM and the ranking-SVM, with C and the kernel chosen on the validation images."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import LinearSVC

from rankingcnn.compare.features import Features
from rankingcnn.compare.reduction import gaussian_kernel, unit_length
from rankingcnn.compare.tuning import Outcome, climb, mean_error
from rankingcnn.ranking import Reals, Rows, ages_from_votes

warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.svm")  # validation judges the result

FIRST_C = 4.0
MOST_FOR_TUNING = 2500  # training images; only the chosen setting is fitted to all of them

Fit = Callable[["Svms", Features, float], Outcome]


@dataclass(frozen=True)
class Svms:
    ages: Mapping[str, Reals]  # by split
    thresholds: Sequence[int]
    span: tuple[int, int]

    def multiclass(self, features: Features) -> Outcome:
        """One SVM for each pair of ages, as in LIBSVM, since one age against all others is no linear question."""
        return self._over_kernels(features, Svms._vote_among_ages)

    def ranking(self, features: Features) -> Outcome:
        return self._over_kernels(features, lambda svms, own, c: svms._rank([own] * len(self.thresholds), c))

    def ranking_on_each(self, features_of: Callable[[int], Features]) -> Outcome:
        """SVM k on ranker k's features. They were learned for a linear head, so no other kernel is tried."""
        samples = [self._sample(features_of(k).mapped(unit_length)) for k in self.thresholds]
        trials = {("linear", c): each for c, each in _tune(partial(self._on_sample._rank, samples)).items()}
        whole = (features_of(k).mapped(unit_length) for k in self.thresholds)
        return _summed_up(self._rank(whole, _best(trials)[1]), trials, samples)

    def _over_kernels(self, features: Features, fit: Fit) -> Outcome:
        kernels = {"linear": (linear := features.mapped(unit_length)), "RBF": linear.mapped(gaussian_kernel)}
        trials = {
            (kernel, c): each
            for kernel, own in kernels.items()
            for c, each in _tune(partial(fit, self._on_sample, self._sample(own))).items()
        }
        kernel, c = _best(trials)
        return _summed_up(fit(self, kernels[kernel], c), trials, [kernels[kernel]])

    @cached_property
    def _sampled(self) -> Rows:
        """The images are shuffled. The youngest and the oldest give every threshold both of its sides."""
        ages = self.ages["train"]
        return np.union1d(np.arange(min(MOST_FOR_TUNING, len(ages))), [ages.argmin(), ages.argmax()])

    @property
    def _on_sample(self) -> Svms:
        return replace(self, ages={**self.ages, "train": self.ages["train"][self._sampled]})

    def _sample(self, features: Features) -> Features:
        return replace(features, train=features.train[self._sampled], test=features.test[:1].copy())

    def _vote_among_ages(self, features: Features, c: float) -> Outcome:
        started = time.perf_counter()
        machine = OneVsOneClassifier(_svm(c)).fit(features.train, self.ages["train"])
        for pair in machine.estimators_:  # or each would convert all the features to float64
            pair.coef_ = pair.coef_.astype(np.float32)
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
        estimates = [ages_from_votes(np.transpose(votes), self.thresholds, self.span) for votes in (val, test)]
        return Outcome(
            "", mean_error(estimates[0], self.ages["val"]), estimates[1], training, testing, np.array(test).T
        )


def _svm(c: float) -> LinearSVC:
    return LinearSVC(C=c, loss="hinge", dual=True, tol=0.1, max_iter=200, random_state=0)  # LIBLINEAR's own tolerance


def _tune(fit: Callable[[float], Outcome]) -> dict[float, Outcome]:
    outcomes = {}

    def error(c: float) -> float:
        outcomes[c] = fit(c)
        return outcomes[c].validation_mae

    climb(error, FIRST_C)
    return outcomes


def _best(trials: Mapping[tuple[str, float], Outcome]) -> tuple[str, float]:
    return min(trials, key=lambda setting: trials[setting].validation_mae)


def _summed_up(final: Outcome, trials: Mapping[tuple[str, float], Outcome], features: Sequence[Features]) -> Outcome:
    """With its setting, and the time of its trials and features."""
    return replace(
        final,
        setting="{}, C = {:g}".format(*_best(trials)),
        trials=len(trials),
        training_seconds=sum(each.training_seconds for each in (final, *trials.values(), *features)),  # type: ignore[attr-defined]
        testing_seconds=final.testing_seconds + sum(each.testing_seconds for each in features),
    )
