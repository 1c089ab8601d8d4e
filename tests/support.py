"""Ways to call the product, and real Caffe beside it."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import rankingcnn
from agefaces.images import read_image, resize_face
from rankingcnn.cli import main
from rankingcnn.engines.caffe.install import install_caffe

ROOT = Path(__file__).parents[1]
TINY = ROOT / "tests/recipe/tiny.toml"
REAL = ROOT.parent / "shared/data"
needs_real_faces = pytest.mark.skipif(not REAL.is_dir(), reason="the real data sets are not here")


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(*arguments):
    return cli(*arguments, status=2).stderr


def start(*arguments):
    command = [sys.executable, "-m", "rankingcnn", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def rows(source):
    return list(csv.DictReader(io.StringIO(source.read_text() if isinstance(source, Path) else source)))


def read_json(path):
    return json.loads(path.read_text())


def caffe(*arguments, cwd):
    result = subprocess.run([install_caffe() / "bin/caffe", *arguments], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stderr


def pycaffe(source, cwd):
    """Run a script in stock pycaffe, and return its `result` through JSON."""
    script = f"import caffe, json, numpy as np\n{source}\nprint(json.dumps(result))"
    quiet = os.environ | {"GLOG_minloglevel": "2"}
    done = subprocess.run([install_caffe() / "bin/python", "-c", script], cwd=cwd, capture_output=True, env=quiet)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return json.loads(done.stdout)


def assert_onnx_agrees(model, photos):
    import onnxruntime

    cli("export", model, "--out", "model.onnx")
    size = read_json(Path(model, "model.json"))["preprocessing"]["image_size"]
    faces = np.stack([resize_face(read_image(path), size)[..., ::-1] for path in photos])
    (ages,) = onnxruntime.InferenceSession("model.onnx").run(["age"], {"faces": faces})
    with rankingcnn.load(model) as loaded:
        np.testing.assert_allclose(ages, [row.age for row in loaded.predict(photos, aligned=True)], atol=0.006)


def changed_recipe(folder, **changes):
    """A copy of the tiny recipe. Each keyword names a file, and gives its old and new text."""
    shutil.copytree(TINY.parent, folder / "recipe", dirs_exist_ok=True)
    for stem, (old, new) in changes.items():
        (path,) = (folder / "recipe").glob(f"{stem}.*")
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
    return folder / "recipe" / TINY.name
