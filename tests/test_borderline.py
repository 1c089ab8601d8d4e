"""The second paper's study, and its ensembles."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankingcnn
from agefaces import drawn
from rankingcnn.borderline.decision import choose_cut, decide
from rankingcnn.borderline.portraits import choose_portraits
from rankingcnn.borderline.settings import StudySettings
from rankingcnn.ensembles import ENSEMBLES, apply_stack, fit_stack, stack_inputs
from rankingcnn.predictions import Predictions
from rankingcnn.watcher import Watcher
from support import REAL, TINY, cli, needs_real_faces, read_json, refusal, rows


def noisy_table(count, seed=0):
    rng = np.random.default_rng(seed)
    ages = rng.integers(0, 12, count).astype(float)
    methods = {"high": ages + 4 + rng.normal(0, 1, count), "low": 0.5 * ages + rng.normal(0, 1, count)}
    methods["low"][::7] = np.nan
    return Predictions([f"{n}.jpg" for n in range(count)], ages, {}, methods)


def test_the_saved_numbers_answer_as_scikit_learn_does():
    table, new = noisy_table(200), noisy_table(100, seed=1).matrix
    inputs = stack_inputs(table.matrix)
    oracles = {
        "gradient_boosting": GradientBoostingRegressor(loss="absolute_error", subsample=0.5, random_state=0),
        "logistic_regression": make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cg")),
    }
    for name, oracle in oracles.items():
        stack, weights = fit_stack(name, table, False, 0), {"sample_weight": np.ones(200)} if "boost" in name else {}
        expected = oracle.fit(inputs, table.ages, **weights).predict(stack_inputs(new)).clip(0)
        reread = type(stack).model_validate_json(stack.model_dump_json())
        np.testing.assert_allclose(apply_stack(reread, new), expected, atol=0.006)


def test_ensembles_correct_their_systems_and_handle_gaps():
    table = noisy_table(200)
    table.methods["high"][0] = table.ages[1] = np.nan
    table.write(Path("in.csv"))
    cli("ensemble", "in.csv", "--out", "out.csv")
    found, out = json.loads(cli("score", "out.csv", "--json").stdout)["methods"], rows(Path("out.csv"))
    assert [{key: row[key] for key in ("image", "age", "high", "low")} for row in out] == rows(Path("in.csv"))
    for name in ENSEMBLES:
        assert found[name]["mae"] < 1.3 < found["low"]["mae"] and found[name]["missing"] == 1
        assert not out[0][name] and out[1][name]
    assert "name of its own" in refusal("ensemble", "in.csv", "--out", "in.csv")
    assert "needs --model high=" in refusal("ensemble", "in.csv", "--out", "out.csv", "--save", "kept")


def test_no_ensemble_sees_the_subject_that_it_judges():
    """The system's number only names the subject, so an ensemble can do well only by having seen them."""
    rng, people = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    ages, names = rng.integers(0, 10, 40)[people] * 5.0, list(map(str, range(320)))
    errors = []
    for described in ({"subject": list(map(str, people))}, {}):
        Predictions(names, ages, described, {"number": people * 1.0}).write(Path("in.csv"))
        cli("ensemble", "in.csv", "--out", "out.csv")
        errors.append(json.loads(cli("score", "out.csv", "--json").stdout)["methods"]["bagging"]["mae"])
    assert errors[0] > 9 > 3 > errors[1]


def test_the_cut_misses_the_wanted_share_of_new_minors():
    rng = np.random.default_rng(0)
    misses = [(rng.random(2000) > choose_cut(rng.random(299), np.ones(299), 0.01)).mean() for _ in range(400)]
    assert np.mean(misses) == pytest.approx(0.01, abs=0.001)


def test_a_hand_worked_decision():
    known = np.repeat([10.0, 20], 19)
    test = np.array([9, 11, 26, np.nan, 10, 30, np.nan]), np.array([10.0, 10, 10, 17, 20, 20, 20])
    figures, p_minor = decide((known, known), test, 18, 0.05)
    shares = [figures[key]["share"] for key in ("missed", "missed_near", "reviewed", "challenge_25")]
    assert figures["cut"] == 10 and shares == pytest.approx([1 / 3, 0, 2 / 3, 1 / 6])
    assert p_minor[0] > 0.9 > 0.1 > p_minor[2] and np.isnan(p_minor[3])


@pytest.fixture(scope="module")
def study(tmp_path_factory, young_faces):
    folder = tmp_path_factory.mktemp("study")
    (folder / "classes.toml").write_text(f'extends = "{TINY}"\nhead = "classes"\nmin_ranker_passes = 8')
    (folder / "shared.toml").write_text(f'extends = "{TINY}"\nhead = "shared"\nmin_ranker_passes = 8')
    (folder / "line-up.toml").write_text(
        '[systems.dex]\nrecipe = "classes.toml"\n[systems.ranks]\nrecipe = "shared.toml"\nbase = "dex"'
    )
    theirs = [f"{row['image'].upper()};{int(row['age']) + 3}" for row in rows(young_faces)[5:]]
    (folder / "theirs.csv").write_text("\n".join(["File;<b>How Old", *theirs]))
    options = ("--recipe", folder / "line-up.toml", "--import", folder / "theirs.csv", "--out", folder / "ensemble")
    cli("borderline", "--data", young_faces, "--run", folder / "run", "--engine", "torch", *options)
    return folder


def test_the_study_judges_only_photos_that_no_system_trained_on(study):
    tested, validated = (rows(study / "run" / name) for name in ("predictions.csv", "validation.csv"))
    for system in ("dex", "ranks"):
        trained = {
            row["image"] for row in rows(study / f"run/systems/{system}/data/images.csv") if row["split"] == "train"
        }
        assert trained and not trained & {row["image"] for row in tested + validated}
    assert list(tested[0]) == ["image", "age", "dex", "ranks", "<b>How Old", *ENSEMBLES]
    metrics, errors = read_json(study / "run/metrics.json"), {}
    for row in tested:
        errors.setdefault(row["age"], []).append(abs(float(row["dex"]) - int(row["age"])))
    assert metrics["methods"]["dex"]["mae"] == pytest.approx(np.mean(list(map(np.mean, errors.values()))))
    assert metrics["methods"]["<b>How Old"]["mae"] == pytest.approx(3) and metrics["contest"]["verdict"] == "beats"
    report = (study / "run/report.html").read_text()
    assert "<b>How" not in report and "drawn_" not in report and "proves nobody's age" in report
    assert {f"figure_{n}.pdf" for n in range(1, 5)} < {path.name for path in (study / "run/exhibits").iterdir()}


def test_a_model_says_how_many_children_it_calls_adults(study, finished, young_faces):
    """The model knows only the ages from 16 up."""
    said = cli("evaluate", finished / "model", "--data", young_faces, "--ages", "0-25", "--out", "test").stderr
    children = [float(row["ranking_cnn"]) for row in rows(Path("test/predictions.csv")) if int(row["age"]) <= 12]
    adults = sum(age >= 18 for age in children)
    assert adults and f"{adults} of the {len(children)} children up to 12 are called 18" in said
    assert (
        f"{adults / len(children):.1%}</b><span>of the {len(children)} children" in Path("test/report.html").read_text()
    )
    assert "children up to 12, it calls" in (study / "run/systems/dex/model/README.md").read_text()


def test_a_model_says_how_many_adults_it_calls_minors(study, young_faces):
    model = study / "run/systems/dex/model"
    photos = [young_faces.parent / row["image"] for row in rows(young_faces)[::10]]
    ages = [30 if n % 3 else 5 for n in range(len(photos))]  # false ones, so that there are errors to count
    Path("ages.csv").write_text("image,age\n" + "".join(f"{p},{age}\n" for p, age in zip(photos, ages, strict=True)))
    said = cli("evaluate", model, "--data", "ages.csv", "--ages", "0-40", "--out", "test").stderr
    adults = [float(row["ranking_cnn"]) for row in rows(Path("test/predictions.csv")) if row["age"] == "30"]
    minors = sum(age < 18 for age in adults)
    assert 0 < minors < len(adults) and f"{minors} of the {len(adults)} adults from 23 are called under 18" in said
    assert f"{minors / len(adults):.1%}</b><span>of the {len(adults)} adults" in Path("test/report.html").read_text()
    assert "adults from 23, it calls" in (model / "README.md").read_text()


def test_the_saved_ensemble_answers_new_photos(study):
    table = drawn.draw_data_set(Path("new"), per_age=2, seed=9, size=32, ages=(0, 25))
    shutil.copytree(study / "ensemble", "moved")
    answers = {Path(row["image"]).name: row for row in rows(cli("predict", "moved", "new", "--older-than", 18).stdout)}
    pairs = [(int(row["age"]), answers[row["image"]]) for row in rows(table)]
    assert np.mean([abs(float(row["age"]) - age) for age, row in pairs]) < 4
    assert np.mean([(float(row["p_older"]) > 0.5) == (age >= 18) for age, row in pairs]) > 0.8
    with rankingcnn.load("moved") as ensemble:
        by_system = np.array([[15, 25], [15, 15], [2, 0]])
        assert ensemble._bounds(np.array([22, 22, 3]), by_system) == ["or_older", None, None]
    assert not any(row["bound"] for age, row in pairs if age < 10)
    card = read_json(Path("moved/ensemble.json"))
    loop = {"left": [0], "right": [0], "feature": [0], "threshold": [0], "value": [0]}
    Path("moved/ensemble.json").write_text(json.dumps(card | {"stack": {"offset": 0, "trees": [loop]}}))
    assert "children must follow" in refusal("predict", "moved", "new")


def test_what_would_mislead_is_refused_before_training(study, young_faces):
    assert "do not reach 5 years" in refusal("borderline", "--borderline", 21)
    assert "cannot judge" in refusal("borderline", "--data", young_faces, "--per-age", 2)
    own = ("--recipe", study / "line-up.toml", "--model", f"m={study}/run/systems/dex/model")
    assert "may have seen" in refusal("borderline", "--data", young_faces, *own)
    assert "not a run of this kind" in refusal("evaluate", "--run", study / "run")
    assert not Path("runs/borderline/systems").exists()


def test_the_set_is_balanced_without_copies(young_faces):
    for name, source, age in (("same.png", "drawn_3_00.png", 3), ("other.png", "drawn_4_00.png", 9)):
        Path(f"more/{age}").mkdir(parents=True)
        shutil.copy(young_faces.parent / source, f"more/{age}/{name}")

    def choose(**wishes):
        return choose_portraits(
            Path(), StudySettings(data=[young_faces, Path("more")], aligned=True, **wishes), Watcher()
        )

    census = choose().census
    assert (census.by_age[3], census.by_age[4], census.by_age[9], census.by_source["more"]) == (12, 11, 12, 0)
    assert census.skipped == {"a copy of another photo": 1, "its copies disagree on the age": 2}
    assert set(choose(per_age="smallest").census.by_age.values()) == {11}
    assert choose(per_age=5).records == choose(per_age=5).records != choose(per_age=5, seed=1).records


@needs_real_faces
def test_real_people_stay_on_one_side():
    records = choose_portraits(Path(), StudySettings(data=[REAL / "fgnet"], ages=(0, 4)), Watcher()).records
    assert len(records) > 50 and max(Counter(s for s, _ in {(r.subject, r.split) for r in records}).values()) == 1
