"""Kills, full disks, cut files and odd paths. `KILLS=50 make test ARGS="-k kills -s"` makes more kills an engine."""

import os
import re
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, TINY, cli, read_json, refusal, rows, start, wait_for

STAGES = {  # a file whose appearance means that the stage has begun, and about how many seconds it lasts
    "prepare": (".data.partial", 0.15),
    "labels": ("run.json", 0.05),
    "pretrain": ("base/train.log", 0.5),
    "finetune": ("rankers/*/train.log", 0.2),
    "publish": ("rankers/older_than_49/weights.caffemodel", 0.01),
    "calibrate": ("model/model.json", 0.5),
    "evaluate": ("predictions.csv", 0.5),
}


def finished_nets(run):
    return {path: path.stat().st_mtime_ns for path in run.rglob("weights.caffemodel")}


@pytest.mark.parametrize("engine", ["caffe", "torch"])
def test_kills_at_random_moments_lose_nothing(faces, engine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    rng, wanted, kills = np.random.default_rng(0), int(os.environ.get("KILLS", 5)), Counter()

    def command(run):
        return (
            "evaluate",
            "--data",
            faces,
            "--recipe",
            TINY,
            "-k",
            2,
            "--engine",
            engine,
            "--run",
            run,
            "--out",
            run / "model",
        )

    start(*command(whole := Path("whole"))).communicate()
    while kills.total() < wanted:
        run, kept = Path(f"run_{kills.total()}"), {}
        for stage, (sign, seconds) in STAGES.items():
            process = start(*command(run))
            wait_for(lambda: any(run.glob(sign)) or process.poll() is not None)  # noqa: B023
            time.sleep(rng.uniform(0, seconds))
            process.kill()
            assert "Traceback" not in process.communicate()[1] and process.returncode in (0, -9)
            kills[stage] += process.returncode == -9
            assert kept.items() <= (kept := finished_nets(run)).items()
        assert start(*command(run)).wait() == 0 and kept.items() <= finished_nets(run).items()
        ours, expected = read_json(run / "metrics.json"), read_json(whole / "metrics.json")
        assert ours["model"] == expected["model"] if engine == "torch" else abs(ours["mae"] - expected["mae"]) < 2
    print(engine, kills.total(), dict(kills))


@pytest.mark.parametrize(("engine", "room"), [("caffe", 100_000), ("torch", 100_000), ("torch", 1000)])
def test_a_full_disk_is_named_and_the_rerun_finishes(faces, engine, room):
    """A limit on the size of files fails a write part of the way, as a full disk does."""
    options = ["--data", str(faces), "--recipe", str(TINY), "-k", "1", "--engine", engine]
    if room > 1000:
        cli("prepare", faces, "--recipe", TINY, "-k", 1)
    result = subprocess.run(
        [sys.executable, "-B", "-m", "rankingcnn", "finetune", *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert re.search("File too large|File size limit|No space left", result.stderr)
    assert not finished_nets(Path()) and "The model is in" in cli("finetune", *options).stderr


@pytest.mark.parametrize(
    "name",
    [
        "data/train/data.mdb",
        "data/test/data.mdb",
        "data/older_than_35/train/data.mdb",
        "data/images.csv",
        "data/mean.binaryproto",
        "rankers/older_than_35/job.json",
        "model/ranker_35.caffemodel",
        "cache/validation.npz",
    ],
)
def test_a_cut_file_is_made_again(run, name):
    before = rows(run / "predictions.csv")
    os.truncate(run / name, (run / name).stat().st_size // 2)
    if "older_than" in name:
        (run / "rankers/older_than_35/weights.caffemodel").unlink()
    cli("evaluate")
    assert rows(run / "predictions.csv") == before


@pytest.mark.parametrize("engine", ["caffe", "torch"])
def test_an_interrupted_run_moves_to_an_odd_path_and_finishes(faces, engine):
    data = shutil.copytree(faces.parent, Path("мои 'фото' $HOME"))
    first, second = Path('a "run" 年齢'), Path("-moved; & \\ %s é")
    process = start(
        "pretrain", "--data", data, "--recipe", TINY, "--engine", engine, "--run", first, "--iterations", 800
    )
    wait_for(lambda: any(first.glob("base/*100.solverstate")) or any(first.glob("base/*150.solverstate")))
    process.kill()
    process.communicate()
    first.rename(second)
    assert "Continuing the base net" in cli("evaluate", f"--run={second}", "-k", 1).stderr
    assert rows(cli("predict", Path("weights", second), data, "--engine", engine).stdout)[0]["status"] == "ok"


@pytest.mark.parametrize("archive", sorted((ROOT / "tests/released").glob("*.zip")), ids=lambda path: path.stem)
def test_what_a_release_stored_opens_whole(archive):
    """Each holds a run and its model, from drawn faces, and that release's answers for some of them."""
    with zipfile.ZipFile(archive) as stored:
        stored.extractall()
    before, nets = rows(Path("run/predictions.csv")), finished_nets(Path("run"))
    for engine in ("caffe", "torch"):
        answers = rows(cli("predict", "model", "photos", "--engine", engine).stdout)
        assert [row["age"] for row in answers] == [row["age"] for row in rows(Path("answers.csv"))]
    cli("evaluate", "--run", "run", "--out", "model")
    assert rows(Path("run/predictions.csv")) == before and finished_nets(Path("run")) == nets
    assert not Path("run/superseded").exists() and not Path("model-earlier-1").exists()


def test_a_run_keeps_the_built_in_recipe_of_its_release(faces):
    cli("prepare", faces, "--recipe", "demo")
    file = Path("runs/default/run.json")
    today = file.read_text()
    file.write_text(today.replace("max_iter: 1000", "max_iter: 7").replace('"release": "', '"release": "0.0.'))
    assert "keeps the demo recipe" in cli("prepare", "--recipe", "demo").stderr and "max_iter: 7" in file.read_text()
    file.write_text(today.replace('"format_version": 2', '"format_version": 3'))
    assert "needs a newer rankingcnn" in refusal("evaluate")


def test_an_upgrade_of_what_a_users_recipe_extends_waits_until_it_is_named_again(faces):
    Path("mine.toml").write_text('extends = "demo"')
    cli("prepare", faces, "--recipe", "mine.toml")
    file = Path("runs/default/run.json")
    file.write_text(file.read_text().replace("max_iter: 1000", "max_iter: 7").replace('"release": "', '"release": "0.'))
    assert "keeps the mine recipe" in cli("prepare").stderr and "max_iter: 7" in file.read_text()
    cli("prepare", "--recipe", "mine.toml")
    assert "max_iter: 1000" in file.read_text()
