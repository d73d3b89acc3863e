"""An ONNX file is known by all of its weights, wherever they lie, and is run rightly or not at all."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from hz_rerank import Features, FormatError, Gallery, Handle, IncompatibleError


def write(path, seed=0, external=True, side=8, stride=8, **attributes):
    """One convolution."""
    kernel = np.random.default_rng(seed).normal(size=(16, 3, side, side)).astype("f4")
    window = {"kernel_shape": [side] * 2, "strides": [stride] * 2}
    node = helper.make_node("Conv", ["image", "kernel"], ["map"], **window, **attributes)
    image, cells = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, "h" + name, "w" + name])
        for name, channels in (("image", 3), ("map", 16))
    )
    graph = helper.make_graph([node], "one", [image], [cells], [numpy_helper.from_array(kernel, "kernel")])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph), path, save_as_external_data=external, location="model.data", size_threshold=0)
    return path


def keys(model):
    return {"profile": "hybrid", "network": {"model": model}}


@pytest.fixture
def picture(scenes):
    return scenes / "gallery/scene-00/picture.jpg"


def test_other_weights_beside_the_same_graph_are_another_network(picture, tmp_path):
    ours, theirs = write(tmp_path / "a/model.onnx"), write(tmp_path / "b/model.onnx", seed=1)
    assert ours.read_bytes() == theirs.read_bytes()
    Gallery.open(tmp_path / "g.hz", create=True, **keys(ours)).add("a", picture)
    with pytest.raises(IncompatibleError, match="different networks"):
        Gallery.open(tmp_path / "g.hz", **keys(theirs)).search([picture])
    shutil.copytree(ours.parent, tmp_path / "moved")
    assert Gallery.open(tmp_path / "g.hz", **keys(tmp_path / "moved")).search([picture])[0][0].verified


def test_features_that_name_a_network_by_its_graph_alone_still_compare(root, picture):
    fixtures = root / "tests/fixtures/external-weights"
    stored = Features.from_bytes((fixtures / "scene-0.v2.features").read_bytes())
    assert Handle(**keys(fixtures)).verify(picture, stored).verified


@pytest.mark.parametrize("external", [False, True])
def test_a_gallery_of_a_linked_model_reopens(picture, tmp_path, external):
    """The hub's cache has links to files that are named by their hashes."""
    model = write(tmp_path / "snapshot/model.onnx", external=external)
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(sorted(model.parent.iterdir())):
        file.symlink_to(file.rename(tmp_path / f"blobs/{number}"))
    Gallery.open(tmp_path / "g.hz", create=True, **keys(model)).add("a", picture)
    assert Gallery.open(tmp_path / "g.hz").search([picture])[0][0].verified
    assert external or Gallery.open(tmp_path / "g.hz", **keys(model.resolve())).search([picture])[0][0].verified


def test_same_lower_is_refused_unless_it_is_same_upper(tmp_path):
    Handle(**keys(write(tmp_path / "even.onnx", external=False, side=3, stride=1, auto_pad="SAME_LOWER")))
    for side, stride in ((2, 1), (3, 2)):
        with pytest.raises(FormatError, match="SAME_LOWER"):
            Handle(**keys(write(tmp_path / "a.onnx", external=False, side=side, stride=stride, auto_pad="SAME_LOWER")))
