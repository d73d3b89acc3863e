"""What a query or gallery entry can be."""

from __future__ import annotations

import ctypes as c
import io
import os
from collections.abc import Iterable
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from ._abi import FORMATS, PTR, TEXT, ArgumentError, hz_image
from ._calls import Array, PathLike, choice, integer, sized, text
from .features import Features

if TYPE_CHECKING:
    import PIL.Image

CHANNELS = {"gray8": 1, "bgr": 3, "rgb": 3, "bgra": 4, "rgba": 4, "yuyv": 2}


class Image:
    """Encoded bytes, a PIL image, or pixels that are read in place, with a region and a rotation if need be.

    An array of colours needs its `format`: "bgr" as OpenCV has them, "rgb", "bgra", "rgba", or a YUV layout as
    OpenCV's cvtColor takes it: "nv12", "nv21", "i420", "yuyv". `region` is x, y, width and height in the image
    that `quarter_turns`, clockwise, make upright.
    """

    def __init__(
        self,
        source: bytes | Array | PIL.Image.Image,
        format: str | None = None,
        *,
        region: tuple[int, int, int, int] | None = None,
        quarter_turns: int = 0,
    ) -> None:
        if source is None:
            raise ArgumentError("the image is None; did cv2.imread fail?")
        if hasattr(source, "getbands"):
            source, format = _from_pil(source)
        x, y, width, height = (integer("region", side) for side in region or (0, 0, 0, 0))
        place = {"region_x": x, "region_y": y, "region_width": width, "region_height": height}
        self._struct = sized(
            hz_image, tag=b"\xffHZIMAGE", quarter_turns=integer("quarter_turns", quarter_turns), **place
        )
        self._address, self._options = c.addressof(self._struct), {"region": region, "quarter_turns": quarter_turns}
        if isinstance(source, bytes | bytearray | memoryview):
            self._data, self._format = np.frombuffer(source, np.uint8), "encoded"
        else:
            self._data = np.asarray(source)
            if format is None and self._data.ndim == 3 and self._data.shape[2] > 1:
                raise ArgumentError(
                    'say the order of the channels: Image(array, "bgr") for OpenCV\'s, or Image(array, "rgb")'
                )
            self._format = (format or "gray8").lower()
        self._struct.format = choice("format", self._format, FORMATS)
        if self._data.dtype != np.uint8:
            raise ArgumentError(f"the pixels are {self._data.dtype}; they must be uint8")
        if self._format == "encoded":
            self._data = np.ascontiguousarray(self._data)
            self._struct.encoded, self._struct.encoded_size = self._data.ctypes.data, self._data.size
        else:
            self._point_at_pixels()

    def _point_at_pixels(self) -> None:
        pixels, channels, planar = (
            np.atleast_3d(self._data),
            CHANNELS.get(self._format, 1),
            self._format not in CHANNELS,
        )
        if (
            self._data.ndim not in (2, 3)
            or pixels.shape[2] != channels
            or planar
            and (len(pixels) % 3 or pixels.shape[1] % 2)
        ):
            raise ArgumentError(f"an array of the shape {self._data.shape} is not {self._format}")
        rows, width, _ = pixels.shape
        has_packed_rows = pixels[:1].flags.c_contiguous and pixels.strides[0] >= width * channels
        self._data = pixels = pixels if has_packed_rows and not planar else np.ascontiguousarray(pixels)
        image, height = self._struct, rows * 2 // 3 if planar else rows
        image.width, image.height, image.strides[0] = (
            integer("width", width),
            integer("height", height),
            pixels.strides[0],
        )
        image.planes[:] = [pixels.ctypes.data + width * height * quarters // 4 for quarters in (0, 4, 5)]

    def __getstate__(self) -> tuple[Any, ...]:
        return self._data, self._format, self._options

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Image.__init__(self, *state[:2], **state[2])


def _from_pil(image: Any) -> tuple[bytes | Array, str | None]:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep samples to 8 bits, where the library scales them.
        image.save(file := io.BytesIO(), "PNG" if "transparency" in image.info else "TIFF", compression="raw")
        return file.getvalue(), None
    is_transparent = image.mode in ("LA", "La", "PA", "RGBA", "RGBa") or "transparency" in image.info
    is_transparent |= image.mode == "P" and image.palette.mode.endswith("A")
    mode = "RGBA" if is_transparent else "L" if len(image.getbands()) == 1 and image.mode != "P" else "RGB"
    return np.asarray(image.convert(mode)), "gray8" if mode == "L" else mode


Entry: TypeAlias = Union[PathLike, bytes, Array, Image, Features, "PIL.Image.Image"]
"""A path, the bytes of a file, a grey array, an Image, Features, or a PIL image."""


class Entries:
    """An array of pointers to entries, which it keeps alive. None is NULL."""

    paths: bytes | None = None
    """All of them, if they are all paths."""

    def __init__(self, entries: Iterable[Entry | None]) -> None:
        if isinstance(entries, str | bytes | os.PathLike | np.ndarray):
            raise TypeError("a list of entries is needed here; put a single one in a list")
        self.kept: list[Any] = list(entries)
        self.count, kinds = len(self.kept), set(map(type, self.kept))
        self.images, self.array = 0 if kinds == {Features} else self.count, (PTR * self.count)()
        # A gallery is passed with every query, so one of paths alone or of features alone makes no object for each.
        if kinds and all(issubclass(kind, str | PurePath) for kind in kinds):
            self.paths = os.fsencode("\0".join(map(str, self.kept)))
            self.kept = self.paths.split(b"\0")
            if len(self.kept) != self.count:
                raise ArgumentError("a path holds a NUL")
            texts: Any = (TEXT * self.count).from_buffer(self.array)
            texts[:] = self.kept
            return
        if self.images:
            self.kept = [_pointed(entry) for entry in self.kept]
        self.array[:] = [None if entry is None else entry._address for entry in self.kept]


class _Path:
    def __init__(self, path: PathLike) -> None:
        self._buffer = c.create_string_buffer(text(path))
        self._address = c.addressof(self._buffer)


def _pointed(entry: Any) -> Any:
    if entry is None or isinstance(entry, Features | Image):
        return entry
    return _Path(entry) if isinstance(entry, str | os.PathLike) else Image(entry)
