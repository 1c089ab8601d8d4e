"""The methods, what the paper says of them, and what a run found out beside their predictions."""

from typing import NamedTuple

from pydantic import BaseModel


class Method(NamedTuple):
    title: str
    published: float | None  # MAE on MORPH II


TABLE_2 = {
    "bif_olpp_svm": Method("BIF+OLPP, SVM", 4.99),
    "scattering_svm": Method("scattering, SVM", 5.15),
    "cnn_features_svm": Method("multi-class CNN's features, SVM", 3.95),
    "multiclass_cnn": Method("multi-class CNN", 3.65),
    "bif_olpp_ranking_svm": Method("BIF+OLPP, ranking-SVM", 5.03),
    "scattering_ranking_svm": Method("scattering, ranking-SVM", 4.88),
    "ranker_features_ranking_svm": Method("rankers' features, ranking-SVM", 3.63),
    "ranking_cnn": Method("Ranking-CNN", 2.96),
}
TABLE_3 = {
    "mr_cnn": Method("MR-CNN", 3.27),
    "or_cnn": Method("OR-CNN", 3.34),
    "dex": Method("DEX's expectation", 3.25),
}
METHODS = TABLE_2 | TABLE_3 | {"multiclass_cnn_median": Method("multi-class CNN's median", None)}


class Findings(BaseModel):
    setting: str  # as chosen on the validation images
    trials: int
    validation_mae: float
    training_seconds: float  # with its features and all its trials, but without the base net
    seconds_per_image: float
    accuracies: dict[int, float] = {}  # of each ranker, in a ranking method


class Comparison(BaseModel):
    methods: dict[str, Findings] = {}
    sex_by_age: dict[str, dict[str, int]] = {}  # of all the run's images
    base_seconds: float = 0
    training_images: int = 0
    parameters: int = 0  # of one ranker
    worst_training_cost: float | None = None  # Theorem 3's first term
