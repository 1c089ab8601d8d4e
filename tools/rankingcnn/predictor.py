"""Ages for photos, from a model folder."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from agefaces.images import find_images, read_face
from rankingcnn.engines import Scorer, choose_engine
from rankingcnn.engines.interface import count_cores
from rankingcnn.errors import InputError
from rankingcnn.formats.databases import Planes
from rankingcnn.model import Model
from rankingcnn.voting import chunks, estimate_ages
from rankingcnn.watcher import Watcher

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Prediction:
    image: str
    status: str  # "ok", or why there is no age
    age: float | None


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
        watcher: Watcher | None = None,
    ) -> list[Prediction]:
        """A prediction for each face crop, in order. A folder stands for the images in it."""
        paths = list(_expand([photos] if isinstance(photos, str | os.PathLike) else photos))
        statuses: list[str] = []
        with (watcher or Watcher()).task("Predicting", len(paths)) as advance:
            try:
                if self._scorer is None:
                    self._scorer = self._resources.enter_context(self.engine.scorer(self.model.deploy, self.model.folder))
                faces = self._faces(paths, aligned, statuses)
                ages = iter(estimate_ages(self.model, self._scorer, faces, search, advance).ages.tolist())
            except BaseException as error:
                self._scorer = None  # a worker that was cut off mid-request would answer the wrong question
                self._resources.__exit__(type(error), error, error.__traceback__)
                raise
        return [
            Prediction(str(path), status, next(ages) if status == "ok" else None)
            for path, status in zip(paths, statuses, strict=True)
        ]

    def close(self) -> None:
        self._scorer = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _faces(self, paths: list[Path], aligned: bool, statuses: list[str]) -> Iterator[Planes]:
        read = partial(read_face, size=self.model.card.preprocessing.image_size, aligned=aligned)
        with ThreadPoolExecutor(count_cores()) as pool:
            for chunk in chunks(paths, 128):
                for face in pool.map(read, chunk):
                    statuses.append(face if isinstance(face, str) else "ok")
                    if not isinstance(face, str):
                        yield face.transpose(2, 0, 1)


def _expand(photos: Iterable[PathLike]) -> Iterator[Path]:
    for photo in photos:
        if not isinstance(photo, str | os.PathLike):
            raise InputError(f"A photo is given by its path, not as {type(photo).__name__}.")
        path = Path(photo)
        yield from find_images(path) if path.is_dir() else [path]
