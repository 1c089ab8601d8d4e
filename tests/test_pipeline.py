"""The three steps on real Caffe, and what they leave."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import rankingcnn
from agefaces import drawn
from rankingcnn.formats.databases import read_database
from rankingcnn.formats.weights import read_mean, read_weights
from support import TINY, caffe, changed_recipe, cli, pycaffe, read_json, refusal, rows

THRESHOLDS = [25, 35, 46, 56]


def test_the_demo_ends_below_half_the_error_of_a_guess(tmp_path):
    result = cli("demo", "-k", 9, "--gpu", "none")
    metrics = read_json(tmp_path / "runs/demo/metrics.json")
    assert metrics["mae"] < metrics["constant_guess"]["mae"] / 2
    assert "drawn faces" in result.stderr and "Caffe 1.0" in result.stderr and "should take" in result.stderr
    face = tmp_path / "runs/demo/drawn/drawn_60_00.png"
    assert float(rows(cli("predict", "weights/demo", face).stdout)[0]["age"]) > 45


def test_metrics_follow_from_the_predictions_table(finished):
    table, metrics = rows(finished / "predictions.csv"), read_json(finished / "metrics.json")
    tested = [row["image"] for row in rows(finished / "data/images.csv") if row["split"] == "test"]
    assert [row["image"] for row in table] == tested and len(set(tested)) == 102
    errors = np.array([abs(float(row["age"]) - float(row["ranking_cnn"])) for row in table])
    assert metrics["mae"] == pytest.approx(errors.mean())
    assert metrics["cs"] == pytest.approx([(errors <= level).mean() for level in range(11)])


def test_votes_equal_those_of_caffes_own_data_layer(finished, tmp_path):
    data = f"""layer {{ name: "data" type: "Data" top: "data" top: "age"
        data_param {{ source: "{finished}/data/test" backend: LMDB batch_size: 102 }}
        transform_param {{ crop_size: 21 mean_file: "{finished}/model/mean.binaryproto" }} }}"""
    (tmp_path / "net").write_text(data + (TINY.parent / "net.prototxt").read_text().partition("\n")[2])
    script = f"""weights = ['{finished}/model/ranker_%d.caffemodel' % k for k in {THRESHOLDS}]
nets = [caffe.Net('net', each, caffe.TEST) for each in weights]
result = np.hstack([net.forward()['prob'] for net in nets]).tolist()"""
    older = np.array(pycaffe(script, tmp_path))
    ours = [[float(row[f"older_than_{k}"]) for k in THRESHOLDS] for row in rows(finished / "votes.csv")]
    np.testing.assert_allclose(ours, older, atol=1e-5)
    ages = np.array([20.5, 30.5, 41, 51.5, 61.5])[(older > 0.5).sum(axis=1)]
    assert [float(row["ranking_cnn"]) for row in rows(finished / "predictions.csv")] == ages.tolist()


def test_labels_keep_step_with_the_pixels_and_the_mean_is_of_training_alone(finished):
    images, ages = zip(*read_database(finished / "data/train"), strict=True)
    assert list(ages) != sorted(ages)
    for k in THRESHOLDS:
        assert [label for _, label in read_database(finished / f"data/older_than_{k}/train")] == [a > k for a in ages]
    np.testing.assert_allclose(read_mean(finished / "data/mean.binaryproto"), np.mean(images, axis=0), rtol=1e-6)


def test_fifty_thresholds_take_about_one_copy_of_the_pixels(faces, tmp_path):
    cli("prepare", faces, "--recipe", "paper")
    assert len(list(tmp_path.glob("runs/default/data/older_than_*"))) == 50
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.mdb")) < 1.05 * 510 * 3 * 256 * 256


def test_a_ranker_trains_by_hand_to_the_same_weights(run):
    folder = run / "rankers/older_than_35"
    command = re.search(r"#   caffe (.*)", (folder / "solver.prototxt").read_text())[1]
    caffe(*command.split(), cwd=folder)
    by_hand, ours = read_weights(folder / "snapshot_iter_20.caffemodel"), read_weights(folder / "weights.caffemodel")
    for name in ("C1", "F7", "F9"):
        np.testing.assert_allclose(by_hand[name][0], ours[name][0], atol=1e-5)


def test_self_contained_lmdbs_train_the_same_rankers(run, finished):
    cli("finetune", "--self-contained")
    assert next(read_database(run / "data/older_than_35_with_images/train"))[0].shape == (3, 24, 24)
    assert "no_image" not in (run / "rankers/older_than_35/net.prototxt").read_text()
    ours, shared = (read_weights(each / "model/ranker_35.caffemodel")["F7"][0] for each in (run, finished))
    np.testing.assert_allclose(ours, shared, atol=0.02)


def test_a_moved_model_predicts_as_evaluate_did(finished, faces, tmp_path):
    model, table = shutil.copytree(finished / "model", tmp_path / "moved"), rows(finished / "predictions.csv")
    for name, digest in read_json(model / "model.json")["sha256"].items():
        assert hashlib.sha256((model / name).read_bytes()).hexdigest() == digest
    photos, ages = [faces.parent / row["image"] for row in table], [float(row["ranking_cnn"]) for row in table]
    for engine in ("caffe", "torch"):
        with rankingcnn.load(model, engine) as predictor:
            assert [each.age for each in predictor.predict(photos)] == ages
            assert predictor.predict(photos[0])[0].age == ages[0]
    assert [row["age"] for row in json.loads(cli("predict", model, *photos, "--json").stdout)] == ages


def test_a_search_equals_the_sum_where_votes_are_consistent(run, finished):
    cli("evaluate", "--search", "--engine", "torch")
    tables = (rows(run / "predictions.csv"), rows(finished / "predictions.csv"), rows(finished / "votes.csv"))
    votes = [(a, b, [float(c[f"older_than_{k}"]) > 0.5 for k in THRESHOLDS]) for a, b, c in zip(*tables, strict=True)]
    consistent = [(a, b) for a, b, each in votes if each == sorted(each, reverse=True)]
    assert len(consistent) > 50 and all(a == b for a, b in consistent)


def test_one_bad_photo_does_not_stop_a_batch(finished, faces, tmp_path):
    (tmp_path / "=empty.jpg").touch()
    table = rows(cli("predict", finished / "model", "=empty.jpg", faces.parent / "drawn_30_00.png").stdout)
    assert [(row["status"], bool(row["age"])) for row in table] == [("empty file", False), ("ok", True)]
    assert table[0]["image"] == "'=empty.jpg"
    assert "empty file" in refusal("predict", finished / "model", "=empty.jpg")


def test_a_changed_or_dangerous_model_is_refused(finished, faces, tmp_path):
    model, photo = shutil.copytree(finished / "model", tmp_path / "model"), faces.parent / "drawn_30_00.png"
    shutil.copy(model / "ranker_25.caffemodel", model / "ranker_35.caffemodel")
    assert "ranker_35.caffemodel" in refusal("predict", model, photo)
    card, net = read_json(model / "model.json"), (model / "deploy.prototxt").read_text().replace('"LRN"', '"Python"')
    (model / "deploy.prototxt").write_text(net)
    card["sha256"]["deploy.prototxt"] = hashlib.sha256(net.encode()).hexdigest()
    (model / "model.json").write_text(json.dumps(card))
    assert "'Python' is not supported" in refusal("predict", model, photo)
    (model / "model.json").write_text(json.dumps(card | {"format_version": 99}))
    assert "newer rankingcnn" in refusal("predict", model, photo)


def test_the_report_stands_alone_and_shows_no_face_or_file(finished):
    report = (finished / "report.html").read_text()
    assert report.count("<svg") == 5 and "2.96" in report
    assert not re.search(r'drawn_\d|<script|(src|href)="(?!#|data:)', report) and str(finished.parent) not in report


def test_ten_crops_and_a_softmax_head_agree_across_engines(faces, tmp_path):
    recipe = changed_recipe(
        tmp_path, tiny=("batch_size", 'test_crops = "ten"\nbatch_size'), net=('"Sigmoid"', '"Softmax"')
    )
    net = recipe.with_name("net.prototxt")
    net.write_text(net.read_text().replace("num_output: 1 ", "num_output: 2 "))
    tables = []
    for engine in ("caffe", "torch"):
        cli("evaluate", "--data", faces, "--recipe", recipe, "-k", 2, "--engine", engine)
        tables.append(rows(tmp_path / "runs/default/predictions.csv"))
    metrics = read_json(tmp_path / "runs/default/metrics.json")
    assert tables[0] == tables[1] and metrics["test_crops"] == "ten"
    assert metrics["mae"] < metrics["constant_guess"]["mae"]


def test_given_test_rows_are_never_dropped(faces, tmp_path):
    lines = [f"{faces.parent / row['image']},{row['age']},train" for row in rows(faces)]
    cv2.imwrite("drawn_90_0.png", drawn.draw_face(90, np.random.default_rng(0)))
    extra = ["drawn_90_0.png,90,test", "gone.png,30,test", "drawn_90_0.png,95,train"]
    (tmp_path / "list.csv").write_text("\n".join(["image,age,split", *lines, *extra]))
    result = cli("evaluate", "--data", "list.csv", "--recipe", TINY, "-k", 1)
    table = rows(tmp_path / "runs/default/predictions.csv")
    assert [(row["age"], bool(row["ranking_cnn"])) for row in table] == [("90", True), ("30", False)]
    assert "1 image(s), outside ages 16-66" in result.stderr and "1 test images lie outside" in result.stderr


def test_too_many_rankers_are_cut_with_a_notice(faces):
    assert "K=50 is cut to 10" in cli("prepare", faces, "--recipe", TINY, "--ages", "20-30", "-k", 50).stderr


def test_crossval_tests_every_image_once(faces, tmp_path):
    cli("crossval", "--data", faces, "--recipe", TINY, "-k", 1, "--engine", "torch")
    folder = tmp_path / "runs/default/crossval"
    table, metrics = rows(folder / "predictions.csv"), read_json(folder / "metrics.json")
    assert sorted(row["image"] for row in table) == sorted(row["image"] for row in rows(faces))
    maes = [np.mean([abs(int(r["age"]) - float(r["ranking_cnn"])) for r in table if r["fold"] == n]) for n in "01234"]
    assert metrics["mae"] == pytest.approx({"mean": np.mean(maes), "std": np.std(maes, ddof=1)})


def test_a_model_is_tested_on_other_data_and_stays_unchanged(finished, tmp_path):
    other, card = drawn.draw_data_set(tmp_path / "other", per_age=1, seed=9), read_json(finished / "model/model.json")
    cli("evaluate", finished / "model", "--data", other.parent)
    folder = tmp_path / "runs/model_on_other"
    predicted = rows(cli("predict", finished / "model", other.parent).stdout)
    assert [row["ranking_cnn"] for row in rows(folder / "predictions.csv")] == [row["age"] for row in predicted]
    assert read_json(folder / "metrics.json")["leaks"] is None and not list(folder.rglob("*.mdb"))
    assert read_json(finished / "model/model.json") == card
    assert "results of its own" in refusal("evaluate", finished / "model", "--data", other, "--run", finished)


def test_several_pycaffe_workers_give_the_answers_of_one(finished, faces, monkeypatch):
    def ages(cores, *options):
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        return cli("predict", finished / "model", faces.parent, "--engine", "caffe", *options).stdout

    assert ages("3") == ages("1") and ages("3", "--search") == ages("1", "--search")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with rankingcnn.load(finished / "model", "caffe") as model:
        last = model.predict(faces.parent)[-1]
        assert model.predict(last.image) == [last]  # fewer crops than workers


def test_the_error_is_also_given_without_the_test_images_that_leak(finished, faces):
    lines = [
        f"{faces.parent / row['image']},{row['age']},{'train' if n % 10 else 'test'},{n // 2 if n < 200 else n}"
        for n, row in enumerate(rows(faces))
    ]
    Path("t.csv").write_text("\n".join(["image,age,split,subject", *lines]))
    cli("evaluate", "--data", "t.csv", "--recipe", TINY, "-k", 2, "--base", finished / "base/weights.caffemodel")
    trained = {row["subject"] for row in rows(Path("runs/default/data/images.csv")) if row["split"] == "train"}
    unseen = [row for row in rows(Path("runs/default/predictions.csv")) if row["subject"] not in trained]
    mae = np.mean([abs(float(row["ranking_cnn"]) - int(row["age"])) for row in unseen])
    assert read_json(Path("runs/default/metrics.json"))["without_leaks"]["mae"] == pytest.approx(mae)
    assert f"On the other 31, the MAE is {mae:.2f}" in Path("runs/default/report.html").read_text()
