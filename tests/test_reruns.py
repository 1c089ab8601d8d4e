"""What a second command reuses, and what it must not."""

import shutil

import cv2
import numpy as np
import pytest

from rankingcnn.formats.schema import NetParameter
from rankingcnn.formats.weights import read_weights, write_weights
from support import TINY, cli, read_json, refusal, rows


def identity(run):
    return read_json(run / "model/model.json")["sha256"]


def test_a_rerun_trains_only_what_is_missing(run):
    kept, cut = (run / f"rankers/older_than_{k}/weights.caffemodel" for k in (25, 35))
    date, before = kept.stat().st_mtime_ns, read_weights(cut)["F7"][0]
    cut.write_bytes(cut.read_bytes()[:1000])
    assert "3 of the 4 rankers" in cli("finetune").stderr
    assert kept.stat().st_mtime_ns == date
    # A lone job gets more threads, which changes Caffe's rounding.
    np.testing.assert_allclose(read_weights(run / "model/ranker_35.caffemodel")["F7"][0], before, atol=1e-4)


@pytest.mark.parametrize(("option", "value", "first"), [("--iterations", 7, "default"), ("--seed", 1, 0)])
def test_changed_settings_shelve_finished_work_which_comes_back(run, option, value, first):
    before = identity(run)
    assert "0 of the 4 rankers" in cli("finetune", option, value).stderr
    assert identity(run) != before and not (run / "metrics.json").exists()
    assert read_json(run / "model-earlier-1/model.json")["sha256"] == before
    assert (run / "superseded/results-1/metrics.json").exists()
    assert "4 of the 4 rankers" in cli("finetune", option, first).stderr
    assert identity(run) == before


def test_a_changed_photo_is_noticed_and_moved_data_is_not_a_change(run, faces, tmp_path):
    data = shutil.copytree(faces.parent, tmp_path / "data")
    assert "4 of the 4 rankers" in cli("finetune", "--data", data).stderr
    trained = next(row["image"] for row in rows(run / "data/images.csv") if row["split"] == "train")
    (data / trained).write_bytes(b"no image")
    assert "0 of the 4 rankers" in cli("finetune").stderr
    shutil.rmtree(data)
    assert "4 of the 4 rankers" in cli("evaluate").stderr


def test_a_users_column_stays_and_a_reordered_table_is_shelved(run):
    header, *lines = (run / "predictions.csv").read_text().splitlines()
    lines = [f"{line},{number}" for number, line in enumerate(lines)]
    (run / "predictions.csv").write_text("\n".join([f"{header},Mine", *lines]))
    cli("evaluate")
    assert rows(run / "predictions.csv")[7]["Mine"] == "7"
    (run / "predictions.csv").write_text("\n".join([f"{header},Mine", *reversed(lines)]))
    cli("evaluate")
    assert "Mine" not in rows(run / "predictions.csv")[0]
    assert "Mine" in rows(run / "superseded/results-1/predictions.csv")[0]


def test_a_repeated_evaluation_predicts_again_only_when_its_method_changes(run):
    def seconds(*options):
        cli("evaluate", *options)
        return read_json(run / "metrics.json")["seconds"]

    first, votes = read_json(run / "metrics.json")["seconds"], (run / "votes.csv").read_bytes()
    (run / "votes.csv").unlink()
    assert seconds() == first and (run / "votes.csv").read_bytes() == votes
    assert len({first, seconds("--engine", "torch"), seconds("--search")}) == 3


def test_a_changed_test_photo_ends_a_comparison(run, faces, tmp_path):
    data = shutil.copytree(faces.parent, tmp_path / "data")
    cli("compare", "--data", data, "--methods", "ranking_cnn", "--engine", "torch")
    photo = data / rows(run / "predictions.csv")[0]["image"]
    cv2.imwrite(str(photo), cv2.imread(str(photo)) // 2)
    assert "4 of the 4 rankers" in cli("compare", "--methods", "ranking_cnn").stderr
    assert (run / "superseded/results-1/comparison.json").exists()


def test_a_mistyped_option_is_not_remembered(run):
    assert "no data at" in refusal("finetune", "--data", "nowhere")
    assert "4 of the 4 rankers" in cli("finetune").stderr


def test_a_users_folder_is_never_overwritten(run, tmp_path):
    (tmp_path / "mine/data").mkdir(parents=True)
    assert "not a model folder" in refusal("finetune", "--out", "mine")
    assert "not a run" in refusal("prepare", "--run", "mine")


def test_an_old_base_under_levi_and_hassners_names_is_cloned(finished, faces, tmp_path):
    base, old = read_weights(finished / "base/weights.caffemodel"), NetParameter()
    for ours, theirs in (("C1", "conv1"), ("F7", "fc6"), ("F9_groups", "fc8")):
        layer = old.layers.add(name=theirs)
        for blob in base[ours]:
            shape = dict(zip(("num", "channels", "height", "width"), (1, 1, 1, *blob.shape)[-4:], strict=True))
            layer.blobs.add(data=[blob.tobytes()], **shape)
    (tmp_path / "old.caffemodel").write_bytes(old.SerializeToString())
    cli("finetune", "--data", faces, "--recipe", TINY, "-k", 4, "--base", "old.caffemodel")
    ours, expected = tmp_path / "weights/default/ranker_35.caffemodel", finished / "model/ranker_35.caffemodel"
    np.testing.assert_allclose(read_weights(ours)["F7"][0], read_weights(expected)["F7"][0], atol=1e-5)


def test_a_base_that_would_not_be_copied_is_refused(run, tmp_path):
    base = read_weights(run / "base/weights.caffemodel")
    write_weights(tmp_path / "lacking", {"C1": base["C1"]})
    write_weights(tmp_path / "narrow", base | {"C1": [blob[:4] for blob in base["C1"]]})
    assert "no weights for F7" in refusal("pretrain", "--base", "lacking")
    assert "C1 has the shapes" in refusal("pretrain", "--base", "narrow")
    assert "4 of the 4 rankers" in cli("finetune").stderr


def test_the_base_learns_the_pretraining_datas_own_groups(faces, tmp_path):
    for row in rows(faces):
        folder = (
            tmp_path / "groups" / ("16-19" if int(row["age"]) < 20 else "20-24" if int(row["age"]) < 25 else "25-66")
        )
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(faces.parent / row["image"], folder)
    cli("pretrain", "--data", faces, "--pretrain-data", "groups", "--recipe", TINY, "--iterations", 5)
    run = tmp_path / "runs/default"
    assert len(read_weights(run / "base/weights.caffemodel")["F9_groups"][0]) == 3
    pretrained = {row["image"].partition("/")[2] for row in rows(run / "data/pretrain/images.csv")}
    assert pretrained == {row["image"] for row in rows(run / "data/images.csv") if row["split"] == "train"}


def test_a_comparison_does_not_outlive_its_table(run):
    cli("compare", "--methods", "ranking_cnn")
    (run / "predictions.csv").unlink()
    cli("evaluate")
    assert not (run / "comparison.json").exists() and "Table 2" not in (run / "report.html").read_text()
    assert (run / "superseded/results-1/comparison.json").exists()
