"""Several cards, a real one-node Slurm, and `status`."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from rankingcnn.cli.options import _minutes
from rankingcnn.engines.caffe.install import install_caffe
from support import ROOT, TINY, changed_recipe, cli, read_json, refusal, start, wait_for


def states(*options):
    return {job["job"]: job["state"] for job in json.loads(cli("status", "--json", *options).stdout)["jobs"]}


def test_rankers_spread_over_the_cards(run, tmp_path, monkeypatch):
    """The wrapper notes which card each job was given, and hides it from the real Caffe."""
    Path("wrapper").write_text(f"""#!/bin/sh
test "$2" = device_query && exit
test "$2" = train && echo "$(basename "$PWD") $(echo "$*" | grep -o -e '-gpu .')" >> {tmp_path}/calls
for word; do shift; case $word in -gpu|5|7) ;; *) set -- "$@" "$word";; esac; done
PATH={install_caffe()}/bin exec "$@"
""")
    Path("wrapper").chmod(0o755)
    monkeypatch.setenv("RANKINGCNN_CAFFE_WRAPPER", "./wrapper")
    cli("finetune", "--gpu", "5,7", "--iterations", 4)
    cards = dict(line.split(" -gpu ") for line in Path("calls").read_text().splitlines())
    assert sorted(cards.values()) == ["5", "5", "7", "7"] and set(states().values()) == {"finished"}


def test_caffe_touches_no_lock_beside_the_data(run):
    for database in run.glob("data/**/data.mdb"):
        database.with_name("lock.mdb").unlink(missing_ok=True)  # left by a test that runs Caffe by hand
        database.with_name("lock.mdb").mkdir()  # which even root cannot open for writing
    assert "0 of the 4" in cli("finetune", "--iterations", 3).stderr


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("9:30", 10), ("2:00:00", 120), ("1-2", 1560), ("1-0:5", 1445)]
)
def test_slurms_times_are_read(text, minutes):
    assert _minutes(text) == minutes


def test_an_option_cannot_become_a_line_of_the_batch_script(faces):
    assert "partition" in refusal("pretrain", "--data", faces, "--cluster", "slurm", "--partition", "a\ntouch b")


@pytest.fixture(scope="module")
def daemons():
    if not shutil.which("slurmd", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("Slurm is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # a socket's path must be short
        subprocess.run([ROOT / "scripts/one_node_slurm.sh", "start", folder], check=True)
        yield folder
        subprocess.run([ROOT / "scripts/one_node_slurm.sh", "stop", folder], check=True)


@pytest.fixture
def slurm(daemons, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", f"{daemons}/slurm.conf")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return lambda *command: subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_a_preempted_array_goes_on_without_us_and_equals_a_local_run(slurm, faces, finished):
    options = ("--data", faces, "--recipe", TINY, "-k", 2, "--engine", "torch", "--iterations", 1500)
    options += ("--base", finished / "base/weights.caffemodel")
    local = start("finetune", *options, "--run", "local")
    process = start("finetune", *options, "--cluster", "slurm", "--partition", "main", "--time", "30")
    log = Path("runs/default/rankers/older_than_32/train.log")
    wait_for(lambda: any(log.parent.glob("*.solverstate")))
    slurm("scancel", "--signal=USR2", task := slurm("squeue", "-h", "-r", "-o", "%i", "-S", "i")[0])
    process.send_signal(signal.SIGINT)
    assert "The jobs go on" in process.communicate()[1] and process.returncode == 130
    assert "still working" in cli("finetune", "--iterations", 7, status=1).stderr
    wait_for(lambda: slurm("squeue", "-h", "-j", task, "-o", "%T") == ["PENDING"])
    assert states()["rankers/older_than_32"] in ("running", "waiting")
    slurm("scontrol", "update", f"JobId={task}", "StartTime=now")  # a requeued job would wait two minutes
    assert "Attached" in start("finetune").communicate()[1]
    assert log.read_text().count("from iteration") == 2 and log.read_text().count("from iteration 0") == 1
    local.communicate()
    assert (
        read_json(Path("weights/default/model.json"))["sha256"] == read_json(Path("weights/local/model.json"))["sha256"]
    )


def test_caffe_folds_are_tasks_of_one_array(slurm, faces, finished):
    options = ("--recipe", TINY, "-k", 1, "--base", finished / "base/weights.caffemodel", "--run", "a run's folder")
    assert "Submitted 5 task(s)" in cli("crossval", "--data", faces, *options, "--cluster", "slurm").stderr
    assert sum(fold["n"] for fold in read_json(Path("a run's folder/crossval/metrics.json"))["folds"]) == 510
    assert list(states("--run", "a run's folder").values()) == ["finished"] * 10


def test_a_refused_or_failed_task_says_why(slurm, faces, tmp_path):
    recipe = changed_recipe(tmp_path, base=('type: "Adam" base_lr: 0.001', "base_lr: 1e20"))
    command = ("pretrain", "--data", faces, "--recipe", recipe, "--cluster", "slurm")
    assert "nvalid partition" in cli(*command, "--partition", "absent", status=1).stderr
    assert "NaN" in cli(*command, "--partition", "default", status=1).stderr


def test_ctrl_c_cancels_only_when_the_user_says_so(slurm, faces, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("rankingcnn.dispatch.slurm._wait", interrupt)
    for answer, left in ((False, 1), (True, 0)):
        monkeypatch.setattr("rankingcnn.cli.terminal.Terminal.consent", lambda *_, answer=answer: answer)
        cli(
            "pretrain",
            "--data",
            faces,
            "--recipe",
            TINY,
            "--cluster",
            "slurm",
            "--sbatch",
            "begin=now+1hour",
            status=130,
        )
        assert len(slurm("squeue", "-h", "-t", "PENDING", "-o", "%i")) == left


def test_status_follows_a_local_run(faces):
    process = start("pretrain", "--data", faces, "--recipe", TINY, "--iterations", 50_000)
    log = Path("runs/default/base/train.log")
    wait_for(lambda: log.exists() and "Iteration 40 " in log.read_text())
    assert states() == {"base": "running"} and "are left" in cli("status").stdout
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert states() == {"base": "stopped"} and "not a run" in refusal("status", "--run", "nowhere")
