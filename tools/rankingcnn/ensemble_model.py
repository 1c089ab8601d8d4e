"""An ensemble's folder: ensemble.json, and a copy of each system's model folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Final, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from rankingcnn.calibration import Calibration, calibrate
from rankingcnn.documents import read_versioned
from rankingcnn.ensembles import Stack, fit_stack
from rankingcnn.errors import InputError
from rankingcnn.files import building, require_space, write_whole
from rankingcnn.inference import age_weights
from rankingcnn.model import CARD_FILE, Model, require_inside
from rankingcnn.predictions import MAX_METHODS, Predictions
from rankingcnn.publishing import check_destination, set_aside, update_card
from rankingcnn.ranking import Reals
from rankingcnn.recipe import Age

FORMAT_VERSION: Final = 1
ENSEMBLE_FILE = "ensemble.json"


class EnsembleCard(BaseModel):
    format_version: Literal[1] = FORMAT_VERSION
    method: str
    systems: list[str] = Field(min_length=1, max_length=MAX_METHODS)  # system n lies in system_<n>, from 1
    identities: list[str]
    ages: tuple[Age, Age]
    calibration: Calibration | None
    stack: Stack

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.stack.takes(2 * len(self.systems)) or len(self.identities) != len(self.systems):
            raise ValueError(f"the stack and the identities must be those of {len(self.systems)} systems")
        return self


def is_ensemble(folder: Path) -> bool:
    return (folder / ENSEMBLE_FILE).exists()


def read_ensemble(folder: Path) -> tuple[EnsembleCard, list[Model]]:
    require_inside(folder, ENSEMBLE_FILE)
    card, models = read_versioned(folder / ENSEMBLE_FILE, EnsembleCard, FORMAT_VERSION), []
    for number, identity in enumerate(card.identities, 1):
        require_inside(folder, f"system_{number}/{CARD_FILE}")
        models.append(Model(folder / f"system_{number}"))
        if models[-1].card.identity != identity:
            raise InputError(f"{models[-1].folder} is not the model that the ensemble was fitted to.")
    return card, models


def save_ensemble(
    out: Path, table: Predictions, held_out: Mapping[str, Reals], models: Mapping[str, Model], balance: bool, seed: int
) -> str:
    """Fit the method whose `held_out` estimates are best to the whole table, and calibrate it on those estimates."""
    check_destination(out, ENSEMBLE_FILE)
    known = ~np.isnan(table.ages + next(iter(held_out.values())))
    ages = table.ages[known]
    weights = age_weights(ages) if balance else None
    method = min(held_out, key=lambda name: np.average(np.abs(held_out[name][known] - ages), weights=weights))
    span = int(ages.min()), int(ages.max())
    card = EnsembleCard(
        method=method,
        systems=list(table.methods),
        identities=[models[name].card.identity for name in table.methods],
        ages=span,
        calibration=calibrate(held_out[method][known].clip(*span), np.floor(ages), span, weights),
        stack=fit_stack(method, table, balance, seed),
    )
    text = card.model_dump_json() + "\n"
    if is_ensemble(out) and (out / ENSEMBLE_FILE).read_bytes() == text.encode():
        return method
    files = [[models[name].verified(file) for file in models[name].card.sha256] for name in table.methods]
    require_space(out, sum(file.stat().st_size for own in files for file in own), "the ensemble's models")
    with building(out) as partial:
        for number, (name, own) in enumerate(zip(table.methods, files, strict=True), 1):
            (folder := partial / f"system_{number}").mkdir()
            for file in own:
                shutil.copyfile(file, folder / file.name)
            update_card(folder, models[name].card)
        write_whole(partial / ENSEMBLE_FILE, text)
        set_aside(out)
    return method
