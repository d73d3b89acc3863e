"""The C ABI for galleries, through ctypes."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from abi import ADDRESS, INT, LIBRARY, SIZE, AnyEntry, Array, Features, Handle, addresses, call, struct

HzHit = struct(id=c.c_char_p, label=c.c_char_p, similarity=c.c_float, score=c.c_float, inliers=INT)
HzHits = struct(rows=INT, count=INT, hits=c.POINTER(HzHit))


class Hit(NamedTuple):
    id: bytes
    label: bytes | None
    similarity: float
    score: float
    inliers: int


def texts(values: Sequence[bytes | None]) -> c.Array[c.c_char_p]:
    return (c.c_char_p * len(values))(*values)


class Gallery:
    close: ClassVar = LIBRARY.hz_gallery_close

    def __init__(self, source: Path | Array | None = None, config: str = "", create: bool = False) -> None:
        """Of a file, of the bytes of an export, or empty."""
        self.address, self.source = ADDRESS(), source
        if source is None:
            call("hz_gallery_create", config.encode(), c.byref(self.address))
        elif isinstance(source, Path):
            call("hz_gallery_open", os.fsencode(source), config.encode(), int(create), c.byref(self.address))
        else:
            call(
                "hz_gallery_load",
                ADDRESS(source.ctypes.data),
                SIZE(source.size),
                config.encode(),
                c.byref(self.address),
            )

    def __del__(self) -> None:
        self.close(self.address)

    def __len__(self) -> int:
        count = INT()
        call("hz_gallery_count", self.address, c.byref(count))
        return count.value

    def handle(self) -> Handle:
        handle = Handle.__new__(Handle)
        handle.address = ADDRESS()
        call("hz_gallery_handle", self.address, c.byref(handle.address))
        return handle

    def add(
        self,
        ids: Sequence[bytes],
        entries: Sequence[AnyEntry],
        labels: Sequence[bytes | None] = (),
        replace: bool = False,
    ) -> None:
        given = texts(ids), texts(labels) if labels else None, addresses(entries)
        call("hz_gallery_batch_add", self.address, *given, len(ids), int(replace))

    def remove(self, ids: Sequence[bytes]) -> int:
        removed = INT()
        call("hz_gallery_remove", self.address, texts(ids), len(ids), c.byref(removed))
        return removed.value

    def rows(self, name: str, *arguments: Any) -> list[list[Hit]]:
        out = c.POINTER(HzHits)()
        call(name, self.address, *arguments, c.byref(out))
        count, found = out.contents.count, out.contents.hits[: out.contents.rows * out.contents.count]
        hits = [Hit(*(getattr(hit, field) for field in Hit._fields)) for hit in found]
        rows = [hits[row * count : (row + 1) * count] for row in range(out.contents.rows)]
        LIBRARY.hz_hits_free(out)
        return rows

    def ids(self) -> list[bytes]:
        return [hit.id for hit in self.rows("hz_gallery_list")[0]]

    def search(self, queries: Sequence[AnyEntry], top_k: int = 10) -> list[list[Hit]]:
        return self.rows("hz_gallery_search", addresses(queries), len(queries), top_k)

    def features(self, key: bytes) -> Features:
        out = ADDRESS()
        call("hz_gallery_features", self.address, key, c.byref(out))
        return Features(out)

    def save(self, path: Path) -> None:
        call("hz_gallery_save", self.address, os.fsencode(path))

    def to_bytes(self) -> bytes:
        size = SIZE()
        call("hz_gallery_serialize", self.address, None, SIZE(0), c.byref(size))
        buffer = c.create_string_buffer(size.value)
        call("hz_gallery_serialize", self.address, buffer, size, c.byref(size))
        return buffer.raw
