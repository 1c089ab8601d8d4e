"""Recipes: a TOML file that pairs a net with two solvers and an image size."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from agefaces.detectors import DetectorName
from rankingcnn.errors import InputError
from rankingcnn.files import read_text, validating
from rankingcnn.formats.prototxt import parse_solver
from rankingcnn.nets import parse_ranker
from rankingcnn.solvers import check_solver

_PACKAGE = Path(__file__).parent
# A wheel carries the folder inside the package; a checkout has it at the top.
BUILT_IN = (_PACKAGE if (_PACKAGE / "solvers").is_dir() else _PACKAGE.parents[1]) / "solvers"
MAX_IMAGE_SIZE = 1024

Crops = Literal["centre", "ten"]


class Recipe(BaseModel):
    """A checked recipe. It holds the text of the files that it names, so a run can keep all of it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    net: str
    base_solver: str
    ranker_solver: str
    image_size: int = Field(ge=8, le=MAX_IMAGE_SIZE)
    crop_size: int = Field(ge=8)
    batch_size: int = Field(default=50, ge=1, le=4096)
    test_crops: Crops = "centre"
    detector: DetectorName = "mediapipe"
    band_years: int = Field(default=5, ge=1)
    min_ranker_passes: float = Field(default=1, ge=0, le=1e6)
    engine: Literal["caffe", "torch"] = "torch"
    precision: Literal["float32", "bfloat16"] = "float32"

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.crop_size > self.image_size:
            raise ValueError(f"crop_size {self.crop_size} is larger than image_size {self.image_size}")
        return self


def locate_recipe(name_or_path: str) -> str:
    """A built-in recipe's name, or the absolute path of the user's file."""
    names = sorted(path.stem for path in BUILT_IN.glob("*.toml"))
    if name_or_path in names:
        return name_or_path
    if not Path(name_or_path).is_file():
        raise InputError(f"There is no recipe {name_or_path!r}. Give a .toml file, or one of {', '.join(names)}.")
    return str(Path(name_or_path).resolve())


def load_recipe(name_or_path: str) -> Recipe:
    located = Path(locate_recipe(name_or_path))
    path = located if located.is_absolute() else BUILT_IN / f"{located}.toml"
    try:
        fields = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not a recipe in TOML: {error}.") from None
    with validating(path):
        recipe = Recipe.model_validate({"name": path.stem, **fields})
    texts = {}
    for key in ("net", "base_solver", "ranker_solver"):
        # A recipe that was copied elsewhere still finds the built-in files that it names.
        places = [folder / fields[key] for folder in (path.parent, BUILT_IN)]
        file = next(filter(Path.is_file, places), places[0])
        texts[key] = read_text(file)
        if key == "net":
            parse_ranker(texts[key], file)
        else:
            check_solver(parse_solver(texts[key], file), file)
    return recipe.model_copy(update=texts)
