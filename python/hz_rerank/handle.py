"""Extracting, ranking and verifying."""

from __future__ import annotations

import ctypes as c
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._abi import DOUBLE, PTR, TEXT, hz_level, hz_pair, hz_picture, hz_result, library
from ._calls import Array, Owner, address, configuration, copied, integer, made, matrix, packed, run, text
from .entries import Entries, Entry
from .features import Features
from .maps import Level

RESULT = np.dtype(hz_result)


def is_verified(results: Array | np.void) -> Array:
    """For each of the results of a re-ranking, whether it was checked and shows the query's object."""
    verdicts: Array = np.vectorize(library.hz_is_verified, [bool])(results["similarity"], results["inliers"])
    return verdicts


@dataclass(frozen=True)
class Pair:
    similarity: float
    transform: Array | None
    """The homography from the query's pixels to the gallery image's."""
    points: Array
    """For each inlier: x and y in the query, then in the gallery image."""
    inliers: Array
    """For each inlier: the index of its feature in the query, then in the gallery image."""
    matches: Array
    """The same of each putative match."""
    refusal: str | None
    """Why the pair is not verified."""
    differences: Array
    """For each small square in which the aligned images differ: x and y in the query, then in the gallery image."""

    @property
    def verified(self) -> bool:
        return bool(library.hz_is_verified(self.similarity, len(self.inliers)))


class Handle(Owner):
    """Made from a configuration, as TOML or as keywords: Handle(threads=1, extract={"max_features": 2000}).

    Any number of threads may share it. `timeout` is in seconds, after which a call raises Interrupted.
    """

    _free = library.hz_destroy

    def __init__(self, toml: str = "", /, **keys: Any) -> None:
        toml = configuration(toml, keys)
        self._adopt(made(library.hz_create, text(toml)), (Handle, (toml,)), [])

    def _adopt(self, address: int, recipe: tuple[Any, ...], camera: list[Entry | None]) -> None:
        """The handles of one gallery share their camera, and so the list that remembers it."""
        self._address, self._recipe, self._camera = address, recipe, camera

    def __reduce__(self) -> tuple[Any, ...]:
        return *self._recipe, self._camera or None

    def __setstate__(self, camera: list[Entry | None]) -> None:
        self.set_camera(*camera)

    def _text(self, function: Any) -> str:
        return (c.cast(made(function, self._address), TEXT).value or b"").decode()

    @property
    def config(self) -> str:
        """Every key in effect, as TOML."""
        return self._text(library.hz_config_get)

    @property
    def simd(self) -> str:
        return self._text(library.hz_simd_get)

    @property
    def seconds(self) -> dict[str, float]:
        """Spent on shortlists, on verification and inside the network."""
        spent = {name: DOUBLE() for name in ("shortlist", "verification", "network")}
        library.hz_time_get(self._address, c.byref(spent["shortlist"]), c.byref(spent["verification"]))
        library.hz_network_time_get(self._address, c.byref(spent["network"]))
        return {name: value.value for name, value in spent.items()}

    def set_camera(self, background: Entry | None = None, mask: Entry | None = None) -> None:
        """Images of this shape then get no features where they show the background or the mask is black."""
        given = Entries([background, mask])
        library.hz_camera_set(self._address, *given.array)
        self._camera[:] = background, mask

    @property
    def vocabulary(self) -> Array:
        """A row for each word of the aggregation: its centre, then its IDF, or its variances and its weight."""
        return matrix(library.hz_vocabulary_get, self._address)

    def extract(self, entry: Entry, boxes: ArrayLike | None = None) -> Features:
        """A regional aggregation takes a detector's `boxes`, each x1, y1, x2, y2 in pixels."""
        given = Entries([entry])
        if boxes is not None:
            boxes = packed("boxes", boxes, "f4", None, 4)
            return Features(made(library.hz_regions_extract, self._address, given.array[0], address(boxes), len(boxes)))
        return Features(made(library.hz_extract, self._address, given.array[0]))

    def extract_all(self, entries: Iterable[Entry], *, timeout: float | None = None) -> list[Features]:
        given, features = Entries(entries), list[Features]()

        def call() -> None:
            out = (PTR * given.count)()
            library.hz_batch_extract(self._address, given.array, given.count, out)
            features.extend(map(Features, out))

        run(call, given.images, timeout)
        return features

    def extract_maps(self, levels: Sequence[Level], size: tuple[int, int]) -> Features:
        """Of an image of this width and height, from what your own network gave at each scale."""
        structs = (hz_level * len(levels))(*(level._struct() for level in levels))
        return Features(made(library.hz_maps_extract, self._address, structs, len(levels), *size))

    def attach(self, entry: Entry, network: Features | ArrayLike) -> Features:
        """An entry's built-in features with what your own network gave for its image.

        That is a global descriptor, or features from `extract_maps`, whose cells then become patch tokens.
        """
        if not isinstance(network, Features):
            network = Features.from_arrays(np.empty((0, 2)), np.empty((0, 1)), global_descriptor=network)
        given = Entries([entry])
        return Features(made(library.hz_features_attach, self._address, given.array[0], network._address))

    def rerank(
        self,
        queries: Iterable[Entry],
        gallery: Iterable[Entry],
        top_k: int | None = None,
        *,
        timeout: float | None = None,
    ) -> Array:
        """A row for each query, best first, with the fields index, similarity, score and inliers.

        Without `top_k` it is the whole ranking. Slots past the gallery's size have the index -1.
        """
        asked, among = Entries(queries), Entries(gallery)
        top_k = among.count if top_k is None else integer("top_k", top_k)
        results = np.empty((asked.count, max(top_k, 0)), RESULT)
        arguments = asked.array, asked.count, among.array, among.count, top_k, address(results)
        # Paths that were read before are in the handle's cache, so the same call will be about as quick again.
        repeated = among.paths and (self._address, asked.count, among.paths)
        run(lambda: library.hz_rerank(self._address, *arguments), asked.count + among.images, timeout, repeated)
        return results

    def rerank_shortlist(
        self,
        query: Entry,
        candidates: Iterable[Entry | None],
        scores: ArrayLike | None = None,
        junk: ArrayLike = (),
        top_k: int | None = None,
        *,
        timeout: float | None = None,
    ) -> Array:
        """One row as `rerank` gives it, for candidates of your own: best first, or with scores where higher is better.

        Only the best `shortlist` that are not among the indices in `junk` are read, so the others may be None.
        """
        asked, among, junk = Entries([query]), Entries(candidates), packed("junk", junk, "i4", None)
        scores = None if scores is None else packed("scores", scores, "f4", among.count)
        top_k = among.count if top_k is None else integer("top_k", top_k)
        results = np.empty(max(top_k, 0), RESULT)
        arguments = among.array, among.count, address(scores), address(junk), len(junk), top_k, address(results)
        run(lambda: library.hz_shortlist_rerank(self._address, asked.array[0], *arguments), among.images, timeout)
        return results

    def verify(self, query: Entry, gallery: Entry) -> Pair:
        given = Entries([query, gallery])
        found = hz_pair.from_address(start := made(library.hz_pair_verify, self._address, *given.array))
        try:
            transform = np.array(found.transform).reshape(3, 3) if any(found.transform) else None
            return Pair(
                found.similarity,
                transform,
                points=copied(found.points, "f4", found.inliers, 4),
                inliers=copied(found.indices, "i4", found.inliers, 2),
                matches=copied(found.matches, "i4", found.match_count, 2),
                refusal=found.refusal and found.refusal.decode(),
                differences=copied(found.differences, "f4", found.difference_count, 4),
            )
        finally:
            library.hz_pair_free(start)

    def draw(self, query: Entry, gallery: Entry) -> tuple[Array, bytes]:
        """Both images with their inliers and outlines: as an RGB array, and as a PNG file."""
        given = Entries([query, gallery])
        picture = hz_picture.from_address(start := made(library.hz_pair_draw, self._address, *given.array))
        try:
            return copied(picture.rgb, "u1", picture.height, picture.width, 3), c.string_at(
                picture.png, picture.png_size
            )
        finally:
            library.hz_picture_free(start)
