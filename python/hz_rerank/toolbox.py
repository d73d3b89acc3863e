"""The retrieval toolbox on your own arrays. A `handle` gives the threads, the seed, and `[pooling]` and `[vote]`."""

from __future__ import annotations

import ctypes as c
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._abi import PTR, ArgumentError, library
from ._calls import Array, PathLike, address, integer, matrix, numbered, packed, run, text
from .entries import Entries, Entry
from .handle import RESULT, Handle
from .maps import Map

# Work of so many multiplications is as long as an image's extraction.
IMAGE = 10**8


@cache
def _default() -> Handle:
    return Handle()


def _of(handle: Handle | None) -> int | None:
    return (handle or _default())._address


def pool(
    maps: Map | Sequence[Map] | Sequence[Sequence[Map]],
    handle: Handle | None = None,
    *,
    boxes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Array:
    """One descriptor of length 1, from a map, one for each scale, or for each scale a list of its layers.

    R-MAC may take `boxes` in place of its grid, each x1, y1, x2, y2 as shares of the map, and an activation map.
    """
    scales = [[maps]] if isinstance(maps, Map) else [[own] if isinstance(own, Map) else own for own in maps]
    if not scales or any(len(layers) != len(scales[0]) for layers in scales):
        raise ArgumentError("there must be a scale, and every scale must have as many layers")
    pointers = (PTR * (len(scales) * len(scales[0])))(*[c.addressof(own._struct) for maps in scales for own in maps])
    corners = None if boxes is None else packed("boxes", boxes, "f4", None, 4)
    active = None if mask is None else Map(packed("mask", mask, "f4", None, None)[None], "chw")
    focus = address(corners), 0 if corners is None else len(corners), active and c.byref(active._struct)
    return matrix(library.hz_maps_pool, _of(handle), pointers, len(scales), len(scales[0]), *focus).ravel()


def _fitted(function: Any, vectors: ArrayLike, count: int, handle: Handle | None) -> Array:
    rows, found = packed("vectors", vectors, "f4", None, None), list[Array]()
    arguments = _of(handle), address(rows), *rows.shape, integer("the count", count)
    run(lambda: found.append(matrix(function, *arguments)), 25 * rows.size * count // IMAGE, None)
    return found[0]


def kmeans(vectors: ArrayLike, clusters: int, handle: Handle | None = None) -> Array:
    """The centres."""
    return _fitted(library.hz_kmeans_fit, vectors, clusters, handle)


class Mixture(NamedTuple):
    weights: Array
    means: Array
    variances: Array


def fit_mixture(vectors: ArrayLike, clusters: int, handle: Handle | None = None) -> Mixture:
    """Gaussians with diagonal covariance."""
    rows = _fitted(library.hz_mixture_fit, vectors, clusters, handle)
    return Mixture(rows[:, -1], *np.hsplit(rows[:, :-1], 2))


def _searched(call: Any, queries: Array, among: Array, top_k: int) -> Array:
    results = np.empty((len(queries), max(integer("top_k", top_k), 0)), RESULT)
    run(lambda: call(top_k, address(results)), len(queries) * among.size // IMAGE, None)
    return results


def search(queries: ArrayLike, gallery: ArrayLike, top_k: int = 10, handle: Handle | None = None) -> Array:
    """For each query, the rows of the highest cosine, as Handle.rerank gives them; the cosine is the `score`."""
    among = packed("gallery", gallery, "f4", None, None)
    asked = packed("queries", queries, "f4", None, among.shape[1])
    arguments = _of(handle), address(asked), len(asked), address(among), *among.shape
    return _searched(lambda *rest: library.hz_vectors_search(*arguments, *rest), asked, among, top_k)


@dataclass(frozen=True)
class Quantizer:
    """A product quantiser. Each of the 256 rows of `centroids` has one centroid of every subspace."""

    centroids: Array
    subspaces: int

    @classmethod
    def fit(cls, vectors: ArrayLike, subspaces: int, handle: Handle | None = None) -> Quantizer:
        return cls(_fitted(library.hz_quantizer_fit, vectors, subspaces, handle), subspaces)

    def _with(self, vectors: ArrayLike) -> tuple[Array, Array]:
        centroids = packed("centroids", self.centroids, "f4", 256, None)
        return centroids, packed("vectors", vectors, "f4", None, centroids.shape[1])

    def encode(self, vectors: ArrayLike, handle: Handle | None = None) -> Array:
        """A byte for each subspace of each vector."""
        centroids, rows = self._with(vectors)
        codes = np.empty((len(rows), self.subspaces), "u1")
        own = address(centroids), rows.shape[1], self.subspaces
        library.hz_quantizer_encode(_of(handle), *own, address(rows), len(rows), address(codes))
        return codes

    def search(self, queries: ArrayLike, codes: ArrayLike, top_k: int = 10, handle: Handle | None = None) -> Array:
        """As `search`; a score is 1 less half the squared distance, which for unit vectors is the cosine."""
        (centroids, asked), among = self._with(queries), packed("codes", codes, "u1", None, self.subspaces)
        arguments = _of(handle), address(centroids), asked.shape[1], self.subspaces, address(asked), len(asked)
        return _searched(
            lambda *rest: library.hz_quantizer_search(*arguments, address(among), len(among), *rest),
            asked,
            among,
            top_k,
        )


def learn_codebook(
    path: PathLike, entries: Iterable[Entry], handle: Handle, labels: Sequence[object] | None = None
) -> None:
    """Learns what the handle's `[summary]` asks for, and writes a file for the configuration's `codebook`."""
    given = Entries(entries)
    classes = None if labels is None else numbered(labels, given.count)
    arguments = handle._address, given.array, address(classes), given.count, text(path)
    run(lambda: library.hz_codebook_learn(*arguments), given.count, None)


def vote(labels: ArrayLike, probabilities: ArrayLike | None = None, handle: Handle | None = None) -> Array:
    """Each class's share of the votes of neighbours with these labels, from 0, and these rows of probabilities."""
    labels = packed("labels", labels, "i4", None)
    given = None if probabilities is None else packed("probabilities", probabilities, "f4", len(labels), None)
    shares = np.empty(labels.max(initial=-1) + 1 if given is None else given.shape[1], "f4")
    library.hz_neighbours_vote(_of(handle), address(labels), address(given), len(labels), len(shares), address(shares))
    return shares


def credibility(labels: ArrayLike, calibration: ArrayLike, classes: int) -> Array:
    """Deep kNN's p-value of each class, from the labels of a query's neighbours in every layer.

    `calibration` has, for each of some images that are held out, how many of its neighbours disagree with its label.
    """
    labels, counts = packed("labels", np.ravel(labels), "i4", None), packed("calibration", calibration, "i4", None)
    values = np.empty(integer("classes", classes), "f4")
    library.hz_credibility_compute(address(labels), len(labels), address(counts), len(counts), classes, address(values))
    return values
