"""The C ABI through ctypes, as far as the benchmarks and the oracle tests need it."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
RELEASE = Path(__file__).resolve().parent.parent / "target" / "release"
LIBRARY = c.CDLL(os.environ.get("HZ_LIBRARY", str(RELEASE / "libhz_rerank.so")))
LIBRARY.hz_last_error.restype = c.c_char_p
RESULT = np.dtype([("index", "i4"), ("similarity", "f4"), ("score", "f4"), ("inliers", "i4")])
MODELS = {"homography": 0, "affine": 1, "similarity": 2}


def call(name: str, *arguments: object) -> None:
    if getattr(LIBRARY, name)(*arguments) != 0:
        raise RuntimeError(LIBRARY.hz_last_error().decode())


def struct(**fields: Any) -> Any:
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


INT, SIZE, ADDRESS, MATRIX = c.c_int, c.c_size_t, c.c_void_p, c.c_double * 9
# fmt: off
HzImage = struct(
    tag=c.c_char * 8, struct_size=c.c_uint32, format=INT, encoded=ADDRESS, encoded_size=SIZE, width=INT,
    height=INT, planes=ADDRESS * 3, strides=SIZE * 3, quarter_turns=INT, region=INT * 4)
HzArrays = struct(
    struct_size=c.c_uint32, count=INT, points=ADDRESS, descriptor_type=INT, descriptor_length=INT,
    descriptors=ADDRESS, scales=ADDRESS, angles=ADDRESS, strengths=ADDRESS, whole=ADDRESS, whole_length=INT,
    width=INT, height=INT)
HzInfo = struct(
    struct_size=c.c_uint32, count=INT, keypoints=ADDRESS, strengths=ADDRESS, descriptor_type=INT,
    descriptor_length=INT, descriptors=ADDRESS, whole=ADDRESS, whole_length=INT, extent=c.c_float * 4,
    codebook=c.c_uint64)
HzPair = struct(
    similarity=c.c_float, inliers=INT, transform=MATRIX, points=ADDRESS, indices=ADDRESS, match_count=INT,
    matches=ADDRESS)
HzFitOptions = struct(
    struct_size=c.c_uint32, model=INT, threshold_px=c.c_float, max_trials=INT, confidence=c.c_double,
    seed=c.c_uint64)
HzFit = struct(transform=MATRIX, inliers=INT, trials=INT)
# fmt: on


def copied(address: int, dtype: str, rows: int, columns: int) -> Array:
    size = np.dtype(dtype).itemsize * rows * columns
    return np.frombuffer(c.string_at(address, size), dtype).reshape(rows, columns)


class Entry:
    """A path, encoded bytes, or grey or BGR pixels, kept alive for as long as its address is used."""

    def __init__(self, source: Path | bytes | Array) -> None:
        self.source = source
        self.struct = HzImage(b"\xffHZIMAGE", c.sizeof(HzImage))
        if isinstance(source, Path):
            self.struct = c.create_string_buffer(os.fsencode(source))
        elif isinstance(source, bytes):
            self.struct.encoded, self.struct.encoded_size = c.cast(c.c_char_p(source), ADDRESS), len(source)
        else:
            self.struct.format = 1 if source.ndim == 2 else 2
            self.struct.height, self.struct.width = source.shape[:2]
            self.struct.planes[0], self.struct.strides[0] = source.ctypes.data, source.strides[0]
        self.address = ADDRESS(c.addressof(self.struct))


class Features:
    free: ClassVar = LIBRARY.hz_features_free

    def __init__(self, address: c.c_void_p) -> None:
        self.address = address

    def __del__(self) -> None:
        self.free(self.address)

    @classmethod
    def of(
        cls,
        points: Array,
        descriptors: Array,
        scales: Array | None = None,
        angles: Array | None = None,
        whole: Array | None = None,
    ) -> Features:
        """Descriptors of uint8 are binary; `whole` is the global descriptor."""
        binary = descriptors.dtype == np.uint8
        given = {"points": points, "scales": scales, "angles": angles, "whole": whole}
        kept = {name: np.ascontiguousarray(values, "f4") for name, values in given.items() if values is not None}
        kept["descriptors"] = np.ascontiguousarray(descriptors, "u1" if binary else "f4")
        arrays = HzArrays(c.sizeof(HzArrays), len(points), **{name: a.ctypes.data for name, a in kept.items()})
        arrays.descriptor_type, arrays.descriptor_length = int(binary), descriptors.shape[1]
        arrays.whole_length = 0 if whole is None else len(whole)
        address = ADDRESS()
        call("hz_features_create", c.byref(arrays), c.byref(address))
        return cls(address)

    def info(self) -> Any:
        info = HzInfo(c.sizeof(HzInfo))
        call("hz_features_inspect", self.address, c.byref(info))
        return info

    def strengths(self) -> Array:
        return copied(self.info().strengths, "f4", 1, self.info().count).ravel()

    def whole(self) -> Array:
        """The global descriptor."""
        return copied(self.info().whole, "f4", 1, self.info().whole_length).ravel()

    def save(self, path: Path) -> None:
        call("hz_features_save", self.address, os.fsencode(path))

    def arrays(self) -> tuple[Array, Array]:
        """The keypoints, as x, y, scale and angle, and the descriptors."""
        info = self.info()
        dtype = ("f4", "u1", "i1")[info.descriptor_type]
        descriptors = copied(info.descriptors, dtype, info.count, info.descriptor_length)
        return copied(info.keypoints, "f4", info.count, 4), descriptors


AnyEntry = Entry | Features


@dataclass
class Pair:
    similarity: float
    transform: Array
    indices: Array
    matches: Array


def addresses(entries: Sequence[AnyEntry]) -> c.Array[c.c_void_p]:
    return (ADDRESS * len(entries))(*(entry.address for entry in entries))


class Handle:
    destroy: ClassVar = LIBRARY.hz_destroy

    def __init__(self, config: str = "") -> None:
        self.address = ADDRESS()
        call("hz_create", config.encode(), c.byref(self.address))

    def __del__(self) -> None:
        self.destroy(self.address)

    def simd(self) -> str:
        name = c.c_char_p()
        call("hz_simd_get", self.address, c.byref(name))
        return (name.value or b"").decode()

    def network_seconds(self) -> float:
        seconds = c.c_double()
        call("hz_network_time_get", self.address, c.byref(seconds))
        return seconds.value

    def extract(self, entries: Sequence[AnyEntry]) -> list[Features]:
        out = (ADDRESS * len(entries))()
        call("hz_batch_extract", self.address, addresses(entries), len(entries), out)
        return [Features(ADDRESS(address)) for address in out]

    def prepared(self, queries: Sequence[AnyEntry], gallery: Sequence[AnyEntry]) -> Callable[[], Array]:
        """A call that ranks the whole gallery, with its arrays built beforehand so that it can be timed."""
        results = np.empty((len(queries), len(gallery)), RESULT)
        arguments = addresses(queries), len(queries), addresses(gallery), len(gallery), len(gallery)

        def rerank(_alive: object = (queries, gallery)) -> Array:
            call("hz_rerank", self.address, *arguments, ADDRESS(results.ctypes.data))
            return results

        return rerank

    def rerank(self, queries: Sequence[AnyEntry], gallery: Sequence[AnyEntry]) -> Array:
        return self.prepared(queries, gallery)()

    def pair(self, query: AnyEntry, gallery: AnyEntry) -> Pair:
        out = c.POINTER(HzPair)()
        call("hz_pair_verify", self.address, query.address, gallery.address, c.byref(out))
        found = out.contents
        indices, matches = (
            copied(found.indices, "i4", found.inliers, 2),
            copied(found.matches, "i4", found.match_count, 2),
        )
        pair = Pair(found.similarity, np.array(found.transform).reshape(3, 3), indices, matches)
        LIBRARY.hz_pair_free(out)
        return pair


def fit_points(source: Array, target: Array, model: str, threshold_px: float) -> tuple[Array, Array]:
    """The transform and the mask of its inliers."""
    source, target = np.ascontiguousarray(source, "f4"), np.ascontiguousarray(target, "f4")
    options, fit = HzFitOptions(c.sizeof(HzFitOptions), MODELS[model], threshold_px), HzFit()
    mask = np.zeros(len(source), bool)
    points = ADDRESS(source.ctypes.data), ADDRESS(target.ctypes.data)
    call("hz_points_fit", *points, len(source), c.byref(options), c.byref(fit), ADDRESS(mask.ctypes.data))
    return np.array(fit.transform).reshape(3, 3), mask
