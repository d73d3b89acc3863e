"""What is where: the objects in a photo, and the pairs within a gallery."""

import ctypes as c
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._abi import PAIR_KINDS, hz_links, hz_objects, library
from ._calls import Array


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


def fields_of(own: Any) -> tuple[str, str | None, bytes, float, int, Array, Array]:
    data = c.string_at(own.data.bytes, own.data.size)
    transform, outline = np.array(own.transform).reshape(3, 3), np.array(own.outline).reshape(4, 2)
    return os.fsdecode(own.id), label_of(own.label), data, own.similarity, own.inliers, transform, outline


def objects_at(start: int) -> Objects:
    found = hz_objects.from_address(start)
    try:
        objects = Objects(Object(*fields_of(own)) for own in found.objects[: found.count])
        objects.partial = bool(found.partial)
        return objects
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
