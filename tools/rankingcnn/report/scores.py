"""The tables of what `score` finds."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankingcnn.report.tables import Table, number, span


def score_tables(scores: Mapping[str, Any]) -> list[Table]:
    """What `score` found, in three or more tables."""
    methods = scores["methods"]
    note = f"Intervals are 95% bootstrap intervals over {scores['resampled']}."
    note += " Each age counts alike." * scores["balanced_ages"]
    note += f" {scores['without_age']:,} row(s) have no true age." * bool(scores["without_age"])
    errors = [
        [name, f"{m['n']:,}", f"{m['missing']:,}", number(m["mae"]), span(m["mae_interval"]), number(m["bias"])]
        for name, m in methods.items()
    ]
    shares = [[name, *(number(share, ".1%") for share in m["cs"])] for name, m in methods.items()]
    tables = [
        Table("errors", "Errors in years", ["method", "images", "missing", "MAE", "interval", "bias"], errors, note),
        Table("cumulative_scores", "CS(L): errors of at most L years", ["method", *map(str, range(11))], shares),
    ]
    for aspect, groups in next(iter(methods.values()))["breakdowns"].items():
        header = ["method", *(f"{group} ({own['n'] + own['missing']:,})" for group, own in groups.items())]
        rows = [[name, *(number(g["mae"]) for g in m["breakdowns"][aspect].values())] for name, m in methods.items()]
        tables.append(Table(f"mae_by_{aspect}", f"MAE by {aspect} (images)", header, rows))
    if len(methods) > 1:
        tables += [p_table("t_tests", "Paired t-tests", scores["p_better"], list(methods))]
        tables += [p_table("t_tests_holm", "With Holm's correction", scores["p_better_holm"], list(methods))]
    return tables


def p_table(
    name: str, title: str, p_values: Mapping[str, Any], methods: Sequence[str], by_column: bool = False
) -> Table:
    def cell(row: str, column: str) -> str:
        p = p_values[column].get(row) if by_column else p_values[row].get(column)
        return "<0.001" if p is not None and p < 0.001 else number(p, ".3f")

    rows = [[f"{place} {row}", *(cell(row, column) for column in methods)] for place, row in enumerate(methods, 1)]
    winner = "column" if by_column else "row"
    note = f"A small p-value means that the {winner}'s errors are smaller, on the images that both answered."
    return Table(name, title, ["method", *map(str, range(1, len(methods) + 1))], rows, note)
