"""Folders of images, and the figures of the retrieval test."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hz_rerank._calls import Array


@dataclass
class Figures:
    map: float
    rank1: float
    accuracy: float
    false_alarm_rate: float


@dataclass
class RetrievalSet:
    gallery: list[Path]
    queries: list[Path]

    @classmethod
    def under(cls, gallery: Path, queries: Path) -> "RetrievalSet":
        found = cls(sorted(gallery.glob("*/*.jpg")), sorted(queries.glob("*/*.jpg")))
        if not found.gallery or not found.queries:
            raise FileNotFoundError(f"no <class>/*.jpg under {gallery} or {queries}")
        return found

    def right(self, orders: Array) -> Array:
        """Whether each place of each query's ranking holds the query's class."""
        gallery, queries = (np.array([path.parent.name for path in paths]) for paths in (self.gallery, self.queries))
        return np.asarray(gallery[orders] == queries[:, None])

    def figures(self, orders: Array, verified: Array) -> Figures:
        right = self.right(orders)
        precisions = right.cumsum(1) / np.arange(1, right.shape[1] + 1)
        average_precisions = (precisions * right).sum(1) / np.maximum(right.sum(1), 1)
        accepted, false_alarms = (right & verified)[:, 0], (~right & verified).sum(1)
        return Figures(average_precisions.mean(), right[:, 0].mean(), accepted.mean(), false_alarms.mean())


def project(homography: Array, points: Array) -> Array:
    mapped = np.c_[points, np.ones(len(points))] @ homography.T
    return np.asarray(mapped[:, :2] / mapped[:, 2:])


def overlap_error(found: Array | None, truth: Array, shapes: list[tuple[int, ...]]) -> float:
    """The mean distance between two homographies over the part of the first image that the second shows."""
    if found is None or not found.any():
        return np.inf
    grid = np.mgrid[: shapes[0][1] : 8, : shapes[0][0] : 8].reshape(2, -1).T
    expected = project(truth, grid)
    inside = ((expected >= 0) & (expected < shapes[1][::-1])).all(1)
    return float(np.linalg.norm(project(found, grid[inside]) - expected[inside], axis=1).mean())
