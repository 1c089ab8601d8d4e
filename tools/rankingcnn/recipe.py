"""Recipes: a TOML file that pairs a net with two solvers and an image size."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from agefaces.detectors import DetectorName
from agefaces.records import MAX_AGE
from rankingcnn.augmentation import Augmentation
from rankingcnn.documents import read_text, read_toml, validating
from rankingcnn.errors import InputError
from rankingcnn.formats.prototxt import parse_solver
from rankingcnn.formats.schema import Message
from rankingcnn.heads import Head
from rankingcnn.nets import deploy_net, freeze, parse_deploy
from rankingcnn.solvers import beyond_caffe, check_solver

_PACKAGE = Path(__file__).parent
# A wheel carries the folder inside the package; a checkout has it at the top.
BUILT_IN = (_PACKAGE if (_PACKAGE / "solvers").is_dir() else _PACKAGE.parents[1]) / "solvers"
MAX_IMAGE_SIZE = 1024
MAX_EXTENSIONS = 20
MAX_MEMBERS = 8
FILE_KEYS = ("net", "base_solver", "ranker_solver")
PAPER_AGES = (16, 66)
IMAGENET_DEVIATIONS = (57.375, 57.12, 58.395)  # of blue, green and red

Crops = Literal["centre", "mirror", "ten"]
HeadKind = Literal["separate", "shared", "classes"]
Age = Annotated[int, Field(ge=0, le=MAX_AGE)]


class Recipe(BaseModel):
    """A checked recipe. It holds the text of the files that it names, so a run can keep all of it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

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
    ages: tuple[Age, Age] = PAPER_AGES
    head: HeadKind = "separate"
    head_name: str | None = None
    classes: list[tuple[Age, Age]] | None = Field(default=None, min_length=2)
    soft_years: float = Field(default=0, ge=0)
    backbone: str | None = None
    frozen_until: str | None = None
    mean: tuple[float, float, float] | None = None
    deviations: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_DEVIATIONS
    augment: Augmentation | None = None
    members: dict[str, Recipe] = {}  # each under its built-in name or its file's path

    @property
    def groups(self) -> list[tuple[int, int]]:
        """The first and last age of each class. The default is DEX's."""
        return self.classes or [(age, age) for age in range(101)]

    @property
    def needs_torch(self) -> bool:
        """To train its rankers. Either engine runs them."""
        return bool(beyond_caffe(parse_solver(self.ranker_solver, self.name), bool(self.augment)))

    def deploy(self, head: Head | None = None) -> Message:
        net = deploy_net(self.net, self.crop_size, head, self.head_name)
        if self.frozen_until:
            freeze(net, self.frozen_until)
        return net

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if [age for first, last in self.groups for age in range(first, last + 1)] != list(
            range(self.groups[0][0], self.groups[-1][1] + 1)
        ):
            raise ValueError(f"the classes {self.classes} must follow one another without a gap")
        if self.crop_size > self.image_size:
            raise ValueError(f"crop_size {self.crop_size} is larger than image_size {self.image_size}")
        return self

    @model_validator(mode="after")
    def _suits_its_members(self) -> Self:
        if self.members and self.crop_size != self.image_size:
            raise ValueError("with members, crop_size must equal image_size")
        joined: list[Recipe] = [self, *self.members.values()] if self.members else []
        for each in joined:
            if each.head != "shared" or each.mean is None:
                raise ValueError(f'to be joined, {each.name} needs head = "shared" and a mean for each channel')
            if (each.ages, each.detector) != (self.ages, self.detector):
                raise ValueError(f"{each.name} has other ages or another detector, and so would get another split")
        return self


def locate_recipe(name_or_path: str) -> str:
    """A built-in recipe's name, or the absolute path of the user's file."""
    names = sorted(path.stem for path in BUILT_IN.glob("*.toml"))
    if name_or_path in names:
        return name_or_path
    if not Path(name_or_path).is_file():
        raise InputError(f"There is no recipe {name_or_path!r}. Give a .toml file, or one of {', '.join(names)}.")
    return str(Path(name_or_path).resolve())


def load_recipe(name_or_path: str, as_member: bool = False) -> Recipe:
    located = Path(locate_recipe(name_or_path))
    path = located if located.is_absolute() else BUILT_IN / f"{located}.toml"
    fields = _fields(path, depth=0)
    if sources := fields.pop("members", None):
        if as_member:
            raise InputError(f"{path} is a member, and so can have no members of its own.")
        if not len(sources) == len({Path(source).stem for source in sources}) <= MAX_MEMBERS:
            raise InputError(f"{path} may have up to {MAX_MEMBERS} members, each with a name of its own.")
        fields["members"] = {source: load_recipe(source, as_member=True) for source in sources}
    with validating(path):
        recipe = Recipe.model_validate({"name": path.stem, **fields})
    texts = {}
    for key in FILE_KEYS:
        texts[key] = read_text(file := Path(getattr(recipe, key)))
        if key == "net":
            parse_deploy(texts[key], file, binary=recipe.head == "separate")
        else:
            check_solver(parse_solver(texts[key], file), file)
    return recipe.model_copy(update=texts)


def _fields(path: Path, depth: int) -> dict[str, Any]:
    """The file's keys over those of the recipe that it extends, with its files as whole paths."""
    fields = read_toml(path, "a recipe")

    def find(name: str) -> Path:
        # A recipe that was copied elsewhere still finds the built-in files that it names.
        places = [place for folder in (path.parent, BUILT_IN) if (place := folder / name) != path]
        return next(filter(Path.is_file, places), path.parent / name)

    def find_recipe(name: object) -> Path:
        return find(f"{str(name).removesuffix('.toml')}.toml")

    if not isinstance(members := fields.get("members", []), list):
        raise InputError(f'In {path}, members must be a list of recipes, such as ["best", "best_resnet18"].')
    if members:
        fields["members"] = [f.stem if f.parent == BUILT_IN else str(f) for f in map(find_recipe, members)]
    files = [*FILE_KEYS, *["backbone"] * str(fields.get("backbone")).endswith(".safetensors")]
    fields |= {key: str(find(fields[key])) for key in files if isinstance(fields.get(key), str)}
    if (parent := fields.pop("extends", None)) is None:
        return fields
    if depth == MAX_EXTENSIONS:
        raise InputError(f"{path} extends itself.")
    return _fields(find_recipe(parent), depth + 1) | fields
