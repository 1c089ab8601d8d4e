"""`score` and its tables, against scipy and hand-worked cases."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from rankingcnn.inference import bootstrap_means, share_interval
from rankingcnn.predictions import read_predictions
from rankingcnn.report.tables import Table
from support import cli, refusal

BY_HAND = "image,age,sex,Mine,their net\na,20,m,21,\nb,30,F,27,30\nc,40.1,f,45.1,48\nd,,f,3,4\n"


def scores(text, *options):
    Path("table.csv").write_text(text)
    return json.loads(cli("score", "table.csv", "--json", *options).stdout)


def test_a_hand_worked_table():
    found = scores(BY_HAND)
    mine, theirs = found["methods"]["Mine"], found["methods"]["their net"]
    assert (mine["n"], mine["missing"], theirs["n"], theirs["missing"], found["without_age"]) == (3, 0, 2, 1, 1)
    assert (mine["mae"], mine["bias"], theirs["mae"]) == pytest.approx((3, 1, 3.95))
    assert mine["cs"] == pytest.approx([0, 1 / 3, 1 / 3, 2 / 3, 2 / 3, *[1] * 6])
    assert mine["breakdowns"]["sex"]["female"]["mae"] == pytest.approx(4)
    assert found["common"]["Mine"]["their net"] == 2
    assert "their net       2        1  3.95" in cli("score", "table.csv").stdout


def test_the_t_tests_are_scipys_on_the_common_images():
    rng = np.random.default_rng(0)
    ages = rng.integers(20, 60, 200)
    a, b = (ages + rng.normal(0, spread, 200).round(2) for spread in (4, 5))
    lines = [f"{n},{ages[n]},{a[n]},{b[n] if n >= 30 else 'NA'},{a[n]}" for n in range(200)]
    found = scores("\n".join(["image,age,a,b,twin", *lines]))
    expected = stats.ttest_rel(abs(a - ages)[30:], abs(b - ages)[30:], alternative="less").pvalue
    assert found["p_better"]["a"]["b"] == pytest.approx(expected) == 1 - found["p_better"]["b"]["a"]
    assert found["p_better"]["a"]["twin"] is None
    assert found["p_better_holm"]["a"]["b"] == pytest.approx(4 * expected)


def test_the_bootstrap_draws_whole_people():
    errors = np.random.default_rng(1).exponential(4, 80)
    expected = stats.bootstrap((errors,), np.mean, method="percentile", random_state=0).confidence_interval
    tenfold = np.repeat(errors, 10)[:, None]
    (by_person,) = bootstrap_means(tenfold, np.repeat(np.arange(80), 10), np.ones(800))
    (by_image,) = bootstrap_means(tenfold, np.arange(800), np.ones(800))
    assert by_person == pytest.approx(expected, abs=0.12)
    assert np.ptp(by_image) == pytest.approx(np.ptp(expected) / 10**0.5, rel=0.15)


def test_the_interval_of_a_share_is_scipys():
    assert share_interval(3 / 50, np.full(50, 7.0)) == pytest.approx(stats.binomtest(3, 50).proportion_ci())


def test_each_age_can_count_alike():
    assert scores("age,m\n1,1\n1,1\n1,1\n9,13\n", "--balance-ages")["methods"]["m"]["mae"] == pytest.approx(2)


def test_free_text_gives_few_groups():
    found = scores("age,m,race\n" + "".join(f"1,2,r{n}\n" for n in range(100)))["methods"]["m"]["breakdowns"]["race"]
    assert len(found) == 21 and found["all rarer values"]["n"] == 80


def test_a_method_without_answers_is_shown():
    found = scores("age,m,silent\n1,2,\n3,3,\n")
    assert (found["methods"]["silent"]["missing"], found["methods"]["silent"]["mae"]) == (2, None)
    assert "silent" in cli("score", "table.csv").stdout


def test_a_spreadsheets_spelling_gives_the_same_scores():
    saved = "My results\n\n" + BY_HAND.replace(",", ";").replace(".", ",").replace("image;age;sex", "File;AGE;Gender")
    assert scores(saved + "Total;90,1;;96,1;82\n") == scores(BY_HAND)


def test_a_table_passes_through_with_every_digit():
    Path("in.csv").write_text(",image,age,=m\n0,a,20,-1.2345678912\n")
    read_predictions(Path("in.csv")).write(Path("out.csv"))
    assert Path("out.csv").read_text() == "image,age,'=m\na,20,-1.2345678912\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,age,M\na,20,old", "line 2: M is 'old'"),
        ("image,age,m\na,20,1e999", "cannot be an age"),
        ("image,age,m\na,-3,1", "cannot be an age"),
        ("image,age\na,20", "0 columns of predictions"),
        ("image,m\na,20", "column(s) age"),
        ("image,age,m\na,,20", "No row"),
        ("image,age,m\n", "no rows"),
        ("age," + ",".join(f"m{n}" for n in range(101)) + "\n1", "1 to 100"),
    ],
)
def test_a_bad_table_names_its_fault(text, cause):
    Path("table.csv").write_text(text)
    assert cause in refusal("score", "table.csv")


def test_a_name_stays_text_in_every_spelling():
    table = Table("t", "", ["=1+1", "b"], [["[x] \\input{a} 5% a_b|<i>\n", "-0.50"]])
    assert table.csv().startswith("'=1+1,b\n") and table.csv().endswith(",-0.50\n")
    assert r"{[}x{]} \textbackslash{}input\{a\} 5\% a\_b\textbar{}\textless{}i\textgreater{}  & -0.50" in table.latex()
    assert r"| \[x\] \\input{a} 5% a_b\|\<i\>  | -0.50 |" in table.markdown()
