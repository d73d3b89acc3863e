"""What every benchmark shares: the sets, fair timing, and the rows of the table."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hz_rerank import Entry, Handle
from hz_rerank._abi import library
from hz_rerank.entries import Entries
from hz_rerank.handle import RESULT
from sets import RetrievalSet

ROOT = Path(__file__).resolve().parents[1]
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


def prepared(handle: Handle, queries: Sequence[Entry], gallery: Sequence[Entry]) -> Job:
    """The C call that ranks the whole gallery, with its arrays built beforehand so that it alone is timed."""
    asked, among = Entries(queries), Entries(gallery)
    results = np.empty((asked.count, among.count), RESULT)
    return lambda: library.hz_rerank(
        handle._address, asked.array, asked.count, among.array, among.count, among.count, results.ctypes.data
    )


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


def slower(name: str, ours: float, theirs: float) -> Row:
    return *faster(name, ours, theirs)[:3], f"{ours / theirs:.2f} of the time"


def command(*arguments: object) -> Any:
    """What `hz` prints with --json."""
    line = [str(ROOT / "target/release/hz"), *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(line, stderr=subprocess.DEVNULL))
