"""Folders of images, and the figures of the retrieval test."""

import json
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

    @classmethod
    def of(cls, right: Array, verified: Array, near: Array, asked: Array) -> "Figures":
        """Each array has a row for each query's ranking. A query that is not `asked` counts only for false alarms."""
        false_alarms = (verified & ~right & ~near).sum(1)
        right, verified = right[asked], verified[asked]
        precisions = right.cumsum(1) / np.arange(1, right.shape[1] + 1)
        average_precisions = (precisions * right).sum(1) / np.maximum(right.sum(1), 1)
        return cls(average_precisions.mean(), right[:, 0].mean(), (right & verified)[:, 0].mean(), false_alarms.mean())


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
        return Figures.of(self.right(orders), verified, np.zeros_like(verified), np.ones(len(orders), bool))


@dataclass
class TruthSet:
    """A set whose truth.json lists each query's positives, and the near misses that are no false alarms."""

    gallery: list[Path]
    queries: list[Path]
    positives: list[list[int]]
    ignore: list[list[int]]

    @classmethod
    def under(cls, folder: Path) -> "TruthSet":
        truth = json.loads((folder / "truth.json").read_text())
        gallery, queries = ([folder / path for path in truth[side]] for side in ("gallery", "query"))
        return cls(gallery, queries, truth["positives"], truth["ignore"])

    def figures(self, orders: Array, verified: Array) -> Figures:
        right, near = (np.array(list(map(np.isin, orders, lists))) for lists in (self.positives, self.ignore))
        return Figures.of(right, verified, near, np.array([bool(own) for own in self.positives]))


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
