"""Objects through the frames of a video."""

import ctypes as c
from dataclasses import dataclass
from typing import Any

from ._abi import PTR, STATES, hz_objects, library
from ._calls import Owner, made, run
from .entries import Entries, Entry
from .gallery import Gallery
from .objects import Object, fields_of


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


def _tracks_at(start: int) -> list[Track]:
    found = hz_objects.from_address(start)
    try:
        return [
            Track(
                *fields_of(own), t.number, STATES[t.state], t.first_frame, t.last_frame, t.first_seconds, t.last_seconds
            )
            for own, t in zip(found.objects[: found.count], found.tracks[: found.count], strict=True)
        ]
    finally:
        library.hz_objects_free(start)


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
