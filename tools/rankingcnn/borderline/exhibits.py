"""The paper's tables and Figures 1-4, with this study's figures beside the published ones."""

from collections.abc import Mapping
from typing import Any

from rankingcnn.borderline import figures
from rankingcnn.borderline.findings import group_names
from rankingcnn.borderline.portraits import Census, Portraits
from rankingcnn.model import ModelCard
from rankingcnn.report import Exhibits
from rankingcnn.report.scores import score_tables
from rankingcnn.report.tables import Table, number, span
from rankingcnn.stages.pretrain import GIVEN

# MAE, the accuracy in each group, and their mean, on the paper's own 12,792 photos.
PUBLISHED = {
    "gradient_boosting": (2.425, 0.703, 0.665, 0.391, 0.609, 0.684, 0.611),
    "bagging": (2.623, 0.707, 0.553, 0.441, 0.428, 0.713, 0.569),
    "logistic_regression": (3.120, 0.734, 0.575, 0.432, 0.006, 0.867, 0.523),
    "aws": (3.349, 0.88, 0.43, 0.40, 0.15, 0.87, 0.550),
    "ds13k": (3.964, 0.77, 0.44, 0.16, 0.68, 0.70, 0.553),
    "how_old": (5.281, 0.78, 0.49, 0.24, 0.03, 0.95, 0.503),
    "azure": (5.347, 0.69, 0.66, 0.15, 0.00, 0.97, 0.496),
    "dex": (6.936, 0.00, 0.13, 0.25, 0.17, 0.89, 0.293),
}
GROUP_YEARS = (6, 5, 5, 2, 8)

Findings = Mapping[str, Any]


def study_exhibits(findings: Findings, portraits: Portraits, cards: Mapping[str, ModelCard]) -> Exhibits:
    systems = {name: own for name, own in findings["methods"].items() if own["n"]}
    groups = group_names(max(portraits.census.by_age))
    return Exhibits(
        [
            error_table(findings),
            decision_table(findings),
            _group_table(systems, groups),
            figures.mean_estimates(systems),
            figures.errors(systems),
            figures.average_faces(portraits),
            figures.group_accuracies(systems, groups),
            figures.reliability(systems, findings["borderline"]),
            *(table for table in score_tables(findings) if table.name in ("mae_by_sex", "mae_by_race")),
            _system_table(cards),
            *_census_tables(portraits.census),
        ]
    )


def error_table(findings: Findings) -> Table:
    rows = [
        [
            *(name, number(own["mae"]), span(own["mae_interval"]), number(PUBLISHED.get(name, [None])[0])),
            *(number(own.get("mean_of_groups"), ".3f"), number(own["validation_mae"]), f"{own['missing']:,}"),
        ]
        for name, own in findings["methods"].items()
    ]
    header = ["system", "MAE", "95% interval", "published", "mean of groups", "validation MAE", "no answer"]
    note = f"On {findings['rows']:,} test photos, with each age counting alike. The paper used other photos and nets."
    return Table("errors", "Errors in years", header, rows, note)


def decision_table(findings: Findings) -> Table:
    def share(own: Mapping[str, Any] | None, with_interval: bool = False) -> str:
        return f"{own['share']:.1%}" + f" ({span(own['interval'], '.1%')})" * with_interval if own else ""

    rows = [
        [
            *(name, number(own["cut"], ".1f") or "nobody", share(own["missed"], True), share(own["missed_near"])),
            *(share(own[key]) for key in ("reviewed", "called_adult", "challenge_25")),
            number(own["brier"], ".3f"),
        ]
        for name, each in findings["methods"].items()
        if (own := each["decision"])
    ]
    age = findings["borderline"]
    header = ["system", "passes above", "minors missed (95% interval)", f"of those aged {age - 2}-{age - 1}"]
    header += ["adults reviewed", f"minors called {age}+", "Challenge-25", "Brier"]
    note = (
        f"The cut is chosen on the validation photos to miss {findings['miss_rate']:.1%} of the minors. A photo "
        "without an answer goes to review. Challenge-25 is the share of minors estimated at 25 or more, which "
        "flatters a system whose ages end there."
    )
    return Table("decision", f"The decision at {age}", header, rows, note)


def _group_table(systems: Findings, groups: list[str]) -> Table:
    rows = [
        [name, *(number(share, ".3f") for share in (*own["groups"], own["mean_of_groups"], own["mean_of_images"]))]
        for name, own in systems.items()
    ]
    for name, (_, *shares, mean) in PUBLISHED.items():
        by_image = sum(share * years for share, years in zip(shares, GROUP_YEARS, strict=True)) / sum(GROUP_YEARS)
        rows.append([f"published: {name}", *(number(share, ".3f") for share in (*shares, mean, by_image))])
    note = "The paper gives only the mean of the groups, which are 2 to 8 years wide. Its mean of images is derived."
    return Table("groups", "Accuracy by age group", ["system", *groups, "mean of groups", "mean of images"], rows, note)


def _system_table(cards: Mapping[str, ModelCard]) -> Table:
    def origin(card: ModelCard) -> str:
        base = card.training.base
        if not base:
            return "published weights"
        start = (
            "random weights"
            if base.iterations
            else "another system's trunk"
            if base.engine == GIVEN
            else f"a trunk {base.engine}"
        )
        return f"trained by rankingcnn on {card.data.source}, from {start}"

    rows = [[name, card.recipe, origin(card), str(card.preprocessing.crop_size)] for name, card in cards.items()]
    note = "A system that was trained here is not the published DEX or DS13K, whatever its name."
    return Table("systems", "The nets", ["system", "recipe", "weights", "pixels"], rows, note, 3)


def _census_tables(census: Census) -> list[Table]:
    counts = [
        *((f"from {name}", count) for name, count in census.by_source.items()),
        *((f"split: {name}", count) for name, count in census.by_split.items()),
        *((f"left out: {reason}", count) for reason, count in census.skipped.items()),
    ]
    short = ", ".join(f"{age} ({count})" for age, count in census.by_age.items() if count < census.per_age)
    note = f"At most {census.per_age} photos an age. Ages with fewer: {short or 'none'}. Terms: {census.terms}."
    return [Table("set", "The balanced set", ["", "photos"], [[name, f"{count:,}"] for name, count in counts], note)]
