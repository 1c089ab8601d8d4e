"""The first paper's baselines."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import linalg

from agefaces import drawn
from rankingcnn.compare import features
from rankingcnn.compare.claims import judge_claims
from rankingcnn.compare.comparison import METHODS, Comparison
from rankingcnn.compare.olpp import affinity, olpp
from rankingcnn.formats.databases import read_database
from support import TINY, changed_recipe, cli, pycaffe, read_json, refusal, rows


def test_olpp_has_its_defining_properties():
    rng = np.random.default_rng(0)
    ages = rng.integers(0, 6, 300)
    points = rng.normal(size=(300, 30)) * np.geomspace(1, 20, 30) + ages[:, None] * rng.normal(size=30)
    points -= points.mean(axis=0)
    graph = affinity(points, ages)
    weights = graph.toarray()
    assert (weights == weights.T).all() and not weights[ages[:, None] != ages].any()
    directions = olpp(points, graph, 12)
    np.testing.assert_allclose(directions.T @ directions, np.eye(12), atol=1e-9)
    near, spread = points.T @ weights @ points, points.T @ np.diag(weights.sum(axis=1)) @ points
    for found, direction in enumerate(directions.T):
        free = linalg.null_space(directions[:, :found].T) if found else np.eye(30)
        best = linalg.eigvalsh(free.T @ near @ free, free.T @ spread @ free)[-1]
        assert direction @ near @ direction / (direction @ spread @ direction) == pytest.approx(best, rel=1e-5)


def test_the_features_have_the_papers_sizes(monkeypatch):
    faces = [drawn.draw_face(30, np.random.default_rng(0)).transpose(2, 0, 1)]
    (bif,), (scattering,) = features.bif(faces), features.scattering(faces)
    assert (bif.shape, scattering.shape) == ((1, 8792), (1, 417 * 16))
    monkeypatch.setattr(features, "has_torch", lambda: False)
    np.testing.assert_allclose(next(features.scattering(faces)), scattering, atol=0.01)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Four ages far apart, which every method can tell from one another."""
    folder, rng = tmp_path_factory.mktemp("compared"), np.random.default_rng(0)
    for age, looks in enumerate((10, 32, 52, 72), 30):
        (folder / f"faces/{age}").mkdir(parents=True)
        for n in range(30):
            cv2.imwrite(str(folder / f"faces/{age}/{n}.png"), drawn.draw_face(looks, rng, 32))
    options = ("--recipe", TINY, "--aligned", "--engine", "torch", "--out", folder / "model")
    cli("compare", "--data", folder / "faces", "--run", folder / "run", *options)
    return folder / "run"


def test_every_method_learns_and_is_reported(compared):
    table, report = rows(compared / "predictions.csv"), (compared / "report.html").read_text()
    assert table[0].keys() == {"image", "age", *METHODS}
    guess = read_json(compared / "metrics.json")["constant_guess"]["mae"]
    for name in METHODS:
        error = np.mean([abs(float(row[name]) - int(row["age"])) for row in table])
        assert error < 0.75 * guess, name
        assert re.search(rf"^{name},.*,{error:.2f},", (compared / "exhibits/methods.csv").read_text(), re.MULTILINE)
    assert "(2.96)" in report and "0 violations" in report and ".png" not in report
    for name in ("table_1.csv", "table_2.md", "table_3.tex", "table_4.tex", "figure_3.pdf", "figure_4.pdf"):
        assert (compared / "exhibits" / name).stat().st_size


def test_a_rerun_computes_nothing_and_evaluate_keeps_the_columns(compared):
    def state():
        return {path: path.stat().st_mtime_ns for path in compared.glob("cache/*")}, rows(compared / "predictions.csv")

    before = state()
    cli("compare", "--run", compared)
    cli("evaluate", "--run", compared)
    assert state() == before and "Table 2" in (compared / "report.html").read_text()


def test_the_net_baselines_train_on_caffe_and_run_in_stock_pycaffe(run, monkeypatch):
    monkeypatch.setattr("rankingcnn.compare.tuning.MAX_TRIALS", 1)
    cli("compare", "--methods", "mr_cnn,or_cnn", "--baseline-iterations", 20)
    table = rows(run / "predictions.csv")
    assert list(table[0])[2:] == ["ranking_cnn", "mr_cnn", "or_cnn"]
    script = """import glob; result = []
mean = caffe.proto.caffe_pb2.BlobProto.FromString(open('../data/mean.binaryproto', 'rb').read())
crop = (np.load('face.npy') - caffe.io.blobproto_to_array(mean))[..., 1:22, 1:22]
for path in glob.glob('mr_cnn*/weights.caffemodel'):
    net = caffe.Net(path.replace('weights.caffemodel', 'deploy.prototxt'), path, caffe.TEST)
    result.append(net.forward(data=crop)['age'].item())"""
    np.save(run / "baselines/face.npy", next(read_database(run / "data/test"))[0])
    answers = np.clip(pycaffe(script, run / "baselines"), 16, 66)
    assert np.abs(answers - float(table[0]["mr_cnn"])).min() < 0.01
    assert "not run" in (run / "exhibits/table_2.md").read_text()
    assert "no method 'svm'" in refusal("compare", "--methods", "svm")
    cli("finetune", "-k", 2, "--engine", "torch")
    assert not (run / "comparison.json").exists() and (run / "superseded/results-1/comparison.json").exists()


def test_a_rate_that_diverges_is_passed_over(faces, tmp_path, finished, monkeypatch):
    recipe = changed_recipe(tmp_path, ranker=("base_lr: 0.002", "base_lr: 0.0001"))
    monkeypatch.setattr("rankingcnn.compare.tuning.STEP", 1e25)
    options = ("--base", finished / "base/weights.caffemodel", "-k", 1, "--engine", "torch", "--methods", "mr_cnn")
    assert "diverged, so that rate is out" in cli("compare", "--data", faces, "--recipe", recipe, *options).stderr


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"), [(0.001, 1, "supported"), (1, 0.001, "contradicted"), (0.02, 1, "undecided")]
)
def test_a_claim_follows_its_corrected_test(ours, theirs, verdict):
    tests = {"ranking_cnn": {"multiclass_cnn": ours}, "multiclass_cnn": {"ranking_cnn": theirs}}
    claims = judge_claims(Comparison(training_images=9), {"methods": {}, "p_better_holm": tests}, {"theorem_1": None})
    verdicts = {claim: found for claim, found, _ in claims}
    assert verdicts["Ranking beats the multi-class CNN"] == verdict
    assert verdicts["Ranking-CNN beats MR-CNN, OR-CNN and DEX"] == "not run"


def test_guided_training_spends_the_same_budget_on_the_worst_rankers(run):
    cli("evaluate", "--guided", "--engine", "torch")
    probes = {path.parent.name: read_json(path) for path in run.glob("probes/*/job.json")}
    worst = sorted(probes, key=lambda name: probes[name]["validation"]["cost"])[2:]
    further = [read_json(run / "rankers" / name / "job.json") for name in worst]
    assert sum(job["iterations"] for job in (*probes.values(), *further)) == 4 * 20
    kept = {job["sha256"] for name, job in probes.items() if name not in worst} | {job["sha256"] for job in further}
    assert kept < set(read_json(Path(run, "model/model.json"))["sha256"].values())
