"""The inverted file that a gallery file gets from 1,024 entries on."""

import itertools
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from hz_rerank import FormatError, Gallery, Handle
from support import Child, assert_ranks_as_rerank, run, tree, unit

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
CONFIG = "threads = 1\nshortlist = 4\nextract = { max_features = 24, working_pixels = 4096 }\n"


@pytest.fixture(scope="module")
def crops(scenes):
    pictures = [cv2.imread(str(path), 0) for path in sorted(scenes.glob("gallery/*/*.jpg"))[:10]]
    corners = np.random.default_rng(0).integers(0, 350, (600, 2))
    return [picture[y : y + 96, x : x + 96].copy() for y, x in corners for picture in pictures]


@pytest.fixture(scope="module")
def features(crops):
    return Handle(CONFIG).extract_all(crops)


def add(gallery, features, numbers):
    added = {str(number): features[number % len(features)] for number in numbers}
    gallery.add_all(list(added), list(added.values()), replace=True)
    return added


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return [row[0] for row in database.execute(statement)]


def segments(path):
    return sql(path, "SELECT entries FROM segments ORDER BY last_key")


def test_a_search_is_the_rerank_call_through_merges_removals_and_a_vacuum(tmp_path, features):
    writer, reader = (Gallery.open(path := tmp_path / "g.hz", CONFIG, create=True) for _ in range(2))
    entries, shapes = {}, []
    steps = [
        (range(1100), []),
        (range(1100, 1200), [0, 5, 6, 1099, 1150]),
        (range(1200, 3500), range(10, 1000, 7)),
        (range(3500, 4600), [1, 3499, 3500]),
        (range(2000, 2050), range(3600, 4000)),
        ([], range(4000, 4600)),
    ]
    for added, removed in steps:
        entries = {key: own for key, own in entries.items() if int(key) not in added} | add(writer, features, added)
        assert writer.remove(list(map(str, removed))) == len([entries.pop(str(number)) for number in removed])
        shapes.append(segments(path))
        for gallery in (reader, Gallery.open(path, CONFIG)):
            assert_ranks_as_rerank(gallery, features[::900], entries, Handle(CONFIG))
    assert [len(shape) for shape in shapes] == [1, 1, 1, 2, 2, 2] and sql(path, "SELECT * FROM removals")
    assert_ranks_as_rerank(Gallery.load(reader.to_bytes(), CONFIG), features[::900], entries, Handle(CONFIG))
    writer.vacuum()
    assert not sql(path, "SELECT * FROM removals")
    assert_ranks_as_rerank(reader, features[::900], entries, Handle(CONFIG))
    writer.remove(list(entries))
    assert not sql(path, "SELECT key FROM postings") and reader.search(features[:1]) == [[]]
    assert_ranks_as_rerank(reader, features[:1], add(writer, features, range(1030)), Handle(CONFIG))


def test_long_lists_are_read_in_part_and_still_find_each_query(tmp_path, features):
    """Each of eight images is there 6,000 times, so that all its words have long lists."""
    gallery = Gallery.open(tmp_path / "g.hz", CONFIG, create=True)
    entries = add(gallery, features[:8], range(48_000))
    assert_ranks_as_rerank(gallery, features[:1], entries, Handle(CONFIG))
    assert [row[0].id for row in gallery.search(features[:8], 1)] == list("01234567")


def test_global_descriptors_labels_and_data_come_with_indexed_entries(tmp_path, features):
    handle, wholes = Handle(CONFIG), unit(np.random.default_rng(0).uniform(size=(1100, 8))).astype("f4")
    entries = {str(number): handle.attach(features[number], whole) for number, whole in enumerate(wholes)}
    gallery = Gallery.open(tmp_path / "g.hz", CONFIG, create=True)
    gallery.add_all(list(entries), list(entries.values()), list(entries), data=[key.encode() for key in entries])
    for gone in ("3", "8"):
        gallery.remove([gone]), entries.pop(gone)
        assert_ranks_as_rerank(gallery, [entries["7"], features[9]], entries, handle)
    assert all(hit.id == hit.label == hit.data.decode() for hit in gallery.search([entries["7"]])[0])
    assert np.array_equal(gallery.features("7").global_descriptor, wholes[7])


def test_an_open_gallery_follows_a_file_that_is_put_back_from_a_copy(tmp_path, features):
    gallery = Gallery.open(path := tmp_path / "g.hz", CONFIG, create=True)
    entries, states = {}, []
    for added, removed in [(range(500), []), (range(500, 1200), []), ([], ["7"]), (range(1200, 2400), ["8"])]:
        entries = {key: own for key, own in entries.items() if key not in removed} | add(gallery, features, added)
        gallery.remove(removed)
        states.append((path.read_bytes(), entries))
    for content, entries in itertools.chain.from_iterable(itertools.permutations(states, 2)):
        path.write_bytes(content)
        assert_ranks_as_rerank(gallery, features[7:9], entries, Handle(CONFIG))


def test_a_large_file_of_version_2_is_read_unchanged_and_indexed_by_the_next_writer(tmp_path, features):
    entries, (path, other) = {}, (tmp_path / "g.hz", tmp_path / "other.hz")
    for own, first in ((path, 0), (other, 1000)):
        entries |= add(Gallery.open(own, CONFIG, create=True), features, range(first, first + 1000))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("ATTACH ? AS other", [str(other)])
        for table in ("entries", "summaries", "features"):
            database.execute(f"INSERT INTO {table} SELECT * FROM other.{table}")
    gallery, before = Gallery.open(path, CONFIG), tree(tmp_path)
    assert_ranks_as_rerank(gallery, features[:2], entries, Handle(CONFIG))
    assert tree(tmp_path) == before and sql(path, "PRAGMA user_version") == [2]
    gallery.vacuum()
    assert segments(path) == [2000] and sql(path, "PRAGMA user_version") == [3]
    assert_ranks_as_rerank(gallery, features[:2], entries, Handle(CONFIG))


def test_an_indexed_gallery_moves_with_its_images(hz, tmp_path, crops):
    (old := tmp_path / "old").mkdir()
    for number in range(1030):
        cv2.imwrite(str(old / f"{number}.pgm"), crops[number])
    Gallery.open(old / "g.hz", CONFIG, create=True)
    run(hz, "enroll", old / "g.hz", old)
    new = shutil.move(old, tmp_path / "new")
    for _ in range(2):
        gallery, image = Gallery.open(new / "g.hz"), str(new / "5.pgm")
        assert gallery.search([gallery.features(image)])[0][0].id == image and len(gallery) == 1030
        run(hz, "enroll", new / "g.hz", new)
    assert segments(new / "g.hz")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE postings SET chunk = zeroblob(length(chunk))",
        "UPDATE postings SET key = -key",
        "DELETE FROM postings WHERE key % 2",
        "UPDATE layouts SET layout = substr(layout, 1, 999)",
        "DELETE FROM layouts",
        "DELETE FROM removals",
        "UPDATE segments SET entries = 5",
        "DELETE FROM segments",
    ],
)
def test_a_damaged_index_is_an_error_and_features_can_be_had_without_it(tmp_path, features, damage):
    add(gallery := Gallery.open(path := tmp_path / "g.hz", CONFIG, create=True), features, range(1100))
    gallery.remove(["0"])
    sql(path, damage)
    with pytest.raises(FormatError, match="corrupt|truncated"):
        Gallery.open(path).search(features[:20])
    assert np.array_equal(Gallery.open(path).features("5").descriptors, features[5].descriptors)


def test_kills_during_merges_lose_nothing_and_searches_go_on(tmp_path, features):
    gallery, rng, batch = Gallery.open(tmp_path / "g.hz", CONFIG, create=True), np.random.default_rng(0), 600

    def enrol(say):
        for first in itertools.count(len(gallery), batch):
            add(gallery, features, range(first, first + batch))
            say([str(first + batch)])

    for _ in range(25):
        child = Child(enrol)
        first = os.read(child.pipe, 4096).split()
        assert gallery.search(features[:1], 1)[0][0].id == "0" and len(gallery) % batch == 0
        time.sleep(rng.uniform(0, 0.03))
        os.kill(child.pid, signal.SIGKILL)
        said, status = child.finish()
        assert status == -signal.SIGKILL and len(gallery) % batch == 0 and len(gallery) >= max(map(int, first + said))
    entries = {str(number): features[number % len(features)] for number in range(len(gallery))}
    assert_ranks_as_rerank(gallery, features[:2], entries, Handle(CONFIG))
    assert sql(tmp_path / "g.hz", "PRAGMA integrity_check") == ["ok"]
