"""Feature maps from your own network, and the steps from them to features."""

from __future__ import annotations

import ctypes as c
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._abi import INT, LAYOUTS, ArgumentError, hz_level, hz_map, hz_receptive_field, library
from ._calls import Array, Owner, PathLike, address, choice, integer, made, packed, sized, text

DTYPES = ["float32", "float16", "int8", "uint8"]
TYPES = {np.dtype(name): kind for kind, name in enumerate(DTYPES)}


class Map:
    """An array in the `layout` "chw" or "hwc", perhaps a batch of one. An integer q is scale · (q − zero_point)."""

    def __init__(self, values: ArrayLike, layout: str, scale: float = 0.0, zero_point: int = 0) -> None:
        values, order = np.asarray(values), choice("layout", layout, LAYOUTS)
        values = values[0] if values.ndim == 4 and len(values) == 1 else values
        if values.ndim != 3:
            raise ArgumentError(f"a map has the shape {values.shape}; it must have three axes")
        kind = TYPES.get(values.dtype)
        (outer, middle, inner), (first, second, third) = values.shape, values.strides
        if kind is None or not (first >= second * middle > 0 and second >= third * inner > 0):
            values = np.ascontiguousarray(values, values.dtype.name if values.dtype.name in DTYPES else "f4")
            kind, (first, second, third) = TYPES[values.dtype], values.strides
        integer("a side of the map", max(outer, middle, inner))
        first, second, third = first * (outer > 1), second * (middle > 1), third * (inner > 1)
        sides = (inner, outer, middle) if order else (outer, middle, inner)
        strides = (third, first, second) if order else (first, second, third)
        self._state = values, layout, scale, zero_point
        self._struct = hz_map(c.sizeof(hz_map), kind, order, *sides, address(values), *strides, scale, zero_point)

    def __reduce__(self) -> tuple[Any, ...]:
        return Map, self._state


@dataclass(frozen=True)
class Level:
    """What a network gave for an input of this width and height.

    In a letterbox, `content` is x, y, width and height of the image in the input. `global_` is pooled, or is one
    cell with the global descriptor; if no level has one, `local` is pooled.
    """

    input_size: tuple[int, int]
    local: Map | None = None
    attention: Map | None = None
    global_: Map | None = None
    content: tuple[float, float, float, float] = (0, 0, 0, 0)

    def _struct(self) -> Any:
        given = {"local": self.local, "attention": self.attention, "global_": self.global_}
        maps = {name: c.addressof(cells._struct) for name, cells in given.items() if cells}
        return sized(
            hz_level,
            input_width=self.input_size[0],
            input_height=self.input_size[1],
            content=tuple(self.content),
            **maps,
        )


class ReceptiveField(NamedTuple):
    """Cell j sees `size` pixels from stride · j − padding on."""

    size: int
    stride: int
    padding: int
    output_width: int = 0

    def boxes(self, height: int, width: int) -> tuple[Array, Array]:
        """Of each cell, by rows: its box x1, y1, x2, y2, and its centre."""
        boxes, centres = np.empty((height * width, 4), "f4"), np.empty((height * width, 2), "f4")
        library.hz_boxes_compute(c.byref(hz_receptive_field(*self)), height, width, address(boxes), address(centres))
        return boxes, centres


def receptive_field(layers: ArrayLike, input_width: int = 0) -> ReceptiveField:
    """`layers` has the kernel, stride and padding of each convolution or pooling, first to last."""
    layers, field = packed("layers", layers, "i4", None, 3), hz_receptive_field()
    library.hz_receptive_field_compute(
        address(layers), len(layers), integer("input_width", input_width), c.byref(field)
    )
    return ReceptiveField(field.size, field.stride, field.padding, field.output_width)


class Attention(Owner):
    """A head from a safetensors file. Without one, a cell's attention is its length."""

    _free = library.hz_attention_free

    def __init__(self, path: PathLike | None = None) -> None:
        self._address = None if path is None else made(library.hz_attention_load, text(path))
        self._file = None if path is None else Path(path).read_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Attention, (), self._file

    def __setstate__(self, file: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "head")).write_bytes(file)
            Attention.__init__(self, path)

    def __call__(self, cells: Map) -> tuple[Array, Array, Array]:
        """Each cell's score and weight, and the pooled feature."""
        given = cells._struct
        scores, weights = np.empty((2, given.height, given.width), "f4")
        pooled = np.empty(given.channels, "f4")
        library.hz_attention_apply(self._address, c.byref(given), address(scores), address(weights), address(pooled))
        return scores, weights, pooled


def gem(cells: Map, power: float = 3.0) -> Array:
    """The generalised mean of each channel."""
    pooled = np.empty(cells._struct.channels, "f4")
    library.hz_gem_pool(c.byref(cells._struct), power, address(pooled))
    return pooled


def _chosen(function: Any, arrays: list[Array], limit: float, max_count: int) -> Array:
    count, kept = len(arrays[0]), INT()
    indices = np.empty(count, "i4")
    function(*map(address, arrays), count, limit, min(max_count, count), address(indices), c.byref(kept))
    return indices[: kept.value]


def select(scores: ArrayLike, max_count: int, min_score: float = -np.inf) -> Array:
    """The indices of the highest scores, the highest first."""
    return _chosen(library.hz_scores_select, [packed("scores", scores, "f4", None)], min_score, max_count)


def suppress(boxes: ArrayLike, scores: ArrayLike, max_iou: float, max_count: int) -> Array:
    """The same, of the boxes that overlap no kept one of a higher score by more than `max_iou`."""
    boxes = packed("boxes", boxes, "f4", None, 4)
    return _chosen(library.hz_boxes_suppress, [boxes, packed("scores", scores, "f4", len(boxes))], max_iou, max_count)
