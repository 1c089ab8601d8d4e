"""Installing, the Makefile, and Caffes other than the managed one."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from rankingcnn.engines import torch_setup
from rankingcnn.engines.caffe import install
from rankingcnn.engines.caffe.scorer import WORKER
from rankingcnn.errors import RunError
from support import ROOT, TINY, cli, refusal


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_a_wrapper_runs_every_step_and_gets_the_gpu(faces, tmp_path, monkeypatch):
    """It stands in for a container with a card: it notes each command, and hides the card from the real Caffe."""
    wrapper = script(
        tmp_path / "my wrapper",
        f"""echo "a container's banner"
echo "$1 | $2 | $3 $4 | $(echo "$*" | grep -o -e '-gpu 3')" >> {tmp_path}/calls
cd "$2"; shift 2
test "$2" = device_query && exit
for word; do shift; case $word in -gpu|3) ;; *) set -- "$@" "$word";; esac; done
PATH={install.install_caffe()}/bin exec "$@"
""",
    )
    monkeypatch.setenv("RANKINGCNN_CAFFE_WRAPPER", "'./my wrapper' {mount} {cwd}")
    result = cli("evaluate", "--data", faces, "--recipe", TINY, "-k", 1, "--gpu", 3)
    calls, run, model = wrapper.with_name("calls").read_text(), tmp_path / "runs/default", tmp_path / "weights/default"
    assert "Caffe 1.0.0 on GPU 3" in result.stderr
    assert f"{run} | {run}/rankers/older_than_41 | caffe train | -gpu 3" in calls
    assert f"{model} | {model} | python -c | -gpu 3" in calls


def test_the_users_own_build_is_used(finished, faces, tmp_path, monkeypatch):
    real = install.install_caffe() / "bin"
    script(tmp_path / "build/tools/caffe", f'touch {tmp_path}/used; exec {real}/caffe "$@"')
    monkeypatch.setenv("RANKINGCNN_CAFFE", str(tmp_path))
    monkeypatch.setenv("RANKINGCNN_CAFFE_PYTHON", str(real / "python"))
    assert "caffe: works" in cli("doctor").stdout and (tmp_path / "used").exists()
    monkeypatch.setenv("RANKINGCNN_CAFFE_PYTHON", sys.executable)
    assert "No module named 'caffe'" in cli("doctor", status=1).stdout


@pytest.mark.parametrize(("engine", "cause"), [("caffe", "CPU-only build"), ("torch", "GPU 0 was asked for")])
def test_a_gpu_that_was_asked_for_never_falls_back(faces, engine, cause):
    assert cause in refusal("pretrain", "--data", faces, "--recipe", TINY, "--engine", engine, "--gpu", 0)


def test_the_worker_compiles_on_python_2():
    pythons = [*Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/2.7*/bin/python")]
    if not (python := next(iter(pythons), shutil.which("python2.7"))):
        pytest.skip("there is no Python 2.7")
    result = subprocess.run([python, "-c", WORKER.read_text()], capture_output=True, text=True)
    assert "No module named caffe" in result.stderr


def test_an_interrupted_or_doubled_install_ends_whole(tmp_path, monkeypatch):
    attempts = []

    async def fetch(prefix):
        attempts.append((prefix / "bin").exists())
        for name in ("caffe", "python"):
            script(prefix / "bin" / name, "")
        if len(attempts) == 1:
            raise KeyboardInterrupt

    monkeypatch.setenv("RANKINGCNN_CACHE", str(tmp_path))
    monkeypatch.setattr(install, "_install", fetch)
    with pytest.raises(KeyboardInterrupt):
        install.install_caffe()
    assert not install.is_installed()
    threads = [threading.Thread(target=install.install_caffe) for _ in range(2)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert install.is_installed() and attempts == [False, False]


def test_another_platform_is_told_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKINGCNN_CACHE", str(tmp_path))
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    with pytest.raises(RunError, match="ENGINE=torch"):
        install.install_caffe()


@pytest.mark.parametrize(
    ("own", "makers", "with_cuda", "expected"),
    [
        ("2.16.0, 2.15.0+cpu, 2.9.0+cpu", "", False, ("torch==2.15.0+cpu",)),
        ("2.14.0", "2.14.0+cpu", False, ("torch==2.14.0+cpu", "--extra-index-url", torch_setup.CPU_INDEX)),
        ("2.14.0, 2.9.0+cpu", "", False, ("torch<3,>=2.14",)),
        ("2.15.0+cpu", "", True, ("torch<3,>=2.14",)),
    ],
)
def test_a_cpu_build_of_torch_is_taken_where_there_is_one(monkeypatch, own, makers, with_cuda, expected):
    calls = []

    def pip(*arguments):
        calls.append(arguments)
        return subprocess.CompletedProcess([], 0, makers if torch_setup.CPU_INDEX in arguments else own)

    monkeypatch.setattr(torch_setup, "pip", pip)
    monkeypatch.setattr("rankingcnn.extras.pip", pip)
    torch_setup.install_torch(with_cuda)
    assert calls[-1] == ("install", *expected)


def test_make_passes_its_variables_as_text(tmp_path):
    script(tmp_path / ".venv/bin/rankingcnn", 'printf "%s\\n" "$@"')
    for name in ("pyproject.toml", ".venv/has-base"):
        (tmp_path / name).touch()
    hostile = "it's $(touch x); `touch y`"
    command = ["make", "-f", ROOT / "Makefile", "finetune", f"DATA={hostile}", "K=50", "YES=1", "ARGS=--iterations 3"]
    clean = {"PATH": os.environ["PATH"], "BASE": "/from/the/environment"}
    words = subprocess.run(command, capture_output=True, text=True, env=clean, check=True).stdout.splitlines()
    assert words == ["finetune", "-k", "50", "--data", hostile, "--yes", "--iterations", "3"]
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("old", ["python", ".venv/bin/python"])
def test_make_refuses_an_old_python_and_leaves_its_environment(tmp_path, old):
    pretending = "import sys; sys.version_info = (3, 13); exec(sys.argv[1])"
    script(tmp_path / old, f'exec {sys.executable} -c "{pretending}" "$2"')
    (tmp_path / "pyproject.toml").touch()
    command = ["make", "-f", ROOT / "Makefile", "demo", f"PYTHON={'./python' if old == 'python' else sys.executable}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "Python 3.14 or later is needed" in done.stderr and (tmp_path / old).exists()


def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    check = "import rankingcnn.recipe as r, rankingcnn.cli as c; print(r.BUILT_IN); c.main()"
    command = [sys.executable, "-c", check, "demo", "-k", "1", "--base-iterations", "2", "--iterations", "2"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, text=True)
    assert output.strip() == str(tmp_path / "site/rankingcnn/solvers")
    assert (tmp_path / "runs/demo/report.html").exists()


def test_help_imports_nothing_heavy():
    check = "import sys, rankingcnn.cli; print(*{'numpy', 'torch', 'cv2', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""


@pytest.mark.parametrize(("cards", "is_old"), [("6.1", True), ("8.6 5.2", True), ("7.5 12.0", False), ("N/A", False)])
def test_a_gtx_card_gets_the_torch_that_has_its_kernels(tmp_path, monkeypatch, cards, is_old):
    script(tmp_path / "bin/nvidia-smi", f'printf "%s\\n" {cards}')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    calls = []
    monkeypatch.setattr(torch_setup, "install", lambda *arguments: calls.append(arguments))
    torch_setup.install_torch(with_cuda=True)
    assert calls[0][-1].endswith("/cu126") == is_old


def test_a_recipe_that_caffe_cannot_train_gets_torch_installed(faces, monkeypatch):
    Path("mine.toml").write_text(f"extends = '{TINY}'\naugment = {{ zoom = 0.1 }}")
    options, installed = ("--data", faces, "--recipe", "mine.toml", "--iterations", 2), []
    monkeypatch.setattr("rankingcnn.engines.has_torch", lambda: bool(installed))
    monkeypatch.setattr("rankingcnn.engines.install_torch", lambda with_cuda: installed.append(True))
    assert "setup --torch" in refusal("pretrain", *options)
    monkeypatch.setenv("RANKINGCNN_MAY_INSTALL", "1")
    assert "Engine: torch" in cli("pretrain", *options).stderr and installed


def test_a_card_that_does_not_work_is_refused_before_the_data_is_prepared(faces):
    assert "GPU 0" in refusal("pretrain", "--data", faces, "--recipe", TINY, "--gpu", 0)
    assert not Path("runs/default/data").exists()
