"""The paper's claims, and whether a run supports each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rankingcnn.compare.comparison import METHODS, TABLE_2, TABLE_3, Comparison
from rankingcnn.theory import vc_term

LEVEL = 0.01  # the paper's
OURS = "ranking_cnn"
SUPPORTED, CONTRADICTED, UNDECIDED, NOT_RUN = "supported", "contradicted", "undecided", "not run"
ENGINEERED = [name for name in TABLE_2 if name.startswith(("bif", "scattering"))]
CONTESTS = {  # each pair names the claimed winner first
    "Ranking-CNN beats the other seven methods of Table 2": [(OURS, name) for name in TABLE_2 if name != OURS],
    "Ranking-CNN beats MR-CNN, OR-CNN and DEX": [(OURS, name) for name in TABLE_3],
    "Ranking beats the multi-class CNN": [(OURS, "multiclass_cnn")],
    "Ranking beats a softmax, also when its median is read": [(OURS, "multiclass_cnn_median")],
    "Learned features beat BIF and scattering under the same kind of SVM": [
        ("ranker_features_ranking_svm" if "ranking" in name else "cnn_features_svm", name) for name in ENGINEERED
    ],
}

Verdict = tuple[str, str, str]  # the claim, the verdict, and why


def judge_claims(comparison: Comparison, scores: Mapping[str, Any], metrics: Mapping[str, Any]) -> Iterator[Verdict]:
    for claim, pairs in CONTESTS.items():
        yield claim, *_contest(pairs, scores["p_better_holm"])
    shares = {name: own["cs"] for name, own in scores["methods"].items() if name in TABLE_2 and own["n"]}
    yield "Ranking-CNN has the highest CS(L) of Table 2's methods", *_highest(shares, len(TABLE_2), "values of L")
    rankers = {name: list(own.accuracies.values()) for name, own in comparison.methods.items() if own.accuracies}
    yield "Its rankers are the most accurate of the four ranking methods", *_highest(rankers, 4, "thresholds")
    if check := metrics["theorem_1"]:
        why = "{violations} violations; the mean error is {mean_error:.2f} ranks, and the mean bound {mean_bound:.2f}"
        yield "Theorem 1 bounds each error", CONTRADICTED if check["violations"] else SUPPORTED, why.format_map(check)
    term, cost = vc_term(comparison.training_images, comparison.parameters), comparison.worst_training_cost
    bound = f"over {term:,.1f}" if cost is None else f"{cost:.2f} + {term:,.1f}"
    why = f"Its proof is invalid. With a ranker's parameters as the VC dimension, it gives {bound} ranks here"
    yield "Theorem 3 bounds the MAE", "no use", why


def _contest(pairs: Sequence[tuple[str, str]], p_values: Mapping[str, Mapping[str, float | None]]) -> tuple[str, str]:
    def beats(a: str, b: str) -> bool:
        return (p := p_values[a][b]) is not None and p < LEVEL

    ran = [(a, b) for a, b in pairs if a in p_values and b in p_values]
    if lost := [f"{METHODS[b].title} beats {METHODS[a].title}" for a, b in ran if beats(b, a)]:
        return CONTRADICTED, "; ".join(lost)
    if tied := [METHODS[b].title for a, b in ran if not beats(a, b)]:
        return UNDECIDED, f"No significant difference from {'; '.join(tied)}"
    if len(ran) < len(pairs):
        return NOT_RUN, f"{len(ran)} of its {len(pairs)} comparisons were run"
    return SUPPORTED, "Each difference is significant"


def _highest(curves: Mapping[str, Sequence[float]], needed: int, unit: str) -> tuple[str, str]:
    if len(curves) < needed:
        return NOT_RUN, f"{len(curves)} of its {needed} methods were run"
    leading = np.array(curves[OURS]) >= np.max(list(curves.values()), axis=0)
    verdict = SUPPORTED if leading.all() else UNDECIDED if leading.any() else CONTRADICTED
    return verdict, f"It leads at {leading.sum()} of {len(leading)} {unit}; these differences are not tested"
