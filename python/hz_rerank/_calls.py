"""What the wrappers share: ownership, arrays, texts, configuration, and calls that can be interrupted."""

import ctypes as c
import json
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._abi import INT, PTR, SIZE, ArgumentError, hz_matrix, library

Array = NDArray[Any]
PathLike = str | os.PathLike[str]
MAX_INT = 2**31 - 1
# A call with more images than this to read, or queries to rank, lasts long enough for Ctrl-C to matter.
LONG = 4
# A call that takes less is not worth starting a thread for when it comes again.
QUICK_SECONDS = 0.1
_quick_calls: deque[object] = deque(maxlen=4)


class Owner:
    """Of an object of the library, which is freed with it."""

    _free: ClassVar[Any]
    _address: int | None = None

    def __del__(self) -> None:
        self._free(self._address)


def rebuilt(kind: type, method: str, *arguments: Any) -> Any:
    """For pickles: cloudpickle, which Ray uses, would copy a class method with all that it refers to."""
    return getattr(kind, method)(*arguments)


def made(function: Any, *arguments: Any) -> int:
    """The address that a call gives through its last argument."""
    out = PTR()
    function(*arguments, c.byref(out))
    return out.value or 0


def sized(kind: Any, **fields: Any) -> Any:
    return kind(struct_size=c.sizeof(kind), **{name.rstrip("_"): value for name, value in fields.items()})


def packed(name: str, values: ArrayLike, dtype: DTypeLike, *shape: int | None) -> Array:
    """C reads as many values as it is told to, so the shape is checked here; None is any length."""
    array = np.ascontiguousarray(values, dtype)
    if array.ndim != len(shape) or any(side not in (None, own) for side, own in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("any" if side is None else str(side) for side in shape)
        raise ArgumentError(f"{name} has the shape {array.shape}; it must be ({wanted})")
    return array


def address(array: Array | None) -> int | None:
    return None if array is None else array.ctypes.data


def copied(start: int | None, dtype: DTypeLike, *shape: int) -> Array:
    array = np.empty(shape, dtype)
    if start:
        c.memmove(array.ctypes.data, start, array.nbytes)
    return array


def matrix(function: Any, *arguments: Any) -> Array:
    """The hz_matrix that a call gives."""
    given = hz_matrix.from_address(start := made(function, *arguments))
    try:
        return copied(given.values, "f4", given.rows, given.columns)
    finally:
        library.hz_matrix_free(start)


def numbered(labels: Sequence[object], count: int) -> Array:
    """A number for each of so many labels, and -1 for None."""
    numbers: dict[object, int] = {None: -1}
    return packed("labels", [numbers.setdefault(label, len(numbers)) for label in labels], "i4", count)


def serialized(function: Any, start: int | None) -> bytes:
    size = SIZE()
    function(start, None, 0, c.byref(size))
    # Nobody else has seen these bytes, so they may be filled in place.
    buffer = bytes(size.value)
    function(start, buffer, size, c.byref(size))
    return buffer[: size.value]


def integer(name: str, value: int) -> int:
    """ctypes would wrap one that does not fit."""
    if abs(value) > MAX_INT:
        raise ArgumentError(f"{name} is {value}; it must fit in 32 bits")
    return int(value)


def choice(name: str, value: str, choices: Sequence[str]) -> int:
    if value.lower() not in choices:
        raise ArgumentError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return choices.index(value.lower())


def text(value: PathLike | bytes) -> bytes:
    """As the file system encodes it, so that any name comes back as it went in."""
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ArgumentError(f"{value!r} holds a NUL")
    return encoded


def configuration(toml: str, keys: Mapping[str, Any]) -> str:
    def written(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{written(key)} = {written(inner)}" for key, inner in value.items()) + "}"
        plain = os.fspath(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()
        return json.dumps(plain, ensure_ascii=False)

    return "".join(f"{key} = {written(value)}\n" for key, value in keys.items()) + toml


def run(call: Callable[[], object], work: int, timeout: float | None, key: object = None) -> None:
    """Python sees a signal only between its own steps, so long `work` goes to a thread that this one waits for.

    Calls with equal keys take about as long as each other.
    """
    cancel, is_quick = INT(), key in _quick_calls

    def guarded() -> None:
        library.hz_interrupt_set(0 if timeout is None else max(timeout, 1e-9), c.byref(cancel))
        try:
            start = time.perf_counter()
            call()
            if key and not is_quick and time.perf_counter() - start < QUICK_SECONDS:
                _quick_calls.append(key)
        finally:
            library.hz_interrupt_set(0, None)

    if work <= LONG or is_quick or threading.current_thread() is not threading.main_thread():
        guarded()
        return
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(guarded).result()
        finally:
            cancel.value = 1
