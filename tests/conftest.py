import shutil

import pytest

from agefaces import drawn
from support import TINY, cli


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("CAFFE", "CAFFE_PYTHON", "CAFFE_WRAPPER", "MAY_INSTALL"):
        monkeypatch.delenv(f"RANKINGCNN_{name}", raising=False)
    for name in ("MAKEFLAGS", "ARGS"):  # those of `make test` are not for the make that a test runs
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    """A table of ten drawn faces for each age from 16 to 66."""
    return drawn.draw_data_set(tmp_path_factory.mktemp("faces"), per_age=10, size=32)


@pytest.fixture(scope="session")
def young_faces(tmp_path_factory):
    """Twelve for each age from 0 to 25."""
    return drawn.draw_data_set(tmp_path_factory.mktemp("young"), per_age=12, size=32, ages=(0, 25))


@pytest.fixture(scope="session")
def finished(tmp_path_factory, faces):
    """A run of four rankers on real Caffe, with its model in `model`. No test may change it."""
    run = tmp_path_factory.mktemp("finished") / "run"
    options = ("--recipe", TINY, "-k", 4, "--engine", "caffe", "--gpu", "none", "--out", run / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "2")  # so that work side by side is tested too
        cli("evaluate", "--data", faces, "--run", run, *options)
    return run


@pytest.fixture
def run(finished, tmp_path):
    """A copy of the finished run, at the default place."""
    folder = shutil.copytree(finished, tmp_path / "runs/default")
    cli("finetune", "--out", folder / "model")
    return folder
