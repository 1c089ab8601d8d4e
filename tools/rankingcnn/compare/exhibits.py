"""The paper's Tables 1-4 and Figures 3-4, with this run's figures beside the published ones."""

from collections.abc import Mapping
from typing import Any

from rankingcnn.compare.claims import LEVEL, OURS, judge_claims
from rankingcnn.compare.comparison import METHODS, TABLE_2, TABLE_3, Comparison
from rankingcnn.metrics import CS_LEVELS
from rankingcnn.predictions import Predictions
from rankingcnn.report import Exhibits
from rankingcnn.report.charts import Chart, line_chart
from rankingcnn.report.reference import PAPER_CS
from rankingcnn.report.scores import p_table, score_tables
from rankingcnn.report.tables import Table, number, span
from rankingcnn.scoring import score
from rankingcnn.watcher import spell_duration

PUBLISHED_BANDS = (7_372, 16_140, 15_208, 11_880, 3_762)
PUBLISHED_SEXES = {"male": 45_940, "female": 8_422}
FEATURES = ("BIF+OLPP", "scattering", "multi-class CNN's features", "Ranking-CNN's features")
GRID = {
    "SVM": ("bif_olpp_svm", "scattering_svm", "cnn_features_svm", None),
    "multi-class CNN": (None, None, "multiclass_cnn", None),
    "ranking-SVM": ("bif_olpp_ranking_svm", "scattering_ranking_svm", None, "ranker_features_ranking_svm"),
    "Ranking-CNN": (None, None, None, OURS),
}
IN_BRACKETS = "In brackets is the paper's figure, for MORPH II."


def comparison_exhibits(comparison: Comparison, table: Predictions, metrics: Mapping[str, Any]) -> Exhibits:
    scores = score(table)
    methods = scores["methods"]

    def beside(name: str | None) -> str:
        if name is None:
            return ""
        return f"{number(methods[name]['mae']) if name in methods else 'not run'} ({METHODS[name].published:.2f})"

    tested = f"Paired t-tests at the {LEVEL:.0%} level, with Holm's correction over all pairs of methods."
    verdicts = list(judge_claims(comparison, scores, metrics))
    grid = [[estimator, *map(beside, names)] for estimator, names in GRID.items()]
    third = [OURS, *TABLE_3]
    eight = [name for name in TABLE_2 if name in methods]
    return Exhibits(
        [
            Table("claims", "The paper's claims on this run", ["claim", "verdict", "why"], verdicts, tested, 3),
            _summary(comparison, scores),
            _images(comparison),
            Table("table_2", "Table 2: MAE by features and estimator", ["", *FEATURES], grid, IN_BRACKETS),
            Table(
                "table_3",
                "Table 3: MAE of the CNN methods",
                ["", *(METHODS[name].title for name in third)],
                [["MAE", *map(beside, third)]],
                f"{IN_BRACKETS} Here all start from the rankers' base net; the paper quotes other people's nets.",
            ),
            p_table("table_4", "Table 4: one-sided paired t-tests, uncorrected", scores["p_better"], eight, True),
            _cumulative_scores({name: methods[name]["cs"] for name in eight}),
            _ranker_accuracies(comparison),
            *score_tables(scores)[1:],
        ]
    )


def _summary(comparison: Comparison, scores: Mapping[str, Any]) -> Table:
    rows = []
    for name, own in sorted(scores["methods"].items(), key=lambda item: item[1]["mae"] or 0):
        if found := comparison.methods.get(name):
            errors = [number(own["mae"]), span(own["mae_interval"]), number(METHODS[name].published)]
            cost = [str(found.trials), spell_duration(found.training_seconds), f"{1000 * found.seconds_per_image:.1f}"]
            rows.append([name, found.setting, *errors, number(found.validation_mae), *cost])
    header = [
        "method",
        "setting",
        "MAE",
        "95% interval",
        "published",
        "validation",
        "trials",
        "training",
        "ms an image",
    ]
    note = (
        f"Intervals are bootstrapped over {scores['resampled']}. Training is wall time, with the features and all "
        f"trials. The nets also need the base net ({spell_duration(comparison.base_seconds)}), and an SVM on a net's "
        "features needs that net."
    )
    return Table("methods", "Every method, with its cost", header, rows, note, 2)


def _images(comparison: Comparison) -> Table:
    counts = {sex: list(bands.values()) for sex, bands in comparison.sex_by_age.items()}
    totals = [sum(column) for column in zip(*counts.values(), strict=True)]
    rows = [
        [
            sex,
            *(f"{n:,}" for n in own),
            f"{sum(own):,}" + f" ({PUBLISHED_SEXES.get(sex, 0):,})" * (sex in PUBLISHED_SEXES),
        ]
        for sex, own in counts.items()
    ]
    pairs = zip([*totals, sum(totals)], [*PUBLISHED_BANDS, sum(PUBLISHED_BANDS)], strict=True)
    rows.append(["all", *(f"{ours:,} ({theirs:,})" for ours, theirs in pairs)])
    header = ["", *next(iter(comparison.sex_by_age.values())), "all"]
    return Table("table_1", "Table 1: the images by sex and age", header, rows, IN_BRACKETS)


def _cumulative_scores(curves: Mapping[str, list[float]]) -> Chart:
    lines = {METHODS[name].title: (CS_LEVELS, shares) for name, shares in reversed(list(curves.items()))}
    published = {"Ranking-CNN, as published": (list(PAPER_CS), list(PAPER_CS.values()))}
    figure, _ = line_chart("Allowed error L (years)", "Images within L", {**lines, **published}, shares=True)
    return Chart("figure_3", "Figure 3: cumulative scores", figure, "The paper's text gives two values, for MORPH II.")


def _ranker_accuracies(comparison: Comparison) -> Chart:
    found = {METHODS[name].title: own.accuracies for name, own in comparison.methods.items() if own.accuracies}
    lines = {title: (list(accuracies), list(accuracies.values())) for title, accuracies in found.items()}
    figure, _ = line_chart('Threshold k of "older than k?"', "Right answers", lines, shares=True)
    return Chart("figure_4", "Figure 4: the accuracy of each ranker", figure)
