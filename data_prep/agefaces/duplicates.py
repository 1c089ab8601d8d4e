"""Finding copies of a photo, also when they were resized or saved again."""

import cv2
import numpy as np
import xxhash
from numpy.typing import NDArray

from agefaces.images import Pixels
from agefaces.parallel import count_cores

Numbers = NDArray[np.intp]

SIDE = 16
# Distances between thumbnails scaled to length 1. docs/data.md has the measurements behind them.
COPY_DISTANCE = 0.1
SEARCH_DISTANCE = 0.06  # among the lowest frequencies alone, where a copy differs far less
LOW_FREQUENCIES = 4
NEIGHBOURS = 12
ROWS_AT_ONCE = 5_000


def thumbnail(grey: Pixels) -> Pixels:
    return np.asarray(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8).ravel()


def copy_groups(thumbnails: Pixels, rows: Numbers) -> Numbers:
    """A number for each of those rows, shared by the copies of one photo."""
    from scipy.spatial import KDTree

    if not len(rows):
        return np.empty(0, np.intp)
    # Equal thumbnails enter the tree once, since it cannot part them.
    digests = np.fromiter((xxhash.xxh3_64_intdigest(thumbnails[row].data) for row in rows), np.uint64)
    _, firsts, copies = np.unique(digests, return_index=True, return_inverse=True)
    distinct = rows[firsts]
    parts = np.array_split(np.arange(len(distinct)), -(-len(distinct) // ROWS_AT_ONCE))
    keys = np.concatenate([_key(_pattern(thumbnails[distinct[part]])) for part in parts], dtype=float)
    tree, links = KDTree(keys), []
    for part in parts:
        _, near = tree.query(keys[part], NEIGHBOURS, distance_upper_bound=SEARCH_DISTANCE, workers=count_cores())
        pairs = np.stack([np.broadcast_to(part[:, None], near.shape), near])
        pairs = pairs[:, (pairs[1] < len(distinct)) & (pairs[0] != pairs[1])]
        one, other = (_pattern(thumbnails[distinct[side]]) for side in pairs)
        links.append(pairs[:, np.linalg.norm(one - other, axis=1) <= COPY_DISTANCE])
    return connect(np.concatenate(links, axis=1), len(distinct))[copies]


def connect(links: Numbers, count: int) -> Numbers:
    """A number for each of `count` items, shared by all that `links`, as (2, pairs), joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def _pattern(thumbnails: Pixels) -> NDArray[np.float32]:
    """Light and dark as a vector of length 1, and then the brightness, which tells blank images apart."""
    levels = thumbnails.astype(np.float32)
    means = levels.mean(axis=1, keepdims=True)
    lengths = np.maximum(np.linalg.norm(levels - means, axis=1, keepdims=True), SIDE)
    return np.concatenate([(levels - means) / lengths, means / 128], axis=1)


def _key(patterns: NDArray[np.float32]) -> NDArray[np.float32]:
    """The brightness and the lowest cosine frequencies: few enough dimensions for a tree."""
    waves = np.cos(np.pi * np.outer(np.arange(LOW_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    keys = patterns[:, :-1] @ np.kron(waves, waves)[1:].T.astype(np.float32)
    return np.concatenate([keys, patterns[:, -1:]], axis=1)
