"""Bad files are found first, all at once and quickly, and their names stay text."""

import json
import resource
import shutil
import struct

import numpy as np
import pytest
from safetensors.numpy import save_file

from hz_rerank import Error, Gallery, Handle, Pca
from support import random_resnet, run, saved


@pytest.fixture
def spoiled(scenes, tmp_path):
    """A gallery and queries, and the bad files among them."""
    for side in ("gallery", "query"):
        for name in ("scene-00", "scene-01", "scene-02"):
            shutil.copytree(scenes / side / name, tmp_path / side / name)
    whole = (scenes / "gallery/scene-03/picture.jpg").read_bytes()
    features = Handle().extract(whole).to_bytes()
    contents = {"cut.jpg": whole[: len(whole) // 2], "empty.png": b"", "text.jpg": b"<html>", "cut.f": features[:999]}
    bad = [tmp_path / side / "scene-01" / name for side in ("gallery", "query") for name in contents]
    for path in bad:
        path.write_bytes(contents[path.name])
    return tmp_path / "gallery", tmp_path / "query", bad


def test_a_call_names_every_bad_file_before_it_extracts_any(spoiled, tmp_path):
    gallery, queries, bad = spoiled
    gallery, queries = sorted(gallery.glob("*/*")) + [tmp_path / "gone.jpg"], sorted(queries.glob("*/*"))
    handle = Handle(profile="hybrid", network={"model": saved(tmp_path / "net", random_resnet())})
    with pytest.raises(Error, match="^9 entries cannot be read") as caught:
        handle.rerank(queries, gallery)
    assert all(f"({path}): " in str(caught.value) for path in [*bad, gallery[-1]])
    assert handle.seconds["network"] == 0
    for call in (
        lambda: handle.extract_all(gallery),
        lambda: handle.rerank_shortlist(queries[0], gallery),
        lambda: Gallery().add_all(list(map(str, gallery)), gallery),
        lambda: Gallery().search(gallery),
    ):
        with pytest.raises(Error, match="^5 entries cannot be read"):
            call()


def test_files_that_are_bad_only_past_their_headers_are_all_named_too(spoiled):
    cut = [path for path in spoiled[2] if path.name == "cut.jpg"]
    with pytest.raises(Error, match=r"(?s)^2 entries.*gallery\[0\].*truncated.*query\[0\].*truncated"):
        Handle().rerank(cut[1:], cut[:1])


@pytest.mark.parametrize("command", ["eval", "compare", "train", "codebook"])
def test_a_command_names_every_bad_file(hz, spoiled, tmp_path, command):
    gallery, queries, bad = spoiled
    network = f"--set=network.model={saved(tmp_path / 'net', random_resnet())}"
    rest = {"train": ["--out", tmp_path / "out", network], "codebook": ["--out", tmp_path / "out"]}
    said = run(hz, command, gallery, *rest.get(command, [queries]), status=1).stderr
    assert all(str(path) in said for path in (bad[:4] if command in rest else bad))


def test_info_describes_a_file_or_gives_the_real_cause(hz, root, scenes, tmp_path):
    whole = Handle().extract(scenes / "gallery/scene-01/picture.jpg").to_bytes()
    for content, cause in {
        whole[:999]: "features file is truncated",
        whole[:8] + struct.pack("<I", 99) + whole[12:]: "version 99, newer",
        b"\0\0\0\x18ftypheic\0\0\0\0mif1heic": "HEIC",
    }.items():
        (tmp_path / "file").write_bytes(content)
        assert cause in run(hz, "info", tmp_path / "file", status=1).stderr
    Pca.save_codebook(tmp_path / "pca", Pca(np.zeros(3), np.eye(2, 3)))
    for path, words in {
        tmp_path / "pca": "a local PCA from 3 to 2 dimensions",
        next(root.glob("src/**/builtin.codebook")): "visual words",
        root / "tests/fixtures/head.v1.safetensors": "a head of the kind",
        root / "tests/fixtures/summarised.v3.features": "30 float descriptors",
    }.items():
        assert words in run(hz, "info", path).stdout and json.loads(run(hz, "info", path, "--json").stdout)


def test_a_video_in_a_folder_is_refused_by_its_first_bytes(hz, scenes, tmp_path):
    shutil.copy(scenes / "gallery/scene-01/picture.jpg", tmp_path)
    with open(tmp_path / "clip.m4v", "wb") as file:
        file.write(b"\0\0\0\x18ftypisom")
        file.truncate(1 << 30)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)}
    done = run(hz, "enroll", tmp_path / "g.hz", tmp_path, "--set=threads=1", status=3, **limit)
    assert "MP4 or QuickTime is not supported" in done.stderr and done.stdout.startswith("1 added")


def test_nested_links_are_walked_once(hz, target, scenes, tmp_path):
    """There are 2³⁰ ways to the image. Both links of the first folder are followed, and each deeper folder once."""
    for depth in range(31):
        (tmp_path / f"{depth}").mkdir()
        for name in ("a", "b") * (depth < 30):
            (tmp_path / f"{depth}/{name}").symlink_to(f"../{depth + 1}")
    shutil.copy(scenes / "gallery/scene-01/picture.jpg", tmp_path / "30")
    assert run(hz, "enroll", tmp_path / "g.hz", tmp_path / "0", timeout=20).stdout.startswith("1 added")
    demo = run(target / "c/retrieval_demo", tmp_path / "0", tmp_path / "0", tmp_path / "out", timeout=20)
    assert "1 in the gallery" in demo.stdout


def test_no_name_reaches_the_terminal_as_a_command(hz, scenes, tmp_path):
    picture, name = scenes / "gallery/scene-01/picture.jpg", tmp_path / "\x1b]0;title\x07\x1b[2J\x9b\r"
    (tmp_path / "folder").mkdir()
    save_file({"\x1b[2J": np.zeros(1, "f4")}, tmp_path / "folder" / name.name)
    for arguments in (
        ("match", name, picture),
        ("info", name),
        ("search", name, picture),
        ("enroll", name / "g.hz", picture),
        ("eval", tmp_path / "folder", tmp_path / "folder"),
        ("match", picture, picture, "--config", name),
        ("match", picture, picture, "--set", f"{name.name}=1"),
        ("match", picture, picture, name),
    ):
        done = run(hz, *arguments, status=None)
        assert done.returncode and done.stderr.replace("\n", "").isprintable(), arguments
    with pytest.raises(Error, match=r"\\x1b\[2J") as caught:
        Handle().extract(tmp_path / "folder" / name.name)
    assert str(caught.value).isprintable()
