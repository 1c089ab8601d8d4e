"""Ages for photos, from a model's or an ensemble's folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from agefaces.alignment import Aligner
from agefaces.detectors import DetectorName
from agefaces.framing import Eyes
from agefaces.images import OK, Photo, Pixels, find_images
from agefaces.parallel import in_parallel
from rankingcnn.calibration import logistic_for
from rankingcnn.engines import Scorer, choose_engine
from rankingcnn.ensemble_model import EnsembleCard, is_ensemble, read_ensemble
from rankingcnn.ensembles import apply_stack
from rankingcnn.errors import InputError
from rankingcnn.formats.databases import Planes
from rankingcnn.model import Model
from rankingcnn.ranking import Reals
from rankingcnn.voting import estimate_ages
from rankingcnn.watcher import Watcher

PathLike = str | os.PathLike[str]
Source = Path | Pixels
Channels = Literal["rgb", "bgr"]


@dataclass(frozen=True)
class Prediction:
    """One face, or a photo without one. A crop has no eyes here, since they are not looked for."""

    image: str  # its path; an array is "array <its place among the photos>"
    status: str  # "ok", or why there is no age
    age: float | None = None
    left_eye_x: float | None = None
    left_eye_y: float | None = None
    right_eye_x: float | None = None
    right_eye_y: float | None = None
    age_low: float | None = None  # the 90% interval, where the model is calibrated
    age_high: float | None = None
    bound: Literal["or_younger", "or_older"] | None = None  # the answer lies at an edge of the model's ages
    p_older: float | None = None  # that the birthday in `older_than` has passed


class Predictor:
    """Keeps its engine running between calls, until `close` or the end of a `with` block or the program."""

    def __init__(self, model: PathLike, engine: str = "auto", gpu: str = "auto") -> None:
        folder = Path(model).absolute()
        self._ensemble: EnsembleCard | None
        self._ensemble, self._models = read_ensemble(folder) if is_ensemble(folder) else (None, [Model(folder)])
        self._card = self._ensemble or self._models[0].card
        self.engine = choose_engine(engine, gpu, preferred="torch")
        self._resources = ExitStack()
        self._scorers: dict[Model, Scorer] = {}

    def predict(
        self,
        photos: PathLike | Pixels | Iterable[PathLike | Pixels],
        *,
        aligned: bool = False,
        search: bool = False,
        detector: DetectorName | None = None,
        channels: Channels | None = None,
        older_than: int | None = None,
        watcher: Watcher | None = None,
    ) -> list[Prediction]:
        """A prediction for each face, by photo and then from left to right. A folder stands for its images.

        An array is uint8, as (height, width) or (height, width, 3). Colour needs `channels`: "rgb" as from
        Pillow, or "bgr" as from OpenCV.
        """
        card = self._card
        logistic = None if older_than is None else logistic_for(card.calibration, card.ages, older_than)
        sources = list(_expand(photos, channels))
        with (watcher or Watcher()).task("Predicting", len(sources) * len(self._models)) as advance:
            try:
                rows, estimates = self._estimate(sources, aligned, search, detector, advance)
            except BaseException as error:
                self._scorers.clear()  # a worker that was cut off mid-request would answer the wrong question
                self._resources.__exit__(type(error), error, error.__traceback__)
                raise
        ages = apply_stack(self._ensemble.stack, estimates).clip(*card.ages) if self._ensemble else estimates[:, 0]
        unknown = [None] * len(ages)
        low, high = (end.tolist() for end in card.calibration.interval(ages)) if card.calibration else (unknown,) * 2
        older = logistic.reached(ages).round(4).tolist() if logistic else unknown
        answers = (
            {"age": age, "age_low": a, "age_high": b, "p_older": p, "bound": bound}
            for age, a, b, p, bound in zip(ages.tolist(), low, high, older, self._bounds(ages, estimates), strict=True)
        )
        return [replace(row, **next(answers)) if row.status == OK else row for row in rows]

    def close(self) -> None:
        self._scorers.clear()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _estimate(
        self,
        sources: Sequence[Source],
        aligned: bool,
        search: bool,
        detector: DetectorName | None,
        advance: Callable[[float], None],
    ) -> tuple[list[Prediction], Reals]:
        """The estimates are (faces, models). All judge the faces that the first one's detector finds, once."""
        first, found = self._models[0].aligner(aligned, detector), dict[object, list[Eyes]]()

        def detect_once(photo: Photo, name: DetectorName) -> list[Eyes]:
            if photo.path not in found:
                found[photo.path] = first.detect(photo, name)
            return found[photo.path]

        results: list[tuple[list[Prediction], Reals]] = []
        for model in self._models:
            if model not in self._scorers:
                self._scorers[model] = self._resources.enter_context(self.engine.scorer(model.deploy, model.folder))
            rows: list[Prediction] = []
            faces = _faces(sources, replace(model.aligner(aligned, first.detector), detect=detect_once), rows)
            results.append((rows, estimate_ages(model, self._scorers[model], faces, search, advance).ages))
        if any(rows != results[0][0] for rows, _ in results):
            raise InputError("Some of the ensemble's systems take only face crops. Give crops, with --aligned.")
        return results[0][0], np.stack([ages for _, ages in results], axis=1)

    def _bounds(self, ages: Reals, estimates: Reals) -> list[str | None]:
        """A mean of classes only comes near its ends, hence the half year. An ensemble hardly ever does, so its
        answer is also a bound where that of a system is, whose ages reach as far."""
        youngest, oldest = self._card.ages
        at_youngest, at_oldest = ages < youngest + 0.5, ages > oldest - 0.5
        for model, own in zip(self._models, estimates.T, strict=True):
            at_youngest |= (model.card.ages[0] <= youngest) & (own < model.card.answers[0] + 0.5)
            at_oldest |= (model.card.ages[1] >= oldest) & (own > model.card.answers[1] - 0.5)
        # Nobody is younger than 0, but few rankers answer with the middle of their lowest ages.
        lowest = youngest if self._ensemble else self._models[0].card.answers[0]
        ends = zip((at_youngest & (lowest > 0)).tolist(), at_oldest.tolist(), strict=True)
        return ["or_younger" if young else "or_older" if old else None for young, old in ends]


def _faces(sources: Sequence[Source], aligner: Aligner, rows: list[Prediction]) -> Iterator[Planes]:
    """The crops. `rows` gains one for each, and one for each photo that has none."""
    named = [
        source if isinstance(source, Path) else Photo.of_pixels(source, f"array {place}")
        for place, source in enumerate(sources)
    ]
    for source, crops in zip(named, in_parallel(aligner.faces, named, at_once=2), strict=True):
        name = str(source if isinstance(source, Path) else source.path)
        if isinstance(crops, str):
            rows.append(Prediction(name, crops))
            continue
        for crop in crops:
            rows.append(Prediction(name, OK, None, *(crop.eyes.columns() if crop.eyes else ())))
            yield crop.pixels.transpose(2, 0, 1)


def _expand(photos: PathLike | Pixels | Iterable[PathLike | Pixels], channels: Channels | None) -> Iterator[Source]:
    is_one_array = isinstance(photos, np.ndarray) and photos.dtype.kind not in "OU" and photos.ndim < 4
    for photo in [photos] if is_one_array or isinstance(photos, str) or not isinstance(photos, Iterable) else photos:
        if isinstance(photo, np.ndarray):
            yield _as_bgr(photo, channels)
        elif isinstance(photo, str | os.PathLike):
            yield from find_images(path) if (path := Path(photo)).is_dir() else [path]
        else:
            raise InputError(f"A photo is given by its path or as a numpy array, not as {type(photo).__name__}.")


def _as_bgr(pixels: Pixels, channels: Channels | None) -> Pixels:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(f"An array must be uint8 (height, width, 3) or grey, not {pixels.dtype} {pixels.shape}.")
    if pixels.ndim == 2:
        return np.dstack([pixels] * 3)
    if channels not in ("rgb", "bgr"):
        raise InputError('Say the order of the array\'s colours: channels="rgb" as in Pillow, or "bgr" as in OpenCV.')
    return pixels[..., ::-1] if channels == "rgb" else pixels
