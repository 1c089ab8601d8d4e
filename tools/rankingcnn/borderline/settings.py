"""What a study remembers, and the line-up of systems that it trains."""

from pathlib import Path
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, Field

from agefaces.balancing import PAPER_PER_AGE
from rankingcnn.documents import read_toml, validating
from rankingcnn.errors import InputError
from rankingcnn.recipe import BUILT_IN
from rankingcnn.settings import Placement

FORMAT_VERSION: Final = 1
LINE_UPS = BUILT_IN / "borderline"


class StudySettings(Placement):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = FORMAT_VERSION
    data: list[Path] = []
    recipe: str | None = None
    ages: tuple[int, int] | None = None
    per_age: int | Literal["smallest"] = PAPER_PER_AGE
    seed: int = 0
    aligned: bool = False
    borderline: int = 18
    miss_rate: float = 0.01
    models: dict[str, Path] = {}
    imports: list[Path] = []
    services: list[str] = []
    out: Path | None = None

    @property
    def span(self) -> tuple[int, int]:
        return self.ages or (0, 25)


class System(BaseModel):
    model_config = ConfigDict(extra="forbid")

    recipe: str
    base: str | None = None  # an earlier system of one net, to start from
    base_iterations: int | None = Field(default=None, ge=1)
    iterations: int | None = Field(default=None, ge=1)
    rankers: int | None = Field(default=None, ge=1)


class LineUp(BaseModel):
    model_config = ConfigDict(extra="forbid")

    systems: dict[str, System]


def load_line_up(name: str) -> dict[str, System]:
    path = built_in if (built_in := LINE_UPS / f"{name}.toml").is_file() and name.isidentifier() else Path(name)
    if not path.is_file():
        names = ", ".join(sorted(each.stem for each in LINE_UPS.glob("*.toml")))
        raise InputError(f"There is no line-up {name!r}. Give a .toml file, or one of {names}.")
    with validating(path):
        systems = LineUp.model_validate(read_toml(path, "a line-up")).systems
    for place, (title, system) in enumerate(systems.items()):
        if not title.isidentifier() or system.base not in (None, *list(systems)[:place]):
            raise InputError(f"{path}: {title!r} needs a name of letters, digits and _, and its base must come first.")
        if system.recipe.endswith(".toml"):
            system.recipe = str((path.parent / system.recipe).resolve())
    return systems
