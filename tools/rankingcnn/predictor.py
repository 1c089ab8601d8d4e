"""Ages for photos, from a model folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from agefaces.alignment import Aligner
from agefaces.detectors import DetectorName
from agefaces.images import OK, find_images
from agefaces.parallel import in_parallel
from rankingcnn.engines import Scorer, choose_engine
from rankingcnn.errors import InputError
from rankingcnn.formats.databases import Planes
from rankingcnn.model import Model
from rankingcnn.voting import estimate_ages
from rankingcnn.watcher import Watcher

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Prediction:
    """One face, or a photo without one. A crop has no eyes here, since they are not looked for."""

    image: str
    status: str  # "ok", or why there is no age
    age: float | None = None
    left_eye_x: float | None = None
    left_eye_y: float | None = None
    right_eye_x: float | None = None
    right_eye_y: float | None = None


class Predictor:
    """Keeps its engine running between calls, until `close` or the end of a `with` block or the program."""

    def __init__(self, model: PathLike, engine: str = "auto", gpu: str = "auto") -> None:
        self.model = Model(Path(model).absolute())
        self.engine = choose_engine(engine, gpu, preferred="torch")
        self._resources = ExitStack()
        self._scorer: Scorer | None = None

    def predict(
        self,
        photos: PathLike | Iterable[PathLike],
        *,
        aligned: bool = False,
        search: bool = False,
        detector: DetectorName | None = None,
        watcher: Watcher | None = None,
    ) -> list[Prediction]:
        """A prediction for each face, by photo and then from left to right. A folder stands for its images."""
        paths = list(_expand([photos] if isinstance(photos, str | os.PathLike) else photos))
        rows: list[Prediction] = []
        faces = _faces(paths, self.model.aligner(aligned, detector), rows)
        with (watcher or Watcher()).task("Predicting", len(paths)) as advance:
            try:
                if self._scorer is None:
                    self._scorer = self._resources.enter_context(
                        self.engine.scorer(self.model.deploy, self.model.folder)
                    )
                ages = iter(estimate_ages(self.model, self._scorer, faces, search, advance).ages.tolist())
            except BaseException as error:
                self._scorer = None  # a worker that was cut off mid-request would answer the wrong question
                self._resources.__exit__(type(error), error, error.__traceback__)
                raise
        return [replace(row, age=next(ages)) if row.status == OK else row for row in rows]

    def close(self) -> None:
        self._scorer = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _faces(paths: list[Path], aligner: Aligner, rows: list[Prediction]) -> Iterator[Planes]:
    """The crops. `rows` gains one for each, and one for each photo that has none."""
    for path, crops in zip(paths, in_parallel(aligner.faces, paths), strict=True):
        if isinstance(crops, str):
            rows.append(Prediction(str(path), crops))
            continue
        for crop in crops:
            rows.append(Prediction(str(path), OK, None, *(crop.eyes.columns() if crop.eyes else ())))
            yield crop.pixels.transpose(2, 0, 1)


def _expand(photos: Iterable[PathLike]) -> Iterator[Path]:
    for photo in photos:
        if not isinstance(photo, str | os.PathLike):
            raise InputError(f"A photo is given by its path, not as {type(photo).__name__}.")
        path = Path(photo)
        yield from find_images(path) if path.is_dir() else [path]
