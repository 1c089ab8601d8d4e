import re
import shutil
import signal
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest

from rankingcnn.engines.caffe import CaffeEngine
from support import TINY, changed_recipe, cli, refusal, rows, start, wait_for

ENGINES = pytest.mark.parametrize("engine", ["caffe", "torch"])


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        if subprocess.run(["test", link, "-ef", folder]).returncode == 0:
            found.append(link)
    return found


@ENGINES
def test_nan_ends_training(faces, tmp_path, engine):
    recipe = changed_recipe(tmp_path, base=('type: "Adam" base_lr: 0.001', "base_lr: 1e20"))
    message = cli("pretrain", "--data", faces, "--recipe", recipe, "--engine", engine, status=1).stderr
    assert "NaN" in message and Path(re.search(r"The log is (.*)", message)[1]).exists()
    assert not (tmp_path / "runs/default/base/weights.caffemodel").exists()
    assert "1 diverged." in cli("status").stdout


def test_an_abort_is_told_in_caffes_words(faces, tmp_path):
    recipe = changed_recipe(tmp_path, base=('"Adam"', '"Eve"'))
    message = cli("pretrain", "--data", faces, "--recipe", recipe, status=1).stderr
    assert "Unknown solver type: Eve" in message and "base/train.log" in message


def test_a_base_at_chance_stops_the_run_unless_it_was_shortened(faces, tmp_path):
    recipe = changed_recipe(tmp_path, base=("base_lr: 0.001", "base_lr: 0"), net=('type: "gaussian" std: 0.002', ""))
    assert "no better than chance" in cli("finetune", "--data", faces, "--recipe", recipe, status=1).stderr
    assert "no better than chance" in cli("pretrain", "--iterations", 3).stderr


@ENGINES
def test_ctrl_c_snapshots_and_the_rerun_continues(faces, tmp_path, engine):
    base = tmp_path / "runs/default/base"
    process = start("pretrain", "--data", faces, "--recipe", TINY, "--engine", engine, "--iterations", 1500)
    wait_for(lambda: any(base.glob("*.solverstate")))
    process.send_signal(signal.SIGINT)
    assert "base/train.log" in process.communicate()[1] and process.returncode == 130
    assert not (base / "weights.caffemodel").exists() and not processes_in(base)
    other = {"caffe": "torch", "torch": "caffe"}[engine]
    assert re.search(r"Continuing the base net from [1-9]", cli("pretrain", "--engine", other).stderr)
    assert (base / "weights.caffemodel").exists()


def test_caffe_dies_with_its_parent_and_a_cut_snapshot_is_passed_over(faces, tmp_path):
    base = tmp_path / "runs/default/base"
    process = start("pretrain", "--data", faces, "--recipe", TINY, "--iterations", 5000)
    wait_for(lambda: any(base.glob("*.solverstate")))
    assert "Another command" in cli("pretrain", status=1).stderr
    process.kill()
    process.communicate()
    wait_for(lambda: not processes_in(base))
    assert not (base / "snapshot_iter_5000.caffemodel").exists()
    (base / "snapshot_iter_5000.caffemodel").write_bytes(min(base.glob("*.caffemodel")).read_bytes()[:3000])
    assert "Passing over a snapshot" in cli("pretrain").stderr


def test_a_job_of_days_needs_consent(faces, monkeypatch):
    monkeypatch.setattr(CaffeEngine, "seconds_per_iteration", lambda *_: 5000)
    assert "RECIPE=cpu" in refusal("pretrain", "--data", faces, "--recipe", TINY)
    assert "about 12 days" in cli("pretrain", "--yes").stderr


def test_unfit_data_is_caught_before_training(faces, tmp_path, monkeypatch):
    assert "threshold 10 has no training image at or below" in refusal("pretrain", "--data", faces, "--ages", "10-30")
    few = [f"{faces.parent / row['image']},{row['age']}" for row in rows(faces)[::50]]
    (tmp_path / "few.csv").write_text("\n".join(["image,age", *few]))
    assert "Too little data" in refusal("pretrain", "--data", "few.csv")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "Too little disk space" in cli("pretrain", "--data", faces, status=1).stderr
    assert not (tmp_path / "runs/default/base").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tiny": ("crop_size = 21", "crop_size = 30")}, "larger than image_size"),
        ({"tiny": ("band_years", "band_yeras")}, "band_yeras"),
        ({"base": ('"poly"', '"polly"')}, "polly"),
        ({"net": ("alpha", "alfa")}, "alfa"),
    ],
)
def test_a_faulty_recipe_names_its_fault(tmp_path, change, cause):
    assert cause in refusal("prepare", "--recipe", changed_recipe(tmp_path, **change))
