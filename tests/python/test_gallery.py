"""Galleries in memory, in a file and as exports, against the re-rank call."""

import mmap
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hz_rerank import Features, Gallery, Handle, Level, Map, Pca
from support import assert_ranks_as_rerank, random_dinov2, random_resnet, saved, unit


@pytest.fixture(scope="module")
def pictures(scenes):
    return sorted(scenes.glob("gallery/*/*.jpg"))[:14]


@pytest.fixture(scope="module")
def photos(scenes):
    return sorted(scenes.glob("query/*/photo-0.jpg"))[:4]


@pytest.fixture(params=["memory", "file"])
def new(request, tmp_path):
    return lambda config="": (
        Gallery.open(tmp_path / "g.hz", config, create=True) if request.param == "file" else Gallery(config)
    )


def names(count):
    return [str(index) for index in range(count)]


def exported(gallery, config=""):
    """At an odd address."""
    return Gallery.load(np.frombuffer(b"?" + gallery.to_bytes(), "u1")[1:], config)


@pytest.mark.parametrize("config", ["shortlist = 5", "shortlist = 0", "profile = 'compact'\nthreads = 1"])
def test_a_search_is_the_rerank_call_as_entries_come_and_go(new, pictures, photos, config):
    gallery, handle, entries, rng = new(config), Handle(config), {}, np.random.default_rng(0)
    for step in range(12):
        ids = [str(number) for number in rng.choice(12, rng.integers(1, 6), replace=False)]
        removed = [entries.pop(key) for key in ids if key in entries]
        if step % 3 == 2:
            assert gallery.remove(ids) == len(removed)
        else:
            entries |= {key: pictures[rng.integers(14)] for key in ids}
            gallery.add_all(ids, [entries[key] for key in ids], replace=True)
        if step % 4:
            assert_ranks_as_rerank(gallery, photos, entries, handle)
    # An export goes on from where its gallery was.
    loaded, gone = exported(gallery, config), next(iter(entries))
    assert_ranks_as_rerank(loaded, photos, entries, handle)
    loaded.remove([gone]), entries.pop(gone)
    loaded.add_all(["more"], pictures[:1])
    assert_ranks_as_rerank(exported(loaded, config), photos, entries | {"more": pictures[0]}, handle)


@pytest.mark.parametrize("kind", ["hybrid", "places", "delg", "floats", "bits"])
def test_other_kinds_of_features_rank_as_in_the_rerank_call(new, tmp_path, pictures, photos, kind):
    rng, config, entries, queries = np.random.default_rng(1), "shortlist = 3\n", pictures[:6], photos
    if kind in ("hybrid", "places", "delg"):
        model = saved(tmp_path, random_resnet() if kind == "delg" else random_dinov2())
        config += f"profile = '{kind}'\nnetwork = {{ model = '{model}', side = 140 }}"
        entries = [*entries, np.zeros((50, 50), "u1")]
    else:
        rows = rng.integers(0, 256, (6, 80, 32), "u1") if kind == "bits" else rng.normal(size=(6, 80, 32))
        entries = queries = [Features.from_arrays(rng.uniform(0, 500, (80, 2)), descriptors) for descriptors in rows]
    gallery, by_id = new(config), dict(zip(names(len(entries)), entries, strict=True))
    gallery.add_all(list(by_id), entries)
    for copy in (gallery, exported(gallery, "shortlist = 3")):
        assert_ranks_as_rerank(copy, queries, by_id, Handle(config))


def test_labels_and_features_come_back_as_they_went_in(new, pictures, photos):
    gallery, ids, labels = (
        new(),
        ["'); DROP TABLE entries; --", os.fsdecode(b"\xd5\xd5\n"), "x" * 4096],
        ["", None, "猫"],
    )
    gallery.add_all(ids, pictures[:3], labels)
    for copy in (gallery, exported(gallery)):
        assert list(copy.labels().items()) == list(zip(ids, labels, strict=True))
        assert [row[0][:2] for row in copy.search(photos[:3])] == list(zip(ids, labels, strict=True))
        assert np.array_equal(
            copy.handle().rerank(photos, [copy.features(key) for key in ids]), Handle().rerank(photos, pictures[:3])
        )


def test_a_batch_that_fails_adds_nothing(new, pictures, tmp_path):
    gallery, floats = new(), Features.from_arrays(np.zeros((1, 2)), np.ones((1, 4)))
    gallery.add_all(["old"], pictures[:1])
    cases = {
        '"old" is in the gallery already': ("old", pictures[2]),
        '"new" stands twice': ("new", pictures[2]),
        r"batch\[1\] \(.*missing.jpg": ("other", tmp_path / "missing.jpg"),
        "float descriptors of 4 dimensions cannot be compared with built-in": ("other", floats),
        "id is empty": ("", pictures[2]),
        "limit of 4096": ("x" * 4097, pictures[2]),
    }
    for message, (key, entry) in cases.items():
        with pytest.raises(RuntimeError, match=message):
            gallery.add_all(["new", key], [pictures[1], entry])
        assert list(gallery.labels()) == ["old"] and gallery.search(pictures[:1])[0][0].similarity > 0.6
    with pytest.raises(RuntimeError, match="against the gallery: float"):
        gallery.search([floats])
    gallery.remove(["old"])
    gallery.add_all(["floats"], [floats])
    assert gallery.search([floats])[0][0].id == "floats"


def test_a_file_carries_its_settings_and_codebook(tmp_path):
    cells = np.random.default_rng(0).normal(size=(8, 10, 32)).astype("f4")
    Pca.save_codebook(codebook := tmp_path / "pca", Pca.fit(unit(cells.reshape(-1, 32)), 16))
    config = (
        f"profile = 'delg'\ncodebook = '{codebook}'\ndense.receptive_field = [33, 16, 16]\nextract.max_features = 60\n"
    )

    def features(gallery):
        return gallery.handle().extract_maps([Level((160, 128), Map(cells, "hwc"))], (160, 128))

    first = Gallery.open(path := tmp_path / "g.hz", config, create=True)
    first.add_all(["map"], [features(first)])
    assert len(Gallery.open(path, config + "shortlist = 3")) == 1
    for key, message in {
        "profile = 'builtin'": 'profile = "delg", not "builtin"',
        "extract.max_features = 9": "extract.max_features = 60, not 9",
    }.items():
        with pytest.raises(RuntimeError, match=message):
            Gallery.open(path, key, create=True)
    Pca.save_codebook(codebook, Pca.fit(cells[0], 4))
    with pytest.raises(RuntimeError, match="carries another codebook"):
        Gallery.open(path, config)
    codebook.unlink()
    for again in (Gallery.open(path), exported(first)):
        assert features(again).descriptors.shape == (60, 16) and again.search([features(again)])[0][0].inliers == 60
    assert os.listdir(tmp_path) == ["g.hz"]


def test_an_open_gallery_follows_its_file(tmp_path, pictures, photos):
    path, entries = tmp_path / "g.hz", dict(zip(names(4), pictures, strict=False))
    writer, reader = Gallery.open(path, create=True), Gallery.open(path)
    writer.add_all(list(entries), list(entries.values()))
    assert_ranks_as_rerank(reader, photos, entries, Handle())
    shutil.copy(path, tmp_path / "backup")
    writer.remove(["0"])
    writer.add_all(["1"], [pictures[9]], replace=True)
    assert_ranks_as_rerank(reader, photos, {"2": pictures[2], "3": pictures[3], "1": pictures[9]}, Handle())
    shutil.copy(tmp_path / "backup", path)
    assert_ranks_as_rerank(reader, photos, entries, Handle())
    path.unlink()
    with pytest.raises(RuntimeError, match="g.hz"):
        writer.add_all(["lost"], pictures[:1])
    Gallery.open(path, "profile = 'compact'", create=True)
    with pytest.raises(RuntimeError, match="other settings"):
        reader.search(photos)


def change(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_only_the_shortlisted_features_are_read(tmp_path, pictures, photos):
    gallery = Gallery.open(tmp_path / "g.hz", "shortlist = 1", create=True)
    gallery.add_all(names(5), pictures[:5])
    change(
        tmp_path / "g.hz", "UPDATE features SET file = substr(file, 1, 99) WHERE key > (SELECT min(key) FROM features)"
    )
    assert [hit.similarity > 0.6 for hit in gallery.search(photos[:1])[0]] == [True] + [False] * 4
    for job in (lambda: gallery.search(photos[1:2]), lambda: gallery.save(tmp_path / "export")):
        with pytest.raises(RuntimeError, match='the id "1".*truncated'):
            job()
    assert not (tmp_path / "export").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: os.truncate(path, path.stat().st_size // 2), "corrupt or truncated"),
        (lambda path: path.write_bytes(b"\xff\xd8\xff" + bytes(5000)), "neither a gallery file nor an export"),
        (lambda path: path.write_bytes(b"x"), "gallery"),
        (lambda path: change(path, "PRAGMA application_id = 7"), "another program's database"),
        (lambda path: change(path, "PRAGMA user_version = 4"), "version 4, newer"),
        (
            lambda path: change(path, "UPDATE setup SET settings = replace(settings, 'version = 1', 'version = 2')"),
            "version 2, newer",
        ),
        (lambda path: change(path, "UPDATE setup SET settings = 'profile'"), "settings are corrupt"),
        (
            lambda path: change(path, "UPDATE setup SET codebook = substr(codebook, 1, 99)"),
            "codebook file is truncated",
        ),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"spoil me", b"spoilt!!")), "checksum is wrong"),
    ],
)
def test_a_bad_file_says_what_is_wrong_and_is_left_as_it_is(tmp_path, pictures, spoil, message):
    Gallery.open(path := tmp_path / "g.hz", create=True).add_all(["spoil me"], pictures[:1])
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(RuntimeError, match=message):
        Gallery.open(path, create=True).search(pictures[:1])
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["g.hz"]


def test_an_export_is_searched_in_a_read_only_mapping_and_checked_whole(tmp_path, pictures, photos):
    gallery, path = Gallery.open(tmp_path / "g.hz", "profile = 'compact'", create=True), tmp_path / "export"
    gallery.add_all(names(4), pictures[:4])
    gallery.save(path)
    with open(path, "rb") as file:
        image = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), "u1")
    assert Gallery.load(image).search(photos) == Gallery.open(path).search(photos) == gallery.search(photos)
    assert Gallery.load(image).to_bytes() == image.tobytes()
    with pytest.raises(RuntimeError, match="an export cannot be changed"):
        Gallery.open(path).remove(["0"])
    with pytest.raises(RuntimeError, match="must not replace"):
        gallery.save(tmp_path / "g.hz")
    places = [*range(60), *np.random.default_rng(0).integers(len(image) - 200_000, len(image), 300), len(image) - 1]
    for place in places:
        flipped = image.copy()
        flipped[place] ^= 4
        for bad, message in ((flipped, "gallery export"), (image[:place], "truncated")):
            with pytest.raises(RuntimeError, match=message):
                Gallery.load(bad)


@pytest.fixture
def folder():
    """One that another user can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory(" %?#") as name:
        yield Path(name)


def test_a_file_in_a_read_only_folder_is_searched(folder, pictures, photos):
    Gallery.open(folder / "g.hz", create=True).add_all(names(2), pictures[:2])
    query = Handle().extract_all(photos[:1])
    (folder / "g.hz").chmod(0o444), folder.chmod(0o555)
    if (child := os.fork()) == 0:
        status = 1
        try:
            os.setuid(os.getuid() or 65534)
            assert Gallery.open(folder / "g.hz").search(query)[0][0].id == "0"
            with pytest.raises(RuntimeError, match="read-only"):
                Gallery.open(folder / "g.hz").remove(["0"])
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
