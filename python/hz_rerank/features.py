"""One image's features."""

from __future__ import annotations

import ctypes as c
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._abi import DESCRIPTORS, hz_arrays, hz_features_info, library
from ._calls import Array, Owner, PathLike, address, copied, integer, made, packed, rebuilt, serialized, sized, text


class Features(Owner):
    """They never change, and work on any handle. Each array is a copy."""

    _free = library.hz_features_free

    def __init__(self, address: int) -> None:
        """Use `Handle.extract`, or one of the class methods."""
        self._address = address

    @classmethod
    def from_arrays(
        cls,
        points: ArrayLike,
        descriptors: ArrayLike,
        *,
        scales: ArrayLike | None = None,
        angles: ArrayLike | None = None,
        strengths: ArrayLike | None = None,
        global_descriptor: ArrayLike | None = None,
        size: tuple[int, int] = (0, 0),
    ) -> Features:
        """Points are x, y. Descriptors of uint8 are bits, as ORB's are. Angles are radians; `size` is width, height."""
        points, is_binary = packed("points", points, "f4", None, 2), np.asarray(descriptors).dtype == np.uint8
        rows = packed("descriptors", descriptors, "u1" if is_binary else "f4", len(points), None)
        given = {"scales": scales, "angles": angles, "strengths": strengths}
        kept = {name: packed(name, values, "f4", len(points)) for name, values in given.items() if values is not None}
        whole = packed("global_descriptor", [] if global_descriptor is None else global_descriptor, "f4", None)
        kept |= {"points": points, "descriptors": rows, "global_": whole}
        arrays = sized(hz_arrays, **{name: address(values) for name, values in kept.items()})
        arrays.count, arrays.descriptor_length, arrays.global_length = (
            integer("a length", n) for n in (*rows.shape, len(whole))
        )
        arrays.descriptor_type, (arrays.width, arrays.height) = int(is_binary), size
        return cls(made(library.hz_features_create, c.byref(arrays)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Features:
        return cls(made(library.hz_features_load, data, len(data)))

    @classmethod
    def from_delf(cls, local: bytes, global_: bytes = b"") -> Features:
        """From the bytes of a .delf or .delg_local file, and of a .delg_global one."""
        return cls(made(library.hz_delf_load, local, len(local), global_, len(global_)))

    def to_bytes(self) -> bytes:
        return serialized(library.hz_features_serialize, self._address)

    def save(self, path: PathLike) -> None:
        """In DELF's format if the path ends in .delf or .delg_local."""
        library.hz_features_save(self._address, text(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuilt, (Features, "from_bytes", self.to_bytes())

    def _info(self) -> Any:
        info = sized(hz_features_info)
        library.hz_features_inspect(self._address, c.byref(info))
        return info

    def __len__(self) -> int:
        return int(self._info().count)

    def __repr__(self) -> str:
        return f"<{len(self)} {DESCRIPTORS[self._info().descriptor_type]} features>"

    @property
    def keypoints(self) -> Array:
        """A row of x, y, scale and angle for each feature."""
        return copied(self._info().keypoints, "f4", len(self), 4)

    @property
    def descriptors(self) -> Array:
        """Rows of float32, of uint8 if they are bits, or of int8 if they are built-in."""
        info = self._info()
        return copied(info.descriptors, ("f4", "u1", "i1")[info.descriptor_type], info.count, info.descriptor_length)

    @property
    def strengths(self) -> Array:
        """Empty if there are none."""
        start = self._info().strengths
        return copied(start, "f4", len(self) if start else 0)

    @property
    def global_descriptor(self) -> Array:
        """Empty if there is none."""
        info = self._info()
        return copied(getattr(info, "global"), "f4", info.global_length)

    @property
    def extent(self) -> tuple[float, ...]:
        """x, y, width and height of the part of the upright image that they cover."""
        return tuple(self._info().extent)

    @property
    def codebook(self) -> int:
        """The hash of the codebook of built-in features; otherwise 0."""
        return int(self._info().codebook)

    @property
    def upright(self) -> bool:
        """Whether they are built-in and were extracted under `extract.upright`."""
        return bool(self._info().upright)

    @property
    def token_count(self) -> int:
        """How many of a network's patch tokens they carry."""
        return int(self._info().token_count)
