"""Writing a model folder, whole or not at all, and without destroying an earlier one."""

import hashlib
import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rankingcnn.digests import sha256
from rankingcnn.documents import write_document
from rankingcnn.errors import InputError
from rankingcnn.files import building, require_space, unused_name, write_whole
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, mean_bytes
from rankingcnn.model import CARD_FILE, DEPLOY_FILE, MEAN_FILE, ModelCard, read_card
from rankingcnn.report import render

log = logging.getLogger(__name__)

README_FILE = "README.md"


@dataclass(frozen=True)
class Contents:
    deploy: Message
    mean: Floats
    nets: dict[str, tuple[Path, str]]  # name in the model -> the file to copy, and its SHA-256

    @property
    def made(self) -> dict[str, bytes]:
        return {DEPLOY_FILE: to_text(self.deploy).encode(), MEAN_FILE: mean_bytes(self.mean)}

    @property
    def sha256(self) -> dict[str, str]:
        made = {name: hashlib.sha256(content).hexdigest() for name, content in self.made.items()}
        return made | {name: digest for name, (_, digest) in self.nets.items()}


def check_destination(out: Path, marker: str = CARD_FILE) -> None:
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / marker).exists()):
        raise InputError(f"{out} exists and is not a model folder. Give another --out.")


def holds(folder: Path, card: ModelCard) -> bool:
    with suppress(InputError, OSError):
        same = read_card(folder).identity == card.identity
        return same and all(sha256(folder / name) == digest for name, digest in card.sha256.items())
    return False


def publish(out: Path, card: ModelCard, contents: Contents) -> Path:
    require_space(out, sum(path.stat().st_size for path, _ in contents.nets.values()), "the model folder")
    with building(out) as partial:
        for name, (path, _) in contents.nets.items():
            shutil.copyfile(path, partial / name)
        for name, content in contents.made.items():
            (partial / name).write_bytes(content)
        update_card(partial, card)
        set_aside(out)
    return out


def set_aside(out: Path) -> None:
    if out.is_dir() and any(out.iterdir()):
        kept = out.rename(unused_name(out.with_name(f"{out.name}-earlier")))
        log.warning("%s held another model, which moved to %s.", out, kept)


def update_card(folder: Path, card: ModelCard) -> None:
    """Write model.json, and its summary for people unless the user has put a README of their own there."""
    write_document(folder / CARD_FILE, card)
    text, readme = render("model_card.md", card=card), folder / README_FILE
    if not readme.exists() or readme.read_bytes().startswith(text.partition("\n")[0].encode()):
        write_whole(readme, text)
