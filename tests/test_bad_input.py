"""Seeded damage to every kind of file that we parse, and inputs past the limits."""

import hashlib
import json
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from agefaces.readers import read_data_set
from rankingcnn import InputError
from rankingcnn.cli import main
from support import TINY, read_json, refusal

WORDS = [b"0", b"-1", b"1e999", b"nan", b"4294967295", b"99999", b'"', b"{", b"}", b"\0", b"\xff", b"null", b"[]", b""]
ROUNDS = 60


def damaged(content, rng):
    tokens = list(re.finditer(rb"[\w.]+|.", content[:3000], re.DOTALL))
    one, other = (tokens[index] for index in rng.integers(len(tokens), size=2))
    numbers = [token for token in tokens if token[0].isdigit()]
    one = numbers[rng.integers(len(numbers))] if numbers and rng.random() < 0.4 else one
    if rng.random() < 0.1:
        return content[: one.start()]
    return (
        content[: one.start()]
        + (WORDS[rng.integers(len(WORDS))] if rng.random() < 0.7 else other[0])
        + content[one.end() :]
    )


def assert_no_traceback(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0 or "Error: " in result.stderr
    return result.exit_code


def put(name, content):
    """As a stranger would, with a checksum that fits."""
    Path("model", name).write_bytes(content)
    if name != "model.json":
        card = read_json(Path("model/model.json"))
        card["sha256"][name] = hashlib.sha256(content).hexdigest()
        Path("model/model.json").write_text(json.dumps(card))


@pytest.fixture
def photo(finished, faces):
    shutil.copytree(finished / "model", "model")
    return faces.parent / "drawn_30_00.png"


@pytest.mark.parametrize("name", ["model.json", "deploy.prototxt", "mean.binaryproto", "ranker_25.caffemodel"])
def test_a_damaged_model_gives_an_answer_or_a_message(photo, name):
    original, rng, statuses = Path("model", name).read_bytes(), np.random.default_rng(0), set()
    for _ in range(ROUNDS):
        put(name, damaged(original, rng))
        statuses.add(assert_no_traceback("predict", "model", photo, "--engine", "torch"))
    assert 2 in statuses


@pytest.mark.parametrize("name", ["tiny.toml", "net.prototxt", "ranker.prototxt"])
def test_a_damaged_recipe_gives_a_message(name):
    shutil.copytree(TINY.parent, "recipe")
    rng = np.random.default_rng(1)
    for _ in range(ROUNDS):
        Path("recipe", name).write_bytes(damaged(TINY.with_name(name).read_bytes(), rng))
        assert assert_no_traceback("prepare", "absent", "--recipe", "recipe/tiny.toml") == 2


@pytest.mark.parametrize("command", ["score", "inspect"])
def test_a_damaged_table_gives_an_answer_or_a_message(command):
    table = b'image,age,sex,m,box_x\n"a b.jpg",20,m,21.5,1\n25_0_1_20170116174525125.jpg,30,f,,2\nc.jpg,41,f,40,3\n'
    rng, statuses = np.random.default_rng(2), set()
    for _ in range(2 * ROUNDS):
        Path("table.csv").write_bytes(damaged(damaged(table, rng) + b" ", rng))
        statuses.add(assert_no_traceback(command, "table.csv"))
    assert statuses == {0, 2}


def test_odd_file_names_give_ages_in_range_or_a_message():
    names = [b"25_0_1_20170116174525125.jpg", b"001A02.JPG", b"009055_0M54.JPG", b"0_MariaCallas_35_f.jpg"]
    rng, read = np.random.default_rng(3), 0
    for number in range(3 * ROUNDS):
        name = damaged(names[number % 4].replace(b"_", b" "), rng).replace(b" ", b"_").replace(b"\0", b"")
        Path(str(number)).mkdir()
        Path(str(number), "_" * (not name) + name.decode(errors="surrogateescape")).touch()
        try:
            ages = [record.age for record in read_data_set(Path(str(number))).records]
        except InputError:
            continue
        read += 1
        assert all(age is None or 0 <= age <= 125 for age in ages)
    assert read


@pytest.mark.parametrize("engine", ["caffe", "torch"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("num_output: 160", "num_output: 2000000000"),
        ("kernel_size: 5", "kernel_size: 5 pad: 1000000"),
        ("num_output: 8", "num_output: 900000"),
    ],
)
def test_a_huge_net_is_refused_quickly_in_little_memory(photo, engine, old, new):
    put("deploy.prototxt", Path("model/deploy.prototxt").read_text().replace(old, new).encode())

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [sys.executable, "-m", "rankingcnn", "predict", "model", photo, "--engine", engine]
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert result.returncode == 2 and re.search("too large|of over 1024", result.stderr)


def test_huge_files_are_refused_unread(photo):
    for path, size, command in (
        (Path("table.csv"), 600e6, ("score", "table.csv")),
        (Path("model/model.json"), 20e6, ("predict", "model", photo)),
    ):
        with path.open("ab") as file:
            file.truncate(int(size))
        assert "larger than" in refusal(*command)


def test_a_strangers_model_reaches_nothing_outside_itself(photo):
    deploy = Path("model/deploy.prototxt").read_text()
    for kind in ("Python", "HDF5Output", "ImageData"):
        put("deploy.prototxt", deploy.replace('"LRN"', f'"{kind}"').encode())
        assert "not supported" in refusal("predict", "model", photo)
    put("deploy.prototxt", deploy.encode())
    Path("model/mean.binaryproto").rename("outside")
    Path("model/mean.binaryproto").symlink_to("../outside")
    assert "leaves the model's folder" in refusal("predict", "model", photo)
