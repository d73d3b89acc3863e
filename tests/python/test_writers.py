"""Whatever is written replaces only its own kind, and only once it is whole."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from hz_rerank import ArgumentError, Features, Gallery, Handle, Pca, learn_codebook
from support import run, tree

FLOATS = {"points": np.eye(3, 2), "descriptors": np.eye(3)}


@pytest.fixture(scope="module")
def writers(hz, scenes):
    """For each kind of file, a job that writes one to a path."""
    picture = scenes / "gallery/scene-01/picture.jpg"
    features = Handle().extract(picture)

    def command(*arguments):
        def write(path):
            if (done := run(hz, *arguments, path, status=None)).returncode:
                raise ArgumentError(done.stderr)

        return write

    return {
        "features": features.save,
        "export": Gallery(profile="compact").save,
        "codebook": lambda path: Pca(np.zeros(3), np.eye(3)).save_codebook(path, Pca(np.zeros(3), np.eye(3))),
        "picture": command("match", picture, picture, "--draw"),
        "extract": command("extract", picture, "--out"),
        "learned": lambda path: learn_codebook(path, [features], Handle(summary={"aggregation": "vlad", "words": 4})),
    }


def test_every_writer_replaces_its_own_kind_and_no_other(writers, scenes, tmp_path):
    same = {"extract": "features", "learned": "codebook"}
    others = {
        "photo": lambda path: Image.open(scenes / "gallery/scene-02/picture.jpg").save(path),
        "text": lambda path: path.write_text("notes"),
        "gallery": lambda path: Gallery.open(path, create=True),
    }
    for old, make in (writers | others).items():
        make(path := tmp_path / f"{old}.png")
        for new, write in writers.items():
            before = tree(tmp_path)
            if same.get(old, old) == same.get(new, new):
                write(path)
                continue
            with pytest.raises(ArgumentError, match="is not replaced"):
                write(path)
            assert tree(tmp_path) == before


def test_a_replaced_file_keeps_its_mode_and_its_links(writers, tmp_path):
    writers["features"](tmp_path / "real")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    writers["features"](tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o640


def test_delf_features_without_a_global_descriptor_remove_an_older_one(tmp_path):
    path, beside = tmp_path / "a.delg_local", tmp_path / "a.delg_global"
    Features.from_arrays(**FLOATS, global_descriptor=np.ones(4)).save(path)
    assert beside.exists()
    Features.from_arrays(**FLOATS).save(path)
    assert not beside.exists()
    for other in (beside, tmp_path / "b.delf"):
        other.write_text("notes")
        with pytest.raises(ArgumentError, match="is not replaced"):
            Features.from_arrays(**FLOATS).save(other.with_suffix(".delf"))
        assert other.read_text() == "notes"


@pytest.fixture
def sets(scenes, tmp_path):
    for side in ("gallery", "query"):
        for name in ("scene-00", "scene-01"):
            shutil.copytree(scenes / side / name, tmp_path / side / name)
    return tmp_path / "gallery", tmp_path / "query"


@pytest.mark.parametrize("option", ["--report", "--top-dir", "demo"])
def test_a_failed_evaluation_leaves_the_last_results(hz, target, sets, tmp_path, option):
    def evaluate(gallery, queries, status):
        arguments = (gallery, queries, tmp_path / "out")
        command = (hz, "eval", *arguments[:2], option, arguments[2])
        run(*((target / "c/retrieval_demo", *arguments) if option == "demo" else command), status=status)

    evaluate(*sets, 0)
    before = tree(tmp_path / "out")
    evaluate(tmp_path / "typo", sets[1], 1)
    whole = next(sets[1].glob("*/*.jpg")).read_bytes()
    (sets[1] / "scene-01/z.jpg").write_bytes(whole[: len(whole) // 2])
    evaluate(*sets, 1)
    assert tree(tmp_path / "out") == before and len(before) > 5


def test_an_evaluation_never_replaces_its_own_inputs(hz, sets, tmp_path):
    top = tmp_path / "top"
    run(hz, "eval", *sets, "--top-dir", top)
    before = tree(top)
    (tmp_path / "links/scene-00").mkdir(parents=True)
    (tmp_path / "links/scene-00/a.jpg").symlink_to(next(top.glob("scene-00/*/query.jpg")))
    run(hz, "enroll", tmp_path / "g.hz", top / "scene-00")
    for inputs in ((sets[0], top / "scene-00"), (sets[0], tmp_path / "links"), (tmp_path / "g.hz", sets[1])):
        assert "holds the input" in run(hz, "eval", *inputs, "--top-dir", top, status=1).stderr
    assert tree(top) == before


def test_a_name_of_255_bytes_does_not_stop_a_batch(hz, scenes, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a" * 251, "b" * 242, "c"):
        shutil.copy(scenes / "gallery/scene-01/picture.jpg", tmp_path / f"in/{name}.jpg")
    report = json.loads(run(hz, "extract", tmp_path / "in", "--out", tmp_path / "out", "--json", status=3).stdout)
    assert len(report["failed"]) == 1 and "too long" in report["failed"][0]["error"]
    assert sorted(map(len, os.listdir(tmp_path / "out"))) == [14, 255]
