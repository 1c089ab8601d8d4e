"""The study's figures."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rankingcnn.borderline.portraits import Portraits
from rankingcnn.report.charts import GREY, Chart, line_chart

HALF_GROUPS = (0, 3, 6, 9, 11, 14, 16, 17, 18, 22, 26)  # first ages: each of the paper's groups, cut in two
FEWEST_PEOPLE = 20  # an average of fewer could show somebody
MOST_AVERAGED = 200

Systems = Mapping[str, Mapping[str, Any]]


def mean_estimates(systems: Systems) -> Chart:
    lines = {
        name: (list(own["by_age"]), [age + row["bias"] for age, row in own["by_age"].items()])
        for name, own in systems.items()
    }
    figure, axes = line_chart("True age", "Mean estimate", lines)
    axes.axline((10, 10), slope=1, color=GREY, linewidth=0.8)
    return Chart("figure_1", "Figure 1: the mean estimate against the true age", figure)


def errors(systems: Systems) -> Chart:
    lines = {
        name: (list(own["by_age"]), [row["mae"] for row in own["by_age"].values()]) for name, own in systems.items()
    }
    return Chart("figure_2", "Figure 2: MAE by age", line_chart("True age", "MAE in years", lines)[0])


def average_faces(portraits: Portraits) -> Chart:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(2, 5, squeeze=False).T.ravel()
    for axes, (first, after) in zip(panels, itertools.pairwise(HALF_GROUPS), strict=True):
        people = {r.subject or r.path: r for r in portraits.records if r.age is not None and first <= r.age < after}
        records = list(people.values())[:: len(people) // MOST_AVERAGED + 1]
        axes.set_axis_off()
        axes.set_title(f"{first}-{after - 1}" if after - first > 1 else str(first))
        if len(records) >= FEWEST_PEOPLE:
            total = sum(face.astype(np.float32) for face in portraits.faces(records))
            axes.imshow((np.asarray(total) / len(records))[..., ::-1].astype(np.uint8))
    note = f"Each averages one photo a subject. One of under {FEWEST_PEOPLE} could show somebody, and is left blank."
    return Chart("figure_3", "Figure 3: the average faces", figure, note)


def group_accuracies(systems: Systems, groups: list[str]) -> Chart:
    lines = {name: (range(len(groups)), own["groups"]) for name, own in systems.items()}
    figure, axes = line_chart("True age", "In the right group", lines, shares=True)
    axes.set_xticks(range(len(groups)), groups)
    return Chart("figure_4", "Figure 4: accuracy by age group", figure)


def reliability(systems: Systems, borderline: int) -> Chart:
    curves = {name: own["decision"]["reliability"] for name, own in systems.items() if own["decision"]}
    lines = {name: ([said for said, _ in curve], [seen for _, seen in curve]) for name, curve in curves.items()}
    figure, axes = line_chart(f"Probability of being under {borderline}", "Share who are", lines, shares=True)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    axes.set_xticks(np.linspace(0, 1, 6))
    note = "On the test photos, in ten bins of probability; one of fewer than ten photos is left out."
    return Chart("calibration", "Calibration", figure, note)
