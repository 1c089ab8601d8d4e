"""What the SVMs see of a face: BIF, scattering, or a net's last hidden layer."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import cv2
import numpy as np

from agefaces.images import resize_face
from agefaces.parallel import in_parallel
from rankingcnn.crops import crop_faces, faces_per_chunk
from rankingcnn.engines import Scorer, has_torch
from rankingcnn.extras import require
from rankingcnn.formats.databases import Planes
from rankingcnn.formats.weights import Floats
from rankingcnn.stages.store import Store
from rankingcnn.watcher import Watcher

SPLITS = ("train", "val", "test")
BIF_SIDE, BIF_BANDS, BIF_ORIENTATIONS = 60, 8, 8  # 8,792 numbers
SCATTERING_SIDE, SCATTERING_SCALES, SCATTERING_ANGLES = 64, 4, 8  # the paper's 417 paths, each pooled to 4x4
FACES_AT_ONCE = 16

Extractor = Callable[[Iterable[Planes]], Iterator[Floats]]  # gives (faces, numbers), a chunk at a time


@dataclass(frozen=True)
class Features:
    train: Floats
    val: Floats
    test: Floats
    training_seconds: float = 0
    testing_seconds: float = 0

    def mapped(self, fit: Callable[[Floats], Callable[[Floats], Any]]) -> Features:
        """Through a transformation that is fitted to the training images, with its time added."""
        started = time.perf_counter()
        apply = fit(self.train)

        def transform(rows: Floats) -> Floats:
            parts = np.array_split(rows, -(-len(rows) // 2000))
            return np.concatenate([np.asarray(apply(part.astype(np.float32)), np.float32) for part in parts])

        train, val, fitted = transform(self.train), transform(self.val), time.perf_counter()
        test = transform(self.test)
        training, testing = fitted - started, time.perf_counter() - fitted
        return Features(train, val, test, self.training_seconds + training, self.testing_seconds + testing)


def extract(store: Store, extractor: Extractor, title: str, watcher: Watcher) -> Features:
    """Kept as float16, which halves the cache and loses nothing that an SVM would use."""
    counts, started = [len(store.ages[split]) for split in SPLITS], time.perf_counter()
    parts = []
    with watcher.task(f"Computing {title}", sum(counts)) as advance:
        for part in extractor(itertools.chain.from_iterable(map(store.faces, SPLITS))):
            parts.append(part.clip(-6e4, 6e4).astype(np.float16))
            advance(len(part))
    each = (time.perf_counter() - started) / sum(counts)
    features = Features(*np.split(np.concatenate(parts), np.cumsum(counts)[:2]))  # type: ignore[arg-type]
    return replace(features, training_seconds=each * sum(counts[:2]), testing_seconds=each * counts[2])


def bif(faces: Iterable[Planes]) -> Iterator[Floats]:
    own = threading.local()

    def compute(chunk: tuple[Planes, ...]) -> Floats:
        if not hasattr(own, "filters"):
            own.filters = cv2.face.BIF_create(BIF_BANDS, BIF_ORIENTATIONS)  # type: ignore[attr-defined]
        return np.stack([own.filters.compute(grey).ravel() for grey in _grey(chunk, BIF_SIDE)])

    return in_parallel(compute, batched(faces, FACES_AT_ONCE), at_once=1)


def scattering(faces: Iterable[Planes]) -> Iterator[Floats]:
    """As logarithms, since the coefficients' sizes span decades."""
    require("compare")
    shape = {"J": SCATTERING_SCALES, "L": SCATTERING_ANGLES, "shape": (SCATTERING_SIDE,) * 2}
    # kymatio's short imports also load its 3-D code, which fails on SciPy 1.17.
    if has_torch():
        import torch
        from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

        transform, wrap = ScatteringTorch2D(**shape), torch.from_numpy
    else:
        from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D

        transform, wrap = ScatteringNumPy2D(**shape), np.asarray  # type: ignore[assignment]
    for chunk in batched(faces, 8 * FACES_AT_ONCE):  # each of its 417 paths is a call of its own
        paths = np.asarray(transform(wrap(_grey(chunk, SCATTERING_SIDE))))
        yield np.log(np.abs(paths) + 1e-5).reshape(len(chunk), -1)


def hidden_layer(scorer: Scorer, weights: str, mean: Floats, size: int) -> Extractor:
    """What the net's head takes in, on the centre crop."""

    def compute(faces: Iterable[Planes]) -> Iterator[Floats]:
        for chunk in batched(faces, min(500, faces_per_chunk(size, "centre"))):
            scorer.hold(crop_faces(np.stack(chunk), mean, size, "centre"))
            yield scorer.features(weights, np.arange(len(chunk)))

    return compute


def _grey(faces: tuple[Planes, ...], side: int) -> Floats:
    greys = [resize_face(np.asarray(cv2.cvtColor(cv2.merge(list(face)), cv2.COLOR_BGR2GRAY)), side) for face in faces]
    return np.stack(greys).astype(np.float32) / np.float32(255)
