"""A model folder: the deploy net, the mean, a caffemodel per threshold, and model.json."""

from pathlib import Path
from typing import Any, Final, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from agefaces import drawn
from agefaces.alignment import Aligner
from agefaces.detectors import DETECTORS, DetectorName
from agefaces.framing import Framing
from agefaces.records import MAX_AGE, NO_TERMS
from rankingcnn.calibration import Calibration
from rankingcnn.digests import fingerprint, sha256
from rankingcnn.documents import read_text, read_versioned
from rankingcnn.errors import InputError
from rankingcnn.formats.sizes import check_size
from rankingcnn.formats.weights import read_mean
from rankingcnn.nets import head_of, parse_deploy
from rankingcnn.ranking import ages_from_ranks
from rankingcnn.recipe import MAX_IMAGE_SIZE, Age, Crops, HeadKind

FORMAT_VERSION: Final = 2
CARD_FILE = "model.json"
DEPLOY_FILE = "deploy.prototxt"
MEAN_FILE = "mean.binaryproto"
NET_FILE = "net.caffemodel"  # where one net answers for all ages


def ranker_file(threshold: int) -> str:
    return f"ranker_{threshold}.caffemodel"


class Preprocessing(BaseModel):
    image_size: int = Field(ge=8, le=MAX_IMAGE_SIZE)
    crop_size: int = Field(ge=8)
    test_crops: Crops
    framing: Framing | None = None
    detector: DetectorName = "mediapipe"
    resize: Literal["area when shrinking, else bilinear"] = "area when shrinking, else bilinear"
    pixels: Literal["BGR, 0 to 255, minus the mean image"] = "BGR, 0 to 255, minus the mean image"


class _Facts(BaseModel):
    """For people and reports. Any of it may be unknown, and further keys are kept."""

    model_config = ConfigDict(extra="allow")


class DataFacts(_Facts):
    source: str = "unknown data"
    layout: str = ""
    terms: str = NO_TERMS
    images: dict[str, int] = {"train": 0, "val": 0}
    median_age: float | None = Field(default=None, ge=0, le=MAX_AGE)
    pretrain: DataFacts | None = None

    @property
    def is_drawn(self) -> bool:
        return self.terms == drawn.TERMS


class BaseFacts(_Facts):
    sha256: str | None = None
    engine: str | None = None
    iterations: int = 0


class TrainingFacts(_Facts):
    base: BaseFacts | None = None  # None for published weights
    ranker_iterations: int = 0
    guided: bool = False
    members: dict[str, TrainingFacts] = {}  # of a joined net, by their recipes' names


class ModelCard(BaseModel):
    format_version: Literal[1, 2] = FORMAT_VERSION
    ages: tuple[Age, Age]
    head: HeadKind = "separate"
    thresholds: list[int]
    classes: list[tuple[Age, Age]] = []  # the first and last age of each, where the head is a softmax
    preprocessing: Preprocessing
    sha256: dict[str, str]
    recipe: str
    seed: int
    engine: str
    versions: dict[str, str]
    training: TrainingFacts = TrainingFacts()
    data: DataFacts = DataFacts()
    accuracy: dict[str, Any] | None = None
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.thresholds != sorted({k for k in self.thresholds if self.ages[0] <= k < self.ages[1]}):
            raise ValueError(f"the thresholds {self.thresholds} must rise within the ages {self.ages}")
        if (not self.thresholds, bool(self.classes)) != (self.head == "classes",) * 2 or self.ages[0] >= self.ages[1]:
            raise ValueError("a model needs rising ages, and either thresholds or classes")
        if set(self.sha256) != {DEPLOY_FILE, MEAN_FILE, *self.nets}:
            raise ValueError("sha256 must list the deploy net, the mean and each ranker, and nothing else")
        if self.preprocessing.crop_size > self.preprocessing.image_size:
            raise ValueError("crop_size is larger than image_size")
        return self

    @property
    def nets(self) -> list[str]:
        return list(map(ranker_file, self.thresholds)) if self.head == "separate" else [NET_FILE]

    @property
    def class_ages(self) -> list[float]:
        return [sum(group) / 2 for group in self.classes]

    @property
    def answers(self) -> tuple[float, float]:
        """The youngest and the oldest answer. With few rankers or wide classes, they lie inside the ages."""
        ends = self.class_ages or ages_from_ranks(np.array([0, -1]), self.thresholds, *self.ages).tolist()
        return max(ends[0], self.ages[0]), min(ends[-1], self.ages[1])

    @property
    def constant_guess(self) -> float:
        """The training median or, where that is unknown, the middle of the ages."""
        return sum(self.ages) / 2 if self.data.median_age is None else self.data.median_age

    @property
    def identity(self) -> str:
        """The same for two models that give the same answers."""
        return fingerprint(self.ages, sorted(self.sha256.items()), self.preprocessing.model_dump(), *self.classes)


def require_inside(folder: Path, name: str) -> None:
    """A stranger's model must not make us read other files of this machine."""
    if not (folder / name).is_file():
        raise InputError(f"The model in {folder} lacks {name}.")
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder / name} is a link that leaves the model's folder. Copy the file into the folder.")


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no {CARD_FILE}. `finetune` makes one.")
    require_inside(folder, CARD_FILE)
    return read_versioned(path, ModelCard, FORMAT_VERSION)


class Model:
    def __init__(self, folder: Path, verified: bool = False) -> None:
        """`verified` says that the caller has just checked or written every file."""
        self.folder, self.card = folder, read_card(folder)
        self._verified = set(self.card.sha256 if verified else ())
        for name in self.card.sha256:
            require_inside(folder, name)
        separate = self.card.head == "separate"
        self.deploy = parse_deploy(read_text(self.verified(DEPLOY_FILE)), folder / DEPLOY_FILE, binary=separate)
        outputs = head_of(self.deploy).inner_product_param.num_output
        if not separate and outputs != len(self.card.thresholds or self.card.classes):
            raise InputError(f"In {folder}, the net's {outputs} outputs are not those that {CARD_FILE} lists.")
        self.mean = read_mean(self.verified(MEAN_FILE))
        image, crop = self.card.preprocessing.image_size, self.card.preprocessing.crop_size
        inputs = [shape.dim[1:] for shape in self.deploy.layer[0].input_param.shape]
        if self.mean.shape != (3, image, image) or inputs != [[3, crop, crop]]:
            raise InputError(f"In {folder}, the net or the mean does not have the sizes in {CARD_FILE}.")
        self.deploy.layer[0].input_param.shape[0].dim[0] = 1  # Caffe would allocate any batch that the file names
        check_size(self.deploy, folder / DEPLOY_FILE)

    def aligner(self, aligned: bool = False, detector: DetectorName | None = None) -> Aligner:
        """One that frames new photos as the training images were framed."""
        if detector not in (None, *DETECTORS):
            raise InputError(f"The detector is {detector!r}, but must be {' or '.join(DETECTORS)}.")
        own = self.card.preprocessing
        return Aligner(own.image_size, own.framing, detector or own.detector, aligned)

    def verified(self, name: str) -> Path:
        """A file, checked on first use: a search reads only a few of the rankers."""
        path = self.folder / name
        if name not in self._verified and sha256(path) != self.card.sha256[name]:
            raise InputError(f"{path} is damaged or was changed: its SHA-256 is not the one in {CARD_FILE}.")
        self._verified.add(name)
        return path
