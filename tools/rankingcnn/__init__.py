"""Facial age estimation with Ranking-CNN: `rankingcnn.load(MODEL).predict(photos)`."""

from __future__ import annotations  # or inspect.signature would look for the names that are imported late

from os import PathLike
from typing import TYPE_CHECKING

from rankingcnn.errors import InputError, RunError

if TYPE_CHECKING:
    from rankingcnn.predictor import Predictor

__all__ = ["InputError", "RunError", "load"]


def load(model: str | PathLike[str], engine: str = "auto", gpu: int | str = "auto") -> Predictor:
    """Open a model folder. `engine` is caffe, torch or auto; `gpu` is a card's number, none or auto."""
    from rankingcnn.predictor import Predictor  # late, so that --help does not wait for numpy

    return Predictor(model, engine, str(gpu))
