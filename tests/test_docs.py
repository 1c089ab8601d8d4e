"""The manual's commands, code and links."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import pytest

from rankingcnn.cli import main
from support import ROOT, TINY, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STEPS = ("prepare", "pretrain", "finetune", "evaluate", "compare")
# These take minutes, or need files that only a user has. Their own tests run them, so here they are only parsed.
PARSED_ONLY = ("demo", "borderline", "crossval", "bench", "adopt", "doctor", "setup")


def blocks(page, language):
    return [
        code for kind, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S) if kind == language
    ]


def commands(page):
    """The arguments that each line gives to `rankingcnn`, after make where it goes through make."""
    for line in "".join(blocks(page, "")).replace("\\\n", "").splitlines():
        words = shlex.split(line.partition(" > ")[0], comments=True) if re.match(r"make |\S*rankingcnn ", line) else []
        if words[:1] == ["make"]:
            printed = subprocess.run(["make", "-snC", ROOT, *words[1:]], capture_output=True, text=True, check=True)
            words = shlex.split(printed.stdout.splitlines()[-1])
        if words and words[0].endswith("rankingcnn"):
            yield words[1:]


def shrunk(arguments, data):
    """A step of a run, on the tests' data, recipe and CPU."""
    if arguments[0] not in STEPS or arguments[1:2] == ["weights/default"]:
        return [*arguments, *["--aligned"] * (arguments[0] == "evaluate")]
    small = ["--recipe", TINY, "-k", 2, "--ages", "default", "--pretrain-data", "default", "--aligned"]
    if arguments[0] == "prepare":
        return ["prepare", data, *arguments[2:], *small]
    small += ["--data", data, "--engine", "torch", "--gpu", "none", "--cluster", "none"]
    return [*arguments, *small, *["--methods", "ranking_cnn"] * (arguments[0] == "compare")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_and_the_code_run(page, finished, faces):
    shutil.copytree(finished, "runs/default")
    cli("finetune", "--out", "weights/default")  # or the copy would publish into the shared fixture
    Path("fgnet" if page.stem == "results" else "other").symlink_to(faces.parent)
    Path("photos").mkdir()
    shutil.copy(faces.parent / "drawn_30_00.png", "photos/drawn_30_99.png")
    cv2.imwrite("photo.jpg", cv2.imread("photos/drawn_30_99.png"))
    shutil.copy(faces, "people.xlsx")
    for name, *arguments in commands(page):
        main.commands[name].make_context(name, list(arguments))
        if name not in PARSED_ONLY:
            cli(*shrunk([name, *arguments], faces))
    for code in blocks(page, "python"):
        exec(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        assert path.exists() and anchor in (
            "",
            *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings),
        )
