"""One gallery over Ray actors, each with a gallery file of its own. It needs the extra: hz-rerank[ray]."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray

from ._abi import ArgumentError, Error
from ._calls import PathLike, configuration, text
from .entries import Entry
from .features import Features
from .gallery import Gallery, Hit

RETRIES = 3


class ShardError(Error):
    """A shard gave no answer, so the call has none."""


class _Shard:
    """It opens its file at the first call, and so again after a restart; only `create` ever makes one."""

    def __init__(self, path: Path, toml: str) -> None:
        self.path, self.toml = path, toml
        self.gallery: Gallery | None = None

    def create(self) -> None:
        others = {path.name.split("-of-")[1] for path in self.path.parent.glob("shard-*-of-*.hz")}
        if others - {self.path.name.split("-of-")[1]}:
            raise ArgumentError(f"{self.path.parent} holds a gallery of another number of shards")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        Gallery.open(self.path, self.toml, create=True)

    def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        if self.gallery is None:
            self.gallery = Gallery.open(self.path, self.toml)
        return job(self.gallery, *arguments)


def _add(gallery: Gallery, rows: list[tuple[str, Entry, str | None, bytes]]) -> None:
    ids, entries, labels, data = zip(*rows, strict=True)
    gallery.add_all(ids, entries, labels, data=data, replace=True)


def _extract(gallery: Gallery, entries: list[Entry]) -> list[Features]:
    return gallery.handle().extract_all(entries)


def _portable(entry: Entry) -> Entry:
    """A path means nothing on another machine, so its file goes along."""
    if not isinstance(entry, str | os.PathLike):
        return entry
    path = Path(entry)
    if path.suffix.lower() not in (".delf", ".delg_local"):
        return path.read_bytes()
    beside = path.with_suffix(".delg_global")
    return Features.from_delf(path.read_bytes(), beside.read_bytes() if beside.exists() else b"")


class ShardedGallery:
    """Entries are spread over the shards by their ids, and every search asks all shards.

    `folder` is a path on the actors' machines. `actor_options(shard)` gives Ray's options for each actor: on a
    cluster, use them to pin a shard to the machine whose disk holds it. An actor that dies is started again and its
    call repeated; if one has no answer within `timeout` seconds, the call raises ShardError.
    """

    def __init__(
        self,
        folder: PathLike,
        shards: int,
        toml: str = "",
        /,
        *,
        create: bool = False,
        actor_options: Callable[[int], Mapping[str, Any]] = lambda _: {},
        timeout: float = 600.0,
        **keys: Any,
    ) -> None:
        if shards < 1:
            raise ArgumentError(f"shards is {shards}; it must be 1 or more")
        kind: Any = ray.remote(_Shard)
        self._paths = [Path(folder).absolute() / f"shard-{shard}-of-{shards}.hz" for shard in range(shards)]
        options = [{"max_restarts": -1, "max_task_retries": RETRIES, **actor_options(shard)} for shard in range(shards)]
        self._actors = [
            kind.options(**own).remote(path, configuration(toml, keys))
            for path, own in zip(self._paths, options, strict=True)
        ]
        self._timeout, self._turn = timeout, 0
        # A lost shard must not come back empty, so files are made only while no shard holds an entry.
        if create and not any(self._gather(self._each(len), tolerate=True)):
            self._gather({shard: actor.create.remote() for shard, actor in enumerate(self._actors)})
        len(self)

    def _each(self, job: Callable[..., Any], *arguments: Any) -> dict[int, Any]:
        shared = [ray.put(argument) for argument in arguments]
        return {shard: actor.run.remote(job, *shared) for shard, actor in enumerate(self._actors)}

    def _spread(self, job: Callable[..., Any], parts: Mapping[int, Any]) -> list[Any]:
        return self._gather({shard: self._actors[shard].run.remote(job, part) for shard, part in parts.items()})

    def _gather(self, calls: Mapping[int, Any], tolerate: bool = False) -> list[Any]:
        """With `tolerate`, a shard whose file cannot be opened gives None."""
        ray.wait(list(calls.values()), num_returns=len(calls), timeout=self._timeout) if calls else None
        answers = []
        for shard, call in calls.items():
            try:
                answers.append(ray.get(call, timeout=1))
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                if not (tolerate and isinstance(cause, Error)):
                    raise ShardError(f"shard {shard} ({self._paths[shard]}): {cause}") from error
                answers.append(None)
        return answers

    def _by_shard(self, ids: Sequence[str], values: Iterable[Any]) -> dict[int, list[Any]]:
        parts: dict[int, list[Any]] = {}
        for id, value in zip(ids, values, strict=True):
            # Stored galleries depend on this hash.
            number = int.from_bytes(hashlib.blake2b(text(id), digest_size=8).digest(), "little")
            parts.setdefault(number % len(self._actors), []).append(value)
        return parts

    def __len__(self) -> int:
        return sum(self._gather(self._each(len)))

    def add_all(
        self,
        ids: Sequence[str],
        entries: Iterable[Entry],
        labels: Sequence[str | None] | None = None,
        *,
        data: Sequence[bytes] | None = None,
    ) -> None:
        """Adds or replaces. After an error some shards may have their part; calling again is safe."""
        labels, data = [None] * len(ids) if labels is None else labels, [b""] * len(ids) if data is None else data
        rows = zip(ids, map(_portable, entries), labels, data, strict=True)
        self._spread(_add, self._by_shard(ids, rows))

    def remove(self, ids: Sequence[str]) -> None:
        self._spread(Gallery.remove, self._by_shard(ids, ids))

    def labels(self) -> dict[str, str | None]:
        return {id: label for part in self._gather(self._each(Gallery.labels)) for id, label in part.items()}

    def search(self, queries: Iterable[Entry], top_k: int = 10) -> list[list[Hit]]:
        """Verified hits have the similarities that one gallery gives; the order below 0.6 is approximate."""
        entries, count = [_portable(query) for query in queries], len(self._actors)
        size = max(1, -(-len(entries) // count))
        self._turn += 1
        parts = {
            (self._turn + first // size) % count: entries[first : first + size]
            for first in range(0, len(entries), size)
        }
        features = list(itertools.chain.from_iterable(self._spread(_extract, parts)))
        rows = zip(*self._gather(self._each(Gallery.search, features, top_k)), strict=True)
        return [
            sorted(itertools.chain(*row), key=lambda hit: (-hit.similarity, -hit.score, hit.id))[:top_k] for row in rows
        ]
