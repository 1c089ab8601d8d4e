"""The options of a run."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from agefaces.detectors import DetectorName

SlurmWord = Annotated[str, Field(pattern=r"^[\w.,:=@/+-]+$")]  # it goes into a batch script


class Placement(BaseModel):
    """Where nets train. Nothing here makes a finished net stale."""

    engine: str = "auto"
    gpu: str = Field(default="auto", min_length=1)
    cluster: Literal["slurm"] | None = None
    partition: SlurmWord | None = None
    minutes: int = 24 * 60
    gres: SlurmWord | None = None
    sbatch: list[SlurmWord] = []


class Settings(Placement):
    """What the user has said so far. None stands for the default."""

    model_config = ConfigDict(extra="forbid")

    data: Path | None = None
    pretrain_data: Path | None = None
    recipe: str | None = None
    ages: tuple[int, int] | None = None
    split: Literal["subject", "random"] | None = None
    fold: int | None = None
    seed: int = 0
    aligned: bool = False
    detector: DetectorName | None = None
    self_contained: bool = False
    base: Path | None = None
    base_iterations: int | None = None
    rankers: int | None = None
    ranker_iterations: int | None = None
    guided: bool = False
    baseline_iterations: int | None = None
    out: Path | None = None
    precision: str | None = None
