"""Entries that are kept under your own ids."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ._abi import INT, PTR, TEXT, ArgumentError, hz_data, hz_hits, library
from ._calls import (
    MAX_INT,
    Array,
    Owner,
    PathLike,
    address,
    configuration,
    made,
    matrix,
    rebuilt,
    run,
    serialized,
    text,
)
from .entries import Entries, Entry
from .features import Features
from .handle import Handle
from .objects import Objects, Pairing, label_of, objects_at, pairing_at


class _HitFields(NamedTuple):
    id: str
    label: str | None
    similarity: float
    score: float
    inliers: int


class Hit(_HitFields):
    """A tuple of id, label, similarity, score and inliers, with more as attributes."""

    outline: Array | None = None
    """4 × 2: the entry's corners in the query, clockwise from its top left. None without inliers."""
    data: bytes = b""

    @property
    def verified(self) -> bool:
        return bool(library.hz_is_verified(self.similarity, self.inliers))


class Recognition(NamedTuple):
    label: str | None
    """None means unknown."""
    hit: Hit | None
    """The best verified entry with that label."""
    confidence: float
    credibility: float


class Assessment(NamedTuple):
    is_outlier: bool
    duplicate: str | None
    """The id of a copy under another label."""
    box: tuple[float, ...] | None
    """x1, y1, x2, y2 of the object."""


def _texts(values: Sequence[str | None]) -> Any:
    if isinstance(values, str):
        raise TypeError("a list is needed here; put a single id or label in a list")
    return (TEXT * len(values))(*(None if value is None else text(value) for value in values))


def _rows(start: int) -> list[list[Hit]]:
    found = hz_hits.from_address(start)

    def hit(at: int) -> Hit:
        own, data = found.hits[at], found.data[at]
        made = Hit(os.fsdecode(own.id), label_of(own.label), own.similarity, own.score, own.inliers)
        if own.inliers and not np.isnan(found.outlines[8 * at]):
            made.outline = np.array(found.outlines[8 * at : 8 * at + 8], "f4").reshape(4, 2)
        if data.size:
            made.data = c.string_at(data.bytes, data.size)
        return made

    try:
        rows = (range(row * found.count, (row + 1) * found.count) for row in range(found.rows))
        return [[hit(at) for at in row if found.hits[at].id] for row in rows]
    finally:
        library.hz_hits_free(start)


class Gallery(Owner):
    """An empty gallery in memory, configured as a Handle is; `open` and `load` give the other kinds.

    A gallery file pickles as its path, and one in memory with all of its entries.
    """

    _free = library.hz_gallery_close
    _path: str | None = None
    _export: Array | None = None

    def __init__(self, toml: str = "", /, **keys: Any) -> None:
        self._toml = configuration(toml, keys)
        self._address = made(library.hz_gallery_create, text(self._toml))

    @classmethod
    def open(cls, path: PathLike, toml: str = "", /, *, create: bool = False, **keys: Any) -> Self:
        """A gallery file or, for searches only, an export. It carries its settings of extraction."""
        self = cls.__new__(cls)
        self._path, self._toml = os.path.abspath(path), configuration(toml, keys)
        self._address = made(library.hz_gallery_open, text(path), text(self._toml), create)
        return self

    @classmethod
    def load(cls, export: Any, toml: str = "", /, **keys: Any) -> Self:
        """A gallery in memory that searches the bytes of an export, such as an mmap, in place; `open` takes a path."""
        self = cls.__new__(cls)
        self._export, self._toml = np.frombuffer(export, np.uint8), configuration(toml, keys)
        self._address = made(library.hz_gallery_load, address(self._export), self._export.size, text(self._toml))
        return self

    @cached_property
    def _camera(self) -> list[Entry | None]:
        return []

    def __reduce__(self) -> tuple[Any, ...]:
        source = ("open", self._path) if self._path else ("load", self.to_bytes())
        return rebuilt, (Gallery, *source, self._toml), self._camera or None

    def __setstate__(self, camera: list[Entry | None]) -> None:
        self.handle().set_camera(*camera)

    def __len__(self) -> int:
        count = INT()
        library.hz_gallery_count(self._address, c.byref(count))
        return count.value

    def handle(self) -> Handle:
        """One that extracts and verifies as the gallery does."""
        handle = Handle.__new__(Handle)
        handle._adopt(made(library.hz_gallery_handle, self._address), (Gallery.handle, (self,)), self._camera)
        return handle

    def add(self, id: str, entry: Entry, label: str | None = None, *, data: bytes = b"", replace: bool = False) -> None:
        """`data` comes back with the entry's hits. Without `replace`, an id that is there already is an error."""
        if data:
            return self.add_all([id], [entry], [label], data=[data], replace=replace)
        given, function = Entries([entry]), library.hz_gallery_replace if replace else library.hz_gallery_add
        function(self._address, *_texts([id, label]), given.array[0])

    def add_all(
        self,
        ids: Sequence[str],
        entries: Iterable[Entry],
        labels: Sequence[str | None] | None = None,
        *,
        data: Sequence[bytes] | None = None,
        replace: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Adds all or, after an error, none."""
        given, labels = Entries(entries), [None] * len(ids) if labels is None else labels
        if not len(ids) == given.count == len(labels):
            raise ArgumentError(f"{len(ids)} ids have {given.count} entries and {len(labels)} labels")
        arguments = self._address, _texts(ids), _texts(labels), given.array
        call = partial(library.hz_gallery_batch_add, *arguments)
        if data is not None:
            if len(data) != len(ids):
                raise ArgumentError(f"{len(ids)} ids have data for {len(data)}")
            buffers = [np.frombuffer(own, np.uint8) for own in data]
            spans = (hz_data * len(ids))(*((address(own), own.size) for own in buffers))
            call = partial(library.hz_gallery_put, *arguments, spans)
        run(lambda: call(given.count, replace), given.images, timeout)

    def remove(self, ids: Sequence[str]) -> int:
        """Gives how many of them were there."""
        removed = INT()
        library.hz_gallery_remove(self._address, _texts(ids), len(ids), c.byref(removed))
        return removed.value

    def vacuum(self) -> None:
        """Gives the space of removed entries back to the file system."""
        library.hz_gallery_vacuum(self._address)

    def labels(self) -> dict[str, str | None]:
        """Every id with its label, in the order of enrolment."""
        return {hit.id: hit.label for hit in _rows(made(library.hz_gallery_list, self._address))[0]}

    def search(self, queries: Iterable[Entry], top_k: int = 10, *, timeout: float | None = None) -> list[list[Hit]]:
        """For each query, the best entries."""
        given, out = Entries(queries), PTR()
        arguments = given.array, given.count, min(top_k, MAX_INT), c.byref(out)
        run(lambda: library.hz_gallery_search(self._address, *arguments), given.count, timeout)
        return _rows(out.value or 0)

    def locate(self, query: Entry, *, timeout: float | None = None, partial: bool = False) -> Objects:
        """Every instance of every entry in a photo. With `partial`, the timeout gives what was found so far."""
        given, out = Entries([query]), PTR()
        run(lambda: library.hz_gallery_locate(self._address, given.array[0], partial, c.byref(out)), 1, timeout)
        return objects_at(out.value or 0)

    def pairs(self, *, mirrored: bool = False, timeout: float | None = None) -> Pairing:
        """All verified pairs of entries, and their groups. It changes nothing."""
        out = PTR()
        run(lambda: library.hz_gallery_pairs(self._address, mirrored, c.byref(out)), MAX_INT, timeout)
        return pairing_at(out.value or 0)

    def recognize(self, queries: Iterable[Entry], *, timeout: float | None = None) -> list[Recognition]:
        """For each query, the label that its verified results vote for."""
        given, out = Entries(queries), PTR()
        figures = np.empty((2, given.count), "f4")
        arguments = given.array, given.count, address(figures[0]), address(figures[1]), c.byref(out)
        run(lambda: library.hz_gallery_recognize(self._address, *arguments), given.count, timeout)
        best = [row[0] if row else None for row in _rows(out.value or 0)]
        return [Recognition(hit and hit.label, hit, *own) for hit, own in zip(best, figures.T.tolist(), strict=True)]

    def assess(self, *, timeout: float | None = None) -> dict[str, Assessment]:
        """What geometry says of each entry's label, as `hz clean` does. It changes nothing."""
        listed, rows = PTR(), list[Any]()
        run(
            lambda: rows.extend(matrix(library.hz_gallery_assess, self._address, c.byref(listed)).tolist()),
            MAX_INT,
            timeout,
        )
        ids = [hit.id for hit in _rows(listed.value or 0)[0]]
        return {
            id: Assessment(bool(outlier), ids[int(copy)] if copy >= 0 else None, None if np.isnan(box[0]) else (*box,))
            for id, (outlier, copy, *box) in zip(ids, rows, strict=True)
        }

    def features(self, id: str) -> Features:
        return Features(made(library.hz_gallery_features, self._address, text(id)))

    def save(self, path: PathLike) -> None:
        """As an export."""
        library.hz_gallery_save(self._address, text(path))

    def to_bytes(self) -> bytes:
        """As an export."""
        return serialized(library.hz_gallery_serialize, self._address)
