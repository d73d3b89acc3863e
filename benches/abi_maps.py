"""The C ABI for feature maps, attention, boxes and PCA, through ctypes."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from abi import ADDRESS, INT, LIBRARY, SIZE, Array, Features, Handle, call, copied, struct

# fmt: off
HzMap = struct(
    struct_size=c.c_uint32, value_type=INT, layout=INT, channels=INT, height=INT, width=INT, data=ADDRESS,
    channel_stride=SIZE, row_stride=SIZE, column_stride=SIZE, scale=c.c_float, zero_point=INT)
MAP = c.POINTER(HzMap)
HzLevel = struct(
    struct_size=c.c_uint32, input_width=INT, input_height=INT, content=c.c_float * 4, local=MAP, attention=MAP,
    whole=MAP)
HzPcaInfo = struct(inputs=INT, outputs=INT, mean=ADDRESS, matrix=ADDRESS)
# fmt: on
TYPES = ["float32", "float16", "int8", "uint8"]


def address(values: Array) -> c.c_void_p:
    return ADDRESS(values.ctypes.data)


def as_map(cells: Array, scale: float = 0.0, zero_point: int = 0) -> Any:
    """An hz_map over an array of rows, columns and channels, wherever its values lie."""
    rows, columns, channels = cells.shape
    planar = channels > 1 and cells.strides[2] > cells.strides[1]
    down, across, deeper = (stride if side > 1 else 0 for stride, side in zip(cells.strides, cells.shape, strict=True))
    sizes = channels, rows, columns, address(cells), deeper, down, across
    made = HzMap(c.sizeof(HzMap), TYPES.index(cells.dtype.name), int(not planar), *sizes, scale, zero_point)
    made.alive = cells
    return made


def level(size: tuple[int, int], content: Sequence[float] = (), **maps: Any) -> Any:
    """`maps` are local, attention and whole, as arrays or as hz_map."""
    pointers = {name: c.pointer(as_map(m) if isinstance(m, np.ndarray) else m) for name, m in maps.items()}
    return HzLevel(c.sizeof(HzLevel), *size, tuple(content), **pointers)


def extract_maps(handle: Handle, levels: Sequence[Any], size: tuple[int, int]) -> Features:
    out = ADDRESS()
    call("hz_maps_extract", handle.address, (HzLevel * len(levels))(*levels), len(levels), *size, c.byref(out))
    return Features(out)


def gem(cells: Any, power: float = 3.0) -> Array:
    pooled = np.empty(cells.channels, "f4")
    call("hz_gem_pool", c.byref(cells), c.c_float(power), address(pooled))
    return pooled


def attend(head: Path | None, cells: Array) -> list[Array]:
    """The scores, the weights and the pooled feature."""
    attention = ADDRESS()
    if head:
        call("hz_attention_load", os.fsencode(head), c.byref(attention))
    outputs = [np.empty(shape, "f4") for shape in (cells.shape[:2], cells.shape[:2], cells.shape[2:])]
    try:
        call("hz_attention_apply", attention, c.byref(as_map(cells)), *map(address, outputs))
    finally:
        LIBRARY.hz_attention_free(attention)
    return outputs


def boxes(field: tuple[int, int, int], rows: int, columns: int) -> tuple[Array, Array]:
    corners, centres = np.empty((rows * columns, 4), "f4"), np.empty((rows * columns, 2), "f4")
    call("hz_boxes_compute", (INT * 4)(*field), rows, columns, address(corners), address(centres))
    return corners, centres


def choose(name: str, arrays: Sequence[Array], limit: float, max_count: int) -> list[int]:
    """hz_scores_select or hz_boxes_suppress."""
    packed = [np.ascontiguousarray(values, "f4") for values in arrays]
    indices, kept = (INT * max_count)(), INT()
    call(name, *map(address, packed), len(packed[0]), c.c_float(limit), max_count, indices, c.byref(kept))
    return list(indices)[: kept.value]


class Pca:
    free: ClassVar = LIBRARY.hz_pca_free

    def __init__(self) -> None:
        self.address = ADDRESS()

    def __del__(self) -> None:
        self.free(self.address)

    @classmethod
    def fit(cls, rows: Array, outputs: int, whitening: float = 0.0, shrinkage: float = 0.0) -> Pca:
        pca, rows = cls(), np.ascontiguousarray(rows, "f4")
        options = outputs, c.c_double(whitening), c.c_double(shrinkage)
        call("hz_pca_fit", address(rows), *rows.shape, *options, c.byref(pca.address))
        return pca

    @classmethod
    def from_delf(cls, mean: Path, projection: Path, variances: Path | None, outputs: int) -> Pca:
        pca, paths = cls(), [path and os.fsencode(path) for path in (mean, projection, variances)]
        call("hz_pca_import", *paths, outputs, c.byref(pca.address))
        return pca

    @classmethod
    def load(cls, path: Path) -> tuple[Pca, Pca]:
        local, whole = cls(), cls()
        call("hz_pca_load", os.fsencode(path), c.byref(local.address), c.byref(whole.address))
        return local, whole

    def save(self, path: Path, whole: Pca | None = None) -> None:
        call("hz_pca_save", self.address, whole and whole.address, os.fsencode(path))

    def arrays(self) -> tuple[Array, Array]:
        """The mean and the matrix."""
        info = HzPcaInfo()
        call("hz_pca_inspect", self.address, c.byref(info))
        return copied(info.mean, "f4", 1, info.inputs)[0], copied(info.matrix, "f4", info.outputs, info.inputs)

    def apply(self, rows: Array, normalize: bool) -> Array:
        rows = np.ascontiguousarray(rows, "f4")
        projected = np.empty((len(rows), len(self.arrays()[1])), "f4")
        call("hz_pca_apply", self.address, address(rows), len(rows), int(normalize), address(projected))
        return projected
