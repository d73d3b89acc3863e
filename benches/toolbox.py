"""The toolbox's kernels beside faiss and numpy, on seeded vectors."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import hz_rerank as hz
from hz_rerank._calls import Array
from measure import SETS, Row, command, faster, race


def unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


def clustered(count: int, dimensions: int) -> Array:
    rng = np.random.default_rng(count)
    centres = np.random.default_rng(0).standard_normal((500, dimensions), "f4")
    return unit(centres[rng.integers(0, 500, count)] + rng.standard_normal((count, dimensions), "f4"))


def vectors(_: Path) -> Iterator[Row]:
    for threads in (1, 2):
        with threadpool_limits(threads):
            for name, *sides in searches(hz.Handle(threads=threads)):
                yield faster(f"{name}, {threads} threads, beside faiss", *race(*([side] for side in sides)))


def searches(handle: hz.Handle) -> Iterator[tuple[str, Callable[[], object], Callable[[], object]]]:
    for count, dimensions, k in (16_000, 32, 64), (50_000, 128, 256):
        points, theirs = clustered(count, dimensions), faiss.Kmeans(dimensions, k, niter=25)
        yield (
            f"k-means, {count} × {dimensions} into {k}",
            partial(hz.kmeans, points, k, handle),
            partial(theirs.train, points),
        )
    for count, dimensions, subspaces in (100_000, 128, 16), (20_000, 1024, 64):
        gallery, flat, coded = (
            clustered(count, dimensions),
            faiss.IndexFlatIP(dimensions),
            faiss.IndexPQ(dimensions, subspaces, 8),
        )
        ours = hz.Quantizer.fit(gallery[:10_000], subspaces, handle)
        centroids = ours.centroids.reshape(256, subspaces, -1).transpose(1, 0, 2).ravel()
        faiss.copy_array_to_vector(centroids, coded.pq.centroids)
        coded.is_trained, codes = True, ours.encode(gallery, handle)
        flat.add(gallery)
        coded.add(gallery)
        for queries in (clustered(asked, dimensions) for asked in (1, 256)):
            size = f"{len(queries)} in {count} × {dimensions}"
            yield (
                f"cosine search, {size}",
                partial(hz.search, queries, gallery, 10, handle),
                partial(flat.search, queries, 10),
            )
            yield (
                f"PQ search, {size} as {subspaces} bytes",
                partial(ours.search, queries, codes, 10, handle),
                partial(coded.search, queries, 10),
            )


def crow(x: Array) -> Array:
    firing = (x > 0).mean((0, 1), "f4")
    return np.asarray(np.einsum("yxc,yx->c", x, np.sqrt(x.sum(2))) * np.log(firing.sum() / firing))


def rmac(x: Array) -> Array:
    size = len(x)
    starts = {
        2 * size // (level + 1): np.linspace(0, size - 2 * size // (level + 1), level, dtype=int) for level in (1, 2, 3)
    }
    regions = [x[i : i + side, j : j + side] for side, at in starts.items() for i in at for j in at]
    return np.asarray(unit(np.array([region.max((0, 1)) for region in regions])).sum(0))


def sketcher(channels: int) -> Callable[[Array], Array]:
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    signs, bins = rng.choice(np.array([-1, 1], "f4"), (2, channels)), rng.integers(0, 4096, (2, channels))
    both = [csr_array((signs[which], (np.arange(channels), bins[which])), (channels, 4096)) for which in (0, 1)]

    def sketch(x: Array) -> Array:
        first, second = (np.fft.rfft(x.reshape(-1, channels) @ own) for own in both)
        summed = np.fft.irfft((first * second).sum(0))
        return np.asarray(np.sign(summed) * np.sqrt(abs(summed)))

    return sketch


def pooling(_: Path) -> Iterator[Row]:
    """A map of ResNet-50's third stage at 448 × 448. Our side includes wrapping the array."""
    cells = np.maximum(np.random.default_rng(0).standard_normal((28, 28, 1024), "f4"), 0)
    peers: dict[str, Callable[[Array], Array]] = {
        "spoc": lambda x: x.sum((0, 1)),
        "mac": lambda x: x.max((0, 1)),
        "gem": lambda x: np.cbrt(((floored := np.maximum(x, 1e-6)) * floored * floored).mean((0, 1))),
        "crow": crow,
        "rmac": rmac,
        "stripes": lambda x: np.hstack([part.mean((0, 1)) for part in np.array_split(x, 3)]),
        "bilinear": sketcher(1024),
    }

    def ours(values: Array, layout: str, handle: hz.Handle) -> Array:
        return hz.pool(hz.Map(values, layout), handle)

    def theirs(method: str, values: Array) -> Array:
        return unit(peers[method](values))

    for method in peers:
        handle, planes = hz.Handle(threads=1, pooling={"methods": [method]}), cells.transpose(2, 0, 1).copy()
        for layout, given, same in ("hwc", cells, cells), ("chw", planes, planes.transpose(1, 2, 0)):
            sides = [partial(ours, given, layout, handle)] * 5, [partial(theirs, method, same)] * 5
            yield faster(f"{method} of {layout}, beside numpy", *race(*sides, rounds=9))


def methods(data: Path) -> Iterator[Row]:
    """What `hz compare` tries by itself, without a network and with one."""
    network = ["profile=delg", "shortlist=0", "network.scales=[1]", "network.side=336"]
    for keys in [], network:
        reports = []
        for name in "smvs", "grocery":
            reports.append(command("compare", *(data / part for part in SETS[name]), *(f"--set={key}" for key in keys)))
        for both in zip(*(report["configurations"] for report in reports), strict=True):
            accuracy = [
                f"{100 * row['map_before_verification']:.1f}, {100 * row['map']:.1f}"
                + (f"; {100 * row['recognized']:.1f} right" if row["recognized"] else "")
                if "map" in row
                else ""
                for row in both
            ]
            row = both[1]
            cost = f"{1e3 * row['seconds_per_query']:.2g} ms, {row['shortlist_bytes_per_image']} bytes"
            yield row["name"], accuracy[0], accuracy[1], cost
