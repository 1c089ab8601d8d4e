"""The metrics of any predictions table."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rankingcnn.errors import InputError
from rankingcnn.inference import age_weights, bootstrap_means, holm, p_smaller
from rankingcnn.metrics import summarise_errors
from rankingcnn.predictions import Predictions
from rankingcnn.ranking import Reals, Rows

MAX_GROUPS = 20
NOT_GIVEN = "not given"


def score(table: Predictions, balance_ages: bool = False) -> dict[str, Any]:
    """Each method is judged on the images that it answered, and each pair on those that both did."""
    rows = len(table.ages)
    table = table.only(np.flatnonzero(~np.isnan(table.ages)))
    if not len(table.ages):
        raise InputError("No row of the table has a true age.")
    weights, people = age_weights(table.ages) if balance_ages else np.ones(len(table.ages)), table.people()
    methods = _summaries(table, np.arange(len(weights)), people, weights)
    for aspect, groups in _aspects(table).items():
        for group, members in groups.items():
            for name, summary in _summaries(table, members, people, weights).items():
                methods[name].setdefault("breakdowns", {}).setdefault(aspect, {})[group] = summary
    return {
        "rows": rows,
        "without_age": rows - len(table.ages),
        "resampled": "subjects" if "subject" in table.described else "images",
        "balanced_ages": balance_ages,
        "methods": methods,
        **_pairs(table),
    }


def _summaries(table: Predictions, rows: Rows, people: Rows, weights: Reals) -> dict[str, dict[str, Any]]:
    estimates, ages, weights = table.matrix[rows], table.ages[rows], weights[rows]
    errors = estimates - ages[:, None]
    intervals = np.split(bootstrap_means(np.hstack([np.abs(errors), errors]), people[rows], weights), 2)
    summaries = {}
    for name, own, mae, bias in zip(table.methods, estimates.T, *intervals, strict=True):
        given = ~np.isnan(own)
        summaries[name] = summarise_errors(own[given], ages[given], weights[given]) | {
            "missing": int((~given).sum()),
            "mae_interval": mae.tolist() if given.any() else None,
            "bias_interval": bias.tolist() if given.any() else None,
        }
    return summaries


def _aspects(table: Predictions) -> dict[str, dict[str, Rows]]:
    years = 10 if np.ptp(table.ages) > 30 else 5
    starts = (table.ages // years * years).astype(int)
    aspects = {"age": {f"{start}-{start + years - 1}": np.flatnonzero(starts == start) for start in np.unique(starts)}}
    return aspects | {name: _groups(table.described[name]) for name in ("sex", "race") if name in table.described}


def _groups(cells: Sequence[str]) -> dict[str, Rows]:
    """By spelling, in any letter case. Free text can have a value a row, so the rarest are put together."""
    members: dict[str, list[int]] = {}
    for row, cell in enumerate(cells):
        members.setdefault(cell.casefold() or NOT_GIVEN, []).append(row)
    by_size = sorted(members, key=lambda value: -len(members[value]))
    groups = {cells[members[value][0]] or NOT_GIVEN: np.array(members[value]) for value in sorted(by_size[:MAX_GROUPS])}
    rare = [row for value in by_size[MAX_GROUPS:] for row in members[value]]
    return groups | ({"all rarer values": np.array(rare)} if rare else {})


def _pairs(table: Predictions) -> dict[str, dict[str, dict[str, Any]]]:
    errors = {name: np.abs(estimates - table.ages) for name, estimates in table.methods.items()}
    pairs = list(itertools.permutations(errors, 2))
    p_values = np.array([p_smaller(errors[a], errors[b]) for a, b in pairs])
    columns = {
        "p_better": p_values.tolist(),
        "p_better_holm": holm(p_values).tolist(),
        "common": [int((~np.isnan(errors[a] + errors[b])).sum()) for a, b in pairs],
    }
    nested: dict[str, dict[str, dict[str, Any]]] = {key: {name: {} for name in errors} for key in columns}
    for key, values in columns.items():
        for (a, b), value in zip(pairs, values, strict=True):
            nested[key][a][b] = None if math.isnan(value) else value
    return nested
