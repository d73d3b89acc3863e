"""What is where: the objects in a photo, their tracks through a video, and the pairs within a gallery."""

from __future__ import annotations

import ctypes as c
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._abi import PAIR_KINDS, PTR, STATES, hz_links, hz_objects, library
from ._calls import Array, Owner, made, run
from .entries import Entries, Entry

if TYPE_CHECKING:
    from .gallery import Gallery


@dataclass(frozen=True, eq=False)
class Object:
    """One verified instance of a gallery's entry."""

    id: str
    label: str | None
    data: bytes
    similarity: float
    inliers: int
    transform: Array
    """3 × 3, from the query's pixels to the entry's."""
    outline: Array
    """4 × 2: the entry's corners in the query, clockwise from its top left."""


@dataclass(frozen=True, eq=False)
class Track(Object):
    """One appearance of an object. Its transform and outline are those of the frame."""

    number: int
    """It lasts while the object is in view."""
    state: str
    """One of appeared, visible, hidden and gone."""
    first_frame: int
    last_frame: int
    first_seconds: float
    last_seconds: float


class Objects(list[Object]):
    """The most similar first."""

    partial = False
    """Whether the time ran out before the whole photo had been looked at."""


class Link(NamedTuple):
    """Two entries that are verified. Of a crop, `a` is the whole."""

    a: str
    b: str
    similarity: float
    kind: str
    """One of identical, copy, crop and view."""
    mirrored: bool


class Pairing(NamedTuple):
    pairs: list[Link]
    groups: list[list[str]]
    """The ids of entries that show one thing."""


def label_of(label: bytes | None) -> str | None:
    return None if label is None else os.fsdecode(label)


def _fields(own: Any) -> tuple[str, str | None, bytes, float, int, Array, Array]:
    data = c.string_at(own.data.bytes, own.data.size)
    transform, outline = np.array(own.transform).reshape(3, 3), np.array(own.outline).reshape(4, 2)
    return os.fsdecode(own.id), label_of(own.label), data, own.similarity, own.inliers, transform, outline


def objects_at(start: int) -> Objects:
    found = hz_objects.from_address(start)
    try:
        objects = Objects(Object(*_fields(own)) for own in found.objects[: found.count])
        objects.partial = bool(found.partial)
        return objects
    finally:
        library.hz_objects_free(start)


def _tracks_at(start: int) -> list[Track]:
    found = hz_objects.from_address(start)
    try:
        return [
            Track(
                *_fields(own), t.number, STATES[t.state], t.first_frame, t.last_frame, t.first_seconds, t.last_seconds
            )
            for own, t in zip(found.objects[: found.count], found.tracks[: found.count], strict=True)
        ]
    finally:
        library.hz_objects_free(start)


def pairing_at(start: int) -> Pairing:
    found = hz_links.from_address(start)
    try:
        ids = [os.fsdecode(id) for id in found.ids[: found.entry_count]]
        groups: list[list[str]] = [[] for _ in range(found.group_count)]
        for id, group in zip(ids, found.groups[: found.entry_count], strict=True):
            if group >= 0:
                groups[group].append(id)
        links = found.links[: found.count]
        return Pairing(
            [Link(ids[k.a], ids[k.b], k.similarity, PAIR_KINDS[k.kind], bool(k.mirrored)) for k in links], groups
        )
    finally:
        library.hz_links_free(start)


class Tracker(Owner):
    """Follows a gallery's entries through the frames of one video."""

    _free = library.hz_tracker_free

    def __init__(self, gallery: Gallery) -> None:
        # The gallery may own the bytes of an export.
        self._gallery = gallery
        self._address = made(library.hz_tracker_create, gallery._address)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Tracker cannot be pickled or copied; make another of its gallery")

    def update(self, frame: Entry, seconds: float, *, timeout: float | None = None) -> list[Track]:
        """Takes in the next frame, and gives the objects that are in view, were a moment ago, or have now gone."""
        given, out = Entries([frame]), PTR()
        run(lambda: library.hz_tracker_update(self._address, given.array[0], seconds, c.byref(out)), 1, timeout)
        return _tracks_at(out.value or 0)

    def finish(self) -> list[Track]:
        """Ends the video, and gives the objects that were left, all gone."""
        return _tracks_at(made(library.hz_tracker_finish, self._address))
