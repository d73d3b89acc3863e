"""What every benchmark shares: the sets, fair timing, and the rows of the table."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from abi import Entry
from sets import RetrievalSet

Row = tuple[str, str, str, str]
Job = Callable[[], object]
SETS = {
    "smvs": ("smvs/gallery", "smvs/query"),
    "catalogue": ("grocery/catalogue", "grocery/query"),
    "grocery": ("grocery/gallery", "grocery/query"),
}
ONE_THREAD = "threads = 1\n"


def load(data: Path, name: str) -> RetrievalSet:
    return RetrievalSet.under(*(data / folder for folder in SETS[name]))


def entries(paths: Sequence[Path]) -> list[Entry]:
    return [Entry(path) for path in paths]


def race(*sides: Sequence[Job], rounds: int = 5) -> list[float]:
    """Each side's seconds per job. Sides take turns, so that noise hits all; a job counts by its median."""
    seconds = np.zeros((len(sides), len(sides[0]), rounds))
    for turn, side, job in np.ndindex(rounds, len(sides), len(sides[0])):
        start = time.perf_counter()
        sides[side][job]()
        seconds[side, job, turn] = time.perf_counter() - start
    return list(np.median(seconds, axis=2).mean(1))


def milliseconds(seconds: float) -> str:
    return np.format_float_positional(seconds * 1e3, precision=3, fractional=False, trim="-")


def faster(name: str, ours: float, theirs: float) -> Row:
    return name, f"{milliseconds(ours)} ms", f"{milliseconds(theirs)} ms", f"{theirs / ours:.2f}×"
