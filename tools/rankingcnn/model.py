"""A model folder: the deploy net, the mean, a caffemodel per threshold, and model.json."""

from pathlib import Path
from typing import Any, Final, Literal, Self

from pydantic import BaseModel, Field, model_validator

from agefaces.alignment import Aligner
from agefaces.detectors import DETECTORS, DetectorName
from agefaces.framing import Framing
from rankingcnn.calibration import Calibration
from rankingcnn.errors import InputError
from rankingcnn.files import fingerprint, read_text, read_versioned, sha256
from rankingcnn.formats.weights import read_mean
from rankingcnn.nets import head_of, parse_deploy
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
    training: dict[str, Any]
    data: dict[str, Any]
    accuracy: dict[str, Any] | None = None
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.thresholds != sorted({k for k in self.thresholds if self.ages[0] <= k < self.ages[1]}):
            raise ValueError(f"the thresholds {self.thresholds} must rise within the ages {self.ages}")
        if (not self.thresholds, bool(self.classes)) != (self.head == "classes",) * 2 or self.ages[0] >= self.ages[1]:
            raise ValueError("a model needs rising ages, and either thresholds or classes")
        nets = map(ranker_file, self.thresholds) if self.head == "separate" else [NET_FILE]
        if set(self.sha256) != {DEPLOY_FILE, MEAN_FILE, *nets}:
            raise ValueError("sha256 must list the deploy net, the mean and each ranker, and nothing else")
        if self.preprocessing.crop_size > self.preprocessing.image_size:
            raise ValueError("crop_size is larger than image_size")
        return self

    @property
    def constant_guess(self) -> float:
        """The training median or, where that is unknown, the middle of the ages."""
        median = self.data.get("median_age")
        return median if isinstance(median, int | float) else sum(self.ages) / 2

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
    def __init__(self, folder: Path) -> None:
        self.folder, self.card = folder, read_card(folder)
        self._verified: set[str] = set()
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
