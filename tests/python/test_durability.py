"""A gallery beside other threads and processes, under kills, and on a full disk."""

import itertools
import os
import resource
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from hz_rerank import Gallery, Handle
from support import Child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
CONFIG = "profile = 'compact'\nthreads = 1"


@pytest.fixture(scope="module")
def features(scenes):
    return Handle(CONFIG).extract_all(sorted(scenes.glob("gallery/*/*.jpg"))[:8])


def enrol(gallery, features, say, prefix, batches=None):
    """Batches of one to three, whose ids end in the index of their features."""
    for batch in itertools.islice(itertools.count(), batches):
        chosen = [(batch + step) % len(features) for step in range(1 + batch % 3)]
        ids = [f"{prefix}/{batch}/{index}" for index in chosen]
        gallery.add_all(ids, [features[index] for index in chosen])
        say(ids)


def assert_whole(path, acknowledged, features):
    gallery = Gallery.open(path, "shortlist = 100000")
    ids = list(gallery.labels())
    assert set(acknowledged) <= set(ids)
    for batch, members in itertools.groupby(ids, lambda key: key.rsplit("/", 1)[0]):
        assert len(list(members)) == 1 + int(batch.split("/")[1]) % 3
    for index, row in enumerate(gallery.search(features, len(ids))):
        assert {hit.id for hit in row if hit.similarity > 0.6} == {key for key in ids if key.endswith(f"/{index}")}
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_200_kills_at_random_moments_lose_nothing_acknowledged(tmp_path, features):
    """Each tenth kill meets a file that is still being made."""
    rng, total = np.random.default_rng(0), 0
    for path in (tmp_path / f"{number}.hz" for number in range(20)):
        acknowledged = []
        for kill in range(10):
            child = Child(
                lambda say, p=path, k=kill: enrol(Gallery.open(p, CONFIG, create=True), features, say, str(k))
            )
            first = os.read(child.pipe, 4096).decode().split() if kill % 3 == 1 else []
            time.sleep(rng.uniform(0, 0.02))
            os.kill(child.pid, signal.SIGKILL)
            said, status = child.finish()
            acknowledged += first + said
            assert status == -signal.SIGKILL
        assert_whole(path, acknowledged, features)
        total += len(acknowledged)
    assert total >= 60


@pytest.mark.parametrize("room", [20_000, 100_000, 700_000, 1_000_000])
def test_a_full_disk_loses_nothing_acknowledged(tmp_path, features, room):
    """No file may grow past `room`."""
    path, acknowledged = tmp_path / "g.hz", []
    enrol(Gallery.open(path, CONFIG, create=True), features, acknowledged.extend, "before", 3)

    def fill(say):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        gallery = Gallery.open(path)
        with pytest.raises(RuntimeError, match="disk"):
            enrol(gallery, features, say, "filling")
        assert gallery.search(features[:1])[0][0].similarity > 0.6

    said, status = Child(fill).finish()
    assert status == 0 and (room < 700_000 or said)
    acknowledged += said
    enrol(Gallery.open(path), features, acknowledged.extend, "after", 3)
    assert_whole(path, acknowledged, features)
    assert len(Gallery.open(path)) == len(acknowledged)


def test_searches_go_on_while_other_processes_enrol(tmp_path, features):
    gallery = Gallery.open(tmp_path / "g.hz", CONFIG + "\nshortlist = 1000", create=True)
    gallery.add_all(["first/0/0"], features[:1])
    gallery.search(features[:1])
    # One child uses the gallery that it inherits, and the other opens its own.
    jobs = {"a": lambda: gallery, "b": lambda: Gallery.open(tmp_path / "g.hz")}
    children = [Child(lambda say, n=name, g=given: enrol(g(), features, say, n, 60)) for name, given in jobs.items()]
    sizes, deadline = [1], time.monotonic() + 120
    while sizes[-1] < 241 and time.monotonic() < deadline:
        row = gallery.search(features[:1], 1000)[0]
        assert all((hit.similarity > 0.6) == hit.id.endswith("/0") for hit in row)
        sizes.append(len(row))
    results = [child.finish() for child in children]
    assert [status for _, status in results] == [0, 0] and sizes == sorted(sizes) and len(set(sizes)) > 3
    assert_whole(tmp_path / "g.hz", results[0][0] + results[1][0], features)


def test_processes_that_make_one_file_at_once_share_it(tmp_path, features):
    for path in (tmp_path / f"{number}.hz" for number in range(10)):
        children = [
            Child(lambda say, p=path, n=name: enrol(Gallery.open(p, CONFIG, create=True), features, say, n, 2))
            for name in ("a", "b", "c")
        ]
        assert [child.finish()[1] for child in children] == [0] * 3 and len(Gallery.open(path)) == 9


@pytest.mark.parametrize("in_file", [False, True])
def test_searches_go_on_while_other_threads_replace_and_remove(tmp_path, features, in_file):
    gallery = Gallery.open(tmp_path / "g.hz", create=True, profile="compact") if in_file else Gallery(profile="compact")
    gallery.add_all(["stays"], features[:1])

    def churn(key):
        for step in range(60):
            gallery.add_all([key], [features[1 + step % 7]], [str(1 + step % 7)], replace=True)
            gallery.remove([key] * (step % 4 == 0))

    def search(index):
        for _ in range(100):
            first, second = gallery.search([features[0], features[index]])
            assert first[0].id == "stays"
            assert all((hit.similarity > 0.6) == (hit.label == str(index)) for hit in second)

    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(churn, key) for key in ("a", "b")] + [pool.submit(search, index) for index in (1, 2, 3)]
        assert [job.result() for job in jobs] == [None] * 5
    assert sorted(list(gallery.labels())) == ["a", "b", "stays"]
