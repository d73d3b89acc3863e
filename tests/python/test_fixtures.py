"""Files that an earlier build wrote give what they gave then."""

import shutil

import numpy as np
import pytest

import hz_rerank as hz


def test_a_summary_codebook_its_codes_and_features_of_version_3(root):
    gallery = hz.Gallery.open(root / "tests/fixtures/summarised.v1.bin")
    hits = gallery.search([root / "tests/fixtures/summarised.v3.features"])[0]
    assert [(hit.id, hit.inliers) for hit in hits] == [("b", 30), ("a", 0), ("c", 0)]
    assert [hit.score for hit in hits] == pytest.approx([1, -0.08322, -0.39506], abs=1e-4)


def test_a_head_of_version_1(root):
    """Under delg, the default network is not loaded for a caller's maps."""
    head, cells = root / "tests/fixtures/head.v1.safetensors", np.sin(np.arange(4096)).reshape(2, 2, 1024) ** 2
    handle = hz.Handle(head=head, profile="delg", network={"model": "timm/resnet50.a1_in1k"})
    found = handle.extract_maps([hz.Level((64, 64), global_=hz.Map(cells, "hwc"))], (64, 64))
    assert found.global_descriptor == pytest.approx([-0.97490, -0.16242, 0.11076, 0.10447], abs=1e-3)


@pytest.mark.parametrize("name", ["gallery.v2.hz", "export.v2.bin"])
def test_a_gallery_and_an_export_of_version_2(root, name, tmp_path):
    gallery = hz.Gallery.open(shutil.copy(root / "tests/fixtures" / name, tmp_path))
    assert gallery.labels() == {"one": None, "/photos/zero.jpg": "first"}
    hits = gallery.search(map(gallery.features, gallery.labels()), 1)
    assert [(hit.id, hit.verified, hit.data) for (hit,) in hits] == [
        ("one", True, b""),
        ("/photos/zero.jpg", True, b"\0data"),
    ]


def test_upright_features_with_tokens_of_version_5(root, scenes):
    stored = (root / "tests/fixtures/scene-1.v5.features").read_bytes()
    features, handle = hz.Features.from_bytes(stored), hz.Handle("extract.upright = true")
    assert features.upright and features.token_count == 48 and features.to_bytes() == stored
    verdicts = [handle.verify(scenes / f"gallery/scene-0{index}/picture.jpg", features).verified for index in (1, 2)]
    assert verdicts == [True, False]


def test_a_gallery_of_version_3_with_an_indexed_a_removed_and_a_waiting_entry(root, tmp_path):
    gallery = hz.Gallery.open(shutil.copy(root / "tests/fixtures/gallery.v3.hz", tmp_path))
    assert list(gallery.labels()) == ["0", "2", "3", "4", "5", "waiting"]
    for _ in range(2):
        hits = gallery.search(map(gallery.features, gallery.labels()), 1)
        assert [hit.id for (hit,) in hits if hit.verified and hit.score > 0.3] == list(gallery.labels())
        gallery.vacuum()
