"""Anda et al.'s three ensembles over several systems' estimates. A fitted one is plain numbers, never a pickle."""

import warnings
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from agefaces.parallel import in_parallel
from rankingcnn.errors import InputError
from rankingcnn.inference import age_weights
from rankingcnn.predictions import Predictions
from rankingcnn.ranking import Reals, Rows

ENSEMBLES = ("gradient_boosting", "bagging", "logistic_regression")
FOLDS = 10
MOST_FOR_A_TREE = 10_000  # rows; on a handful of inputs, more would add time and no accuracy
MOST_FOR_LOGISTIC = 20_000

# With a class for each age, a small table looks to scikit-learn like a regression by mistake.
warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")


class _Numbers(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Tree(_Numbers):
    """A node sends a row left if that input is at most the threshold. A leaf has -1 for its children."""

    left: list[int] = Field(min_length=1)
    right: list[int]
    feature: list[int]
    threshold: list[float]
    value: list[float]

    @classmethod
    def of(cls, fitted: Any, weight: float) -> Self:
        tree = fitted.tree_
        arrays = (tree.children_left, tree.children_right, tree.feature.clip(0), tree.threshold, weight * tree.value)
        return cls.model_construct(
            **{name: a.ravel().tolist() for name, a in zip(cls.model_fields, arrays, strict=True)}
        )

    @model_validator(mode="after")
    def _ends(self) -> Self:
        size = len(self.left)
        if any(len(column) != size for _, column in self) or min(self.feature) < 0:
            raise ValueError("a tree's columns must have one length, and name inputs from 0")
        for node, children in enumerate(zip(self.left, self.right, strict=True)):
            if children != (-1, -1) and not node < min(children) <= max(children) < size:
                raise ValueError("a node's children must follow it")
        return self

    def predict(self, inputs: Reals) -> Reals:
        left, right, feature, threshold, value = (np.array(column) for _, column in self)
        nodes, rows = np.zeros(len(inputs), int), np.arange(len(inputs))
        while len(rows := rows[left[nodes[rows]] >= 0]):
            at = nodes[rows]
            # scikit-learn compares in float32.
            nodes[rows] = np.where(inputs[rows, feature[at]].astype(np.float32) <= threshold[at], left[at], right[at])
        return np.asarray(value[nodes])


class Forest(_Numbers):
    offset: float
    trees: list[Tree] = Field(min_length=1)

    def predict(self, inputs: Reals) -> Reals:
        return np.asarray(self.offset + sum(tree.predict(inputs) for tree in self.trees))

    def takes(self, inputs: int) -> bool:
        return all(max(tree.feature) < inputs for tree in self.trees)


class Linear(_Numbers):
    """A classifier with a class for each age, as the paper's logistic regression is."""

    ages: list[float] = Field(min_length=1)
    weights: list[list[float]]  # a row for each age, with its intercept last

    def predict(self, inputs: Reals) -> Reals:
        weights = np.array(self.weights)
        return np.asarray(np.array(self.ages)[(inputs @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1)])

    def takes(self, inputs: int) -> bool:
        return [len(row) for row in self.weights] == [inputs + 1] * len(self.ages)


Stack = Forest | Linear


def stack_inputs(estimates: Reals) -> Reals:
    """A system without an answer takes the mean of the others, and a further input says that it had none."""
    missing = np.isnan(estimates)
    mean = np.nansum(estimates, axis=1, keepdims=True) / np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    return np.hstack([np.where(missing, mean, estimates), missing])


def apply_stack(stack: Stack, estimates: Reals) -> Reals:
    """NaN where no system answered."""
    return np.where(np.isnan(estimates).all(axis=1), np.nan, stack.predict(stack_inputs(estimates)).clip(0).round(2))


def fit_stack(name: str, table: Predictions, balance_ages: bool, seed: int) -> Stack:
    """The paper gives no settings, so these are fixed ones that suit a few inputs."""
    from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor
    from sklearn.tree import DecisionTreeRegressor

    usable = _usable(table)
    inputs, ages = stack_inputs(table.matrix[usable]), table.ages[usable]
    weights = age_weights(ages) if balance_ages else np.ones(len(ages))
    share = min(1.0, MOST_FOR_A_TREE / len(ages))
    if name == "gradient_boosting":
        boosted = GradientBoostingRegressor(loss="absolute_error", subsample=share / 2, random_state=seed)
        boosted.fit(inputs, ages, weights)
        trees = [Tree.of(tree, boosted.learning_rate) for tree in boosted.estimators_[:, 0]]
        return Forest(offset=boosted.init_.constant_.item(), trees=trees)
    if name == "bagging":
        member = DecisionTreeRegressor(min_samples_leaf=max(2, round(share * len(ages) / 150)))
        bagged = BaggingRegressor(member, 30, max_samples=round(share * len(ages)), random_state=seed)
        bagged.fit(inputs, ages, weights)
        return Forest(offset=0, trees=[Tree.of(tree, 1 / len(bagged)) for tree in bagged.estimators_])
    rows = np.random.default_rng(seed).permutation(len(ages))[:MOST_FOR_LOGISTIC]
    return _fit_logistic(inputs[rows], np.floor(ages[rows]), weights[rows])


def cross_validate(
    table: Predictions, balance_ages: bool, seed: int, also_learn_from: Rows | None = None
) -> dict[str, Reals]:
    """Each row's estimates come from ensembles that never saw its subject. Those other rows get none."""
    from sklearn.model_selection import GroupKFold

    rows = np.setdiff1d(np.arange(len(table.ages)), [] if also_learn_from is None else also_learn_from)
    labelled, people = np.intersect1d(rows, _usable(table)), table.people()
    if (count := len(set(people[labelled]))) < FOLDS:
        raise InputError(f"{FOLDS}-fold cross-validation needs {FOLDS} subjects or images with answers, not {count}.")
    splits = GroupKFold(FOLDS, shuffle=True, random_state=seed).split(labelled, groups=people[labelled])
    folds = [rows[np.isin(people[rows], people[labelled[held]])] for _, held in splits]
    folds += filter(len, [np.setdiff1d(rows, np.concatenate(folds))])  # people without a known age

    def predict(held: Rows) -> list[Reals]:
        others = table.only(np.flatnonzero(~np.isin(people, people[held])))
        return [apply_stack(fit_stack(name, others, balance_ages, seed), table.matrix[held]) for name in ENSEMBLES]

    columns = np.full((len(ENSEMBLES), len(table.ages)), np.nan)
    for held, estimates in zip(folds, in_parallel(predict, folds, at_once=1), strict=True):
        columns[:, held] = estimates
    return dict(zip(ENSEMBLES, columns, strict=True))


def _usable(table: Predictions) -> Rows:
    return np.flatnonzero(~np.isnan(table.ages) & ~np.isnan(table.matrix).all(axis=1))


def _fit_logistic(inputs: Reals, ages: Reals, weights: Reals) -> Linear:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    if len(set(ages)) == 1:
        return Linear(ages=[ages[0]], weights=[[0] * (inputs.shape[1] + 1)])
    scaler = StandardScaler().fit(inputs)
    fitted = LogisticRegression(solver="newton-cg").fit(scaler.transform(inputs), ages.astype(int), weights)
    slopes = fitted.coef_ / scaler.scale_
    rows = np.column_stack([slopes, fitted.intercept_ - slopes @ scaler.mean_])
    rows = np.vstack([np.zeros_like(rows), rows]) if len(rows) == 1 else rows  # two classes have a single row
    return Linear(ages=fitted.classes_.tolist(), weights=rows.tolist())
