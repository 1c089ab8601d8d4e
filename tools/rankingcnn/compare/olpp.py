"""Orthogonal locality preserving projections (Cai, He, Han and Zhang, 2006)."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh
from sklearn.neighbors import kneighbors_graph

from rankingcnn.ranking import Reals

NEIGHBOURS = 10
LEAST_RATIO = 1e-3
RIDGE = 1e-9


def affinity(points: Reals, ages: Reals) -> sparse.csr_array:
    """A heat kernel between each point and its nearest neighbours of the same age. The paper gives no graph."""
    rows, columns, distances = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)]
    for members in (np.flatnonzero(ages == age) for age in np.unique(ages)):
        if len(members) > 1:
            graph = kneighbors_graph(points[members], min(NEIGHBOURS, len(members) - 1), mode="distance").tocoo()
            rows, columns = [*rows, members[graph.row]], [*columns, members[graph.col]]
            distances.append(graph.data)
    squares = np.concatenate(distances) ** 2
    heat = np.exp(-squares / (squares.mean() if squares.any() else 1))
    directed = sparse.csr_array((heat, (np.concatenate(rows), np.concatenate(columns))), shape=(len(ages),) * 2)
    return directed.maximum(directed.T)


def olpp(points: Reals, weights: sparse.csr_array, most: int) -> Reals:
    """(dimensions, directions). Each maximises a'X'WXa / a'X'DXa among those orthogonal to the earlier ones.

    With X'DX = LL' and b = L'a, that is the top eigenvector of one symmetric matrix, from which each
    found direction is projected out. Lanczos finds it far more quickly than a full decomposition would.
    """
    spread = (points.T * weights.sum(axis=1)) @ points
    identity = np.eye(len(spread))
    inverse = linalg.solve_triangular(
        linalg.cholesky(spread + RIDGE * (spread.trace() or 1) * identity).T, identity, lower=True
    )
    matrix = np.asfortranarray(inverse @ (points.T @ (weights @ points)) @ inverse.T)
    count = min(most, len(spread) - 1)
    directions, barred = np.empty((2, count, len(spread)))
    rng = np.random.default_rng(0)
    for found in range(count):
        (ratio,), top = eigsh(
            matrix, k=1, which="LA", v0=rng.standard_normal(len(matrix)), tol=1e-5, ncv=min(40, len(matrix))
        )
        if ratio < LEAST_RATIO and found:
            return directions[:found].T
        directions[found] = _unit(inverse.T @ top[:, 0], directions[:found])
        q = barred[found] = _unit(inverse @ directions[found], barred[:found])
        moved = matrix @ q
        moved -= q * (q @ moved) / 2
        matrix = linalg.blas.dgemm(-1, np.stack([q, moved], 1), np.stack([moved, q]), 1, matrix, overwrite_c=True)
    return directions.T


def _unit(vector: Reals, earlier: Reals) -> Reals:
    """At length 1, and without its part along the earlier rows. Rounding leaves some, so that is done twice."""
    for _ in range(2):
        vector = vector - (earlier @ vector) @ earlier
    return np.asarray(vector / np.linalg.norm(vector))
