"""A gallery file among several users, on read-only media, and put back from a backup."""

import json
import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hz_rerank import Error, Features, Gallery, Handle
from support import Child, run, tree

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
CONFIG = "profile = 'compact'\nthreads = 1"
IS_ROOT = os.geteuid() == 0
OWNER, OTHER, TEAM = 61001, 61002, 61000
needs_two_users = pytest.mark.skipif(not IS_ROOT, reason="only root can act as two users")


@pytest.fixture(scope="module")
def features(scenes):
    return Handle(CONFIG).extract_all(sorted(scenes.glob("gallery/*/*.jpg"))[:8])


@pytest.fixture
def path():
    """In a folder that anyone may write, and where nobody may remove another's files."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        yield Path(folder) / "g.hz"


def start(user, job):
    """Permissions mean nothing to root, so its children become ordinary users."""

    def as_user(say):
        if IS_ROOT:
            os.setgroups([TEAM])
            os.setgid(user)
            os.setuid(user)
        os.umask(0o022)
        say(job() or [])

    return Child(as_user)


def do(user, job):
    said, status = start(user, job).finish()
    assert status == 0, said
    return said


def add(path, features, *ids):
    return lambda: Gallery.open(path, CONFIG, create=True).add_all(ids, [features[int(id) % 8] for id in ids])


def find(path, features):
    return lambda: [row[0].id for row in Gallery.open(path, CONFIG).search(features[:2])]


def test_a_search_of_a_read_only_file_does_not_block_later_writes(path, features):
    do(OWNER, add(path, features, "0", "1"))
    path.chmod(0o444)
    assert do(OWNER, find(path, features)) == ["0", "1"] and os.listdir(path.parent) == ["g.hz"]
    said, status = start(OWNER, add(path, features, "2")).finish()
    assert status and "read-only" in " ".join(said)
    path.chmod(0o644)
    do(OWNER, add(path, features, "2"))


@needs_two_users
def test_a_search_by_another_user_does_not_block_later_writes(path, features):
    do(OWNER, add(path, features, "0", "1"))
    assert do(OTHER, find(path, features)) == ["0", "1"] and os.listdir(path.parent) == ["g.hz"]
    do(OWNER, add(path, features, "2"))


def test_side_files_that_another_reader_left_are_cleared(path, features):
    do(OWNER, add(path, features, "0"))
    path.chmod(0o444)
    do(OWNER, lambda: [str(sqlite3.connect(path).execute("SELECT tick FROM clock").fetchone())])
    assert len(os.listdir(path.parent)) == 3
    path.chmod(0o644)
    do(OWNER, add(path, features, "1"))
    assert os.listdir(path.parent) == ["g.hz"]


def enrol_many(path, features, first):
    def job():
        gallery = Gallery.open(path, CONFIG)
        for batch in range(first, first + 2400, 48):
            # Every few batches are large enough for SQLite to fold the log in while others read.
            ids = [str(id) for id in range(batch, batch + 48)] + [f"{batch}{id:06}" for id in range(batch % 5 * 24)]
            gallery.add_all(ids, [features[int(id) % 8] for id in ids])
            gallery.remove(ids[8:])

    return job


@needs_two_users
@pytest.mark.parametrize("folder_mode", [0o755, 0o1777])
def test_a_reader_who_cannot_write_gets_right_answers_during_an_enrolment(path, features, folder_mode):
    do(OWNER, add(path, features, "0", "1"))
    os.chown(path.parent, OWNER, OWNER)
    path.parent.chmod(folder_mode)

    def search():
        sizes, kept = set(), Gallery.open(path, CONFIG)
        while (size := len(kept)) < 402:
            sizes.add(size)
            for gallery in (kept, Gallery.open(path, CONFIG)):
                assert all(hit.verified == (int(hit.id) % 8 == 0) for hit in gallery.search(features[:1], 50)[0])
        return [str(len(sizes))]

    children = [start(OTHER, search), start(OWNER, enrol_many(path, features, 8))]
    (said, status), writer = (child.finish() for child in children)
    assert writer == ([], 0) and status == 0 and int(said[0]) > 3, said


@needs_two_users
def test_the_users_of_a_group_enrol_side_by_side(path, features):
    do(OWNER, add(path, features, "0"))
    path.parent.chmod(0o777)
    os.chown(path, OWNER, TEAM)
    path.chmod(0o664)
    children = [start(user, enrol_many(path, features, first)) for user, first in ((OWNER, 8), (OTHER, 8008))]
    assert [child.finish() for child in children] == [([], 0)] * 2 and len(Gallery.open(path)) == 801


def kill_after(path, job):
    """A connection that is still open keeps the log from being folded in."""

    def killed(say):
        open_one = Gallery.open(path)
        reader = Child(lambda say: (hold(path), say(["held"]), signal.pause()))
        os.read(reader.pipe, 99)
        job(open_one)
        os.kill(reader.pid, signal.SIGKILL)
        reader.finish()

    assert Child(killed).finish()[1] == 0 and Path(f"{path}-wal").stat().st_size > 0


def hold(path, kept=[]):  # noqa: B006
    kept.append(sqlite3.connect(path))
    kept[-1].execute("SELECT tick FROM clock").fetchall()


@pytest.mark.parametrize("between", [2, 300])
def test_a_backup_under_the_log_of_a_killed_writer_is_refused_untouched(tmp_path, features, between):
    path = tmp_path / "g.hz"
    add(path, features, "0", "1")()
    shutil.copy(path, tmp_path / "backup")
    add(path, features, *map(str, range(2, 2 + between)))()
    kill_after(path, lambda gallery: gallery.add("last", features[7]))
    shutil.copy(path, tmp_path / "own")
    shutil.copy(tmp_path / "backup", path)
    before = tree(tmp_path, "*[!m]")
    for create in (False, True):
        with pytest.raises(Error, match="does not belong.*delete that log"):
            Gallery.open(path, create=create)
    assert tree(tmp_path, "*[!m]") == before

    shutil.copy(tmp_path / "own", path)
    assert len(Gallery.open(path)) == 3 + between
    shutil.copy(tmp_path / "backup", path)
    assert list(Gallery.open(path).labels()) == ["0", "1"]


def test_a_gallery_made_anew_under_another_codebook_refuses_an_old_handle(hz, scenes, tmp_path, features):
    path, codebook = tmp_path / "g.hz", tmp_path / "codebook"
    run(hz, "codebook", *sorted((scenes / "gallery").iterdir())[:4], "--out", codebook)
    old = Gallery.open(path, CONFIG, create=True)
    path.unlink()
    new = Gallery.open(path, CONFIG, create=True, codebook=codebook)
    with pytest.raises(Error, match="another codebook"):
        old.add("a", features[0])
    assert len(new) == 0


def test_removed_entries_leave_no_trace_and_their_space_comes_back(hz, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "g.hz"
    gallery, entry = Gallery.open(path, CONFIG, create=True), Features.from_arrays(np.eye(9, 2), np.eye(9))
    ids = [f"{'secret' if rng.random() < 0.8 else 'public'}" for _ in range(3000)]
    ids = [f"{rng.integers(1 << 60):x}-{word}-{'x' * rng.integers(40)}" for word in ids]
    for batch in np.array_split(ids, 30):
        gallery.add_all(batch.tolist(), [entry] * len(batch), [id.upper() for id in batch])
    for batch in np.array_split([id for id in ids if "secret" in id], 7):
        gallery.remove(batch.tolist())
    assert b"secret" not in path.read_bytes().lower()
    sizes = json.loads(run(hz, "vacuum", path, "--json").stdout)
    assert sizes["bytes"] < sizes["bytes_before"] / 2
    assert list(gallery.labels()) == [id for id in ids if "public" in id] and gallery.search([entry], 1)[0]
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_export_during_an_enrolment_tells_its_true_count(hz, tmp_path, features):
    path = tmp_path / "g.hz"
    add(path, features, *map(str, range(400)))()

    def enrol(say):
        gallery = Gallery.open(path)
        for id in range(400, 100_000):
            gallery.add(str(id), features[0])

    child = Child(enrol)
    try:
        for _ in range(6):
            report = json.loads(run(hz, "export", path, tmp_path / "out", "--json").stdout)
            assert report["count"] == len(Gallery.open(tmp_path / "out"))
    finally:
        os.kill(child.pid, signal.SIGKILL)
        child.finish()
    assert report["count"] > 400
