"""The aggregator: from aligned faces to each ranker's vote, and from the votes to ages."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from rankingcnn.crops import CROPS_PER_FACE, crop_faces, faces_per_chunk
from rankingcnn.engines import Scorer
from rankingcnn.errors import RunError
from rankingcnn.formats.databases import Planes
from rankingcnn.formats.weights import Floats
from rankingcnn.heads import class_probabilities, read_classes
from rankingcnn.model import NET_FILE, Model, ModelCard, ranker_file
from rankingcnn.ranking import (
    Reals,
    Rows,
    Votes,
    ages_from_ranks,
    ages_from_votes,
    margin,
    says_yes,
    search_ranks,
    yes_probability,
)
from rankingcnn.recipe import Crops

FACES_FOR_ONE_NET = 32  # more fall out of the processor's cache, and are slower


@dataclass(frozen=True)
class Estimates:
    ages: Reals
    older: Reals  # (faces, rankers): the probability of "older", or NaN where a search did not ask

    @property
    def votes(self) -> Votes:
        return says_yes(self.older)


def estimate_ages(
    model: Model, scorer: Scorer, faces: Iterable[Planes], search: bool, advance: Callable[[float], None]
) -> Estimates:
    """Faces go through in chunks, each cropped once for all rankers. `advance` counts faces."""
    sizes, thresholds = model.card.preprocessing, model.card.thresholds
    if model.card.head != "separate":
        weights = model.verified(NET_FILE).name
        scores = net_scores(scorer, weights, faces, model.mean, sizes.crop_size, sizes.test_crops, advance)
        return _from_one_net(model.card, scores) if len(scores) else Estimates(np.empty(0), np.empty((0, 0)))
    parts = [np.empty((0, len(thresholds)))]
    ages = [np.empty(0)]
    for chunk in batched(faces, faces_per_chunk(sizes.crop_size, sizes.test_crops)):
        scorer.hold(crop_faces(np.stack(chunk), model.mean, sizes.crop_size, sizes.test_crops))
        ballot = _Ballot(model, scorer, len(chunk))
        if search:
            ranks = search_ranks(ballot.vote, len(chunk), len(thresholds))
            ages.append(ages_from_ranks(ranks, thresholds, *model.card.ages))
            advance(len(chunk))
        else:
            for ranker in range(len(thresholds)):
                ballot.vote(ranker, np.arange(len(chunk)))
                advance(len(chunk) / len(thresholds))
            ages.append(ages_from_votes(says_yes(ballot.older), thresholds, model.card.ages))
        parts.append(ballot.older)
    return Estimates(np.concatenate(ages), np.concatenate(parts))


def net_scores(
    scorer: Scorer,
    weights: str,
    faces: Iterable[Planes],
    mean: Floats,
    size: int,
    protocol: Crops,
    advance: Callable[[float], None] = lambda faces: None,
) -> Floats:
    """One net's outputs as (faces, crops, outputs). Small chunks let photos be aligned while the net runs."""
    parts = []
    for chunk in batched(faces, min(FACES_FOR_ONE_NET, faces_per_chunk(size, protocol))):
        scorer.hold(crops := crop_faces(np.stack(chunk), mean, size, protocol))
        values = scorer.scores(weights, np.arange(len(crops)), exact=True).values
        if not np.isfinite(values).all():
            raise RunError(f"{weights} gave NaN or infinite scores.")
        parts.append(values.reshape(len(chunk), CROPS_PER_FACE[protocol], -1))
        advance(len(chunk))
    return np.concatenate(parts) if parts else np.empty((0, 0, 0), np.float32)


def _from_one_net(card: ModelCard, scores: Floats) -> Estimates:
    if card.head == "classes":
        ages = read_classes(class_probabilities(scores), card.class_ages, "mean")
        return Estimates(ages.clip(*card.ages).round(2), np.empty((len(ages), 0)))
    return from_shared_heads(card, scores)


def from_shared_heads(card: ModelCard, scores: Floats) -> Estimates:
    older = yes_probability(scores)
    return Estimates(ages_from_votes(says_yes(older), card.thresholds, card.ages), older)


class _Ballot:
    """The votes on the faces that the scorer holds."""

    def __init__(self, model: Model, scorer: Scorer, faces: int) -> None:
        self._model, self._scorer = model, scorer
        self.older = np.full((faces, len(model.card.thresholds)), np.nan)

    def vote(self, ranker: int, rows: Rows) -> NDArray[np.bool_]:
        weights = self._model.verified(ranker_file(self._model.card.thresholds[ranker])).name
        margins, errors = self._margins(weights, rows, exact=False)
        if (close := says_yes(yes_probability(margins - errors)) != says_yes(yes_probability(margins + errors))).any():
            margins[close] = self._margins(weights, rows[close], exact=True)[0]
        self.older[rows, ranker] = yes_probability(margins)
        return says_yes(self.older[rows, ranker])

    def _margins(self, weights: str, rows: Rows, exact: bool) -> tuple[Reals, Reals]:
        """f(x) as (faces, crops), and how far each may be off."""
        crops = CROPS_PER_FACE[self._model.card.preprocessing.test_crops]
        scores = self._scorer.scores(weights, (rows[:, None] * crops + np.arange(crops)).ravel(), exact)
        if not np.isfinite(scores.values).all():
            raise RunError(f"{self._model.folder / weights} gave NaN or infinite scores, so it cannot vote.")
        return margin(scores.values).reshape(-1, crops), scores.error.astype(np.float64).reshape(-1, crops)
