"""The built-in networks and ONNX files against onnxruntime."""

import json
import multiprocessing
import re

import cv2
import numpy as np
import pytest
from onnx import TensorProto
from safetensors.numpy import load_file

import networks
from hz_rerank import Handle, Image, Pca
from networks import Graph, feed, image_input, resnet_map, session
from support import random_dinov2, random_resnet, run, saved, unit


@pytest.fixture(scope="module")
def picture(scenes):
    return cv2.imread(str(scenes / "gallery/scene-00/picture.jpg"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("resnet"), random_resnet())


def raw(model, more="", precision="f32"):
    """A configuration under which the features are the network's whole map of the image as it is."""
    network = f"network = {{ model = '{model}', side = 0, scales = [1], skip_flat = false, precision = '{precision}' }}"
    return f"profile = 'delg'\nextract.max_features = 60000\ndense.dimensions = 0\n{network}\n{more}"


def features_of(config, image):
    return Handle(config).extract(Image(image, "bgr") if isinstance(image, np.ndarray) else image)


def map_of(features):
    """Rows, columns and channels again, and the keypoints in that order."""
    keypoints, descriptors = features.keypoints, features.descriptors
    order = np.lexsort(keypoints[:, :2].T)
    rows = len(set(keypoints[:, 1]))
    cells = (descriptors * features.strengths[:, None])[order]
    return cells.reshape(rows, -1, cells.shape[1]), keypoints[order, :2].reshape(rows, -1, 2)


def assert_close(found, expected):
    assert found.shape == expected.shape and np.abs(found - expected).max() < 1e-3


def assert_resnet_agrees(folder, weights, image):
    expected = session(networks.resnet(weights)).run(None, feed(image))[0][0].transpose(1, 2, 0)
    cells, points = map_of(features_of(raw(folder), image))
    assert_close(cells, expected)
    assert points[2, 3].tolist() == [48, 32]
    rounded = map_of(features_of(raw(folder, precision="int8"), image))[0]
    assert 0.99 < (unit(rounded) * unit(expected)).sum(2).mean() < 1 - 1e-6


def assert_dinov2_agrees(folder, weights, image):
    rows, columns = (side // 14 for side in image.shape[:2])
    expected = session(networks.dinov2(weights, *image.shape[:2])).run(None, feed(image))[0][0]
    features = features_of(raw(folder), image)
    cells, points = map_of(features)
    assert_close(cells, expected[1:].reshape(rows, columns, -1))
    assert_close(features.global_descriptor * np.linalg.norm(expected[0]), expected[0])
    assert points[2, 3].tolist() == [48.5, 34.5]
    assert features_of(raw(folder, precision="int8"), image).global_descriptor @ unit(expected[0]) > 0.9


@pytest.mark.parametrize(
    ("blocks", "bottleneck", "field"),
    [
        ((2, 2, 2, 2), False, [211, 16, 105]),
        ((3, 4, 6, 3), True, [267, 16, 133]),
        ((3, 4, 23, 3), True, [811, 16, 405]),
    ],
    ids=["18", "50", "101"],
)
def test_a_resnet_agrees_with_onnxruntime_and_knows_its_field(hz, tmp_path, picture, blocks, bottleneck, field):
    weights = random_resnet(blocks, bottleneck)
    assert_resnet_agrees(saved(tmp_path, weights), weights, picture[:171, :230])
    printed = run(hz, "receptive-field", "--json", "--set", "profile=delg", "--set", f"network.model={tmp_path}").stdout
    assert list(json.loads(printed).values())[:3] == field


def test_dinov2_agrees_with_onnxruntime(tmp_path, picture):
    assert_dinov2_agrees(saved(tmp_path, random_dinov2()), random_dinov2(), picture[: 5 * 14, : 12 * 14])


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"])
def test_hub_models_agree_with_onnxruntime(from_hub, picture, name):
    check = assert_dinov2_agrees if "dino" in name else assert_resnet_agrees
    check(from_hub(name), load_file(from_hub(name) / "model.safetensors"), picture[:168, :224])


@pytest.mark.parametrize(
    ("profile", "name"),
    [("delg", "timm/resnet50.a1_in1k"), ("hybrid", "facebook/dinov2-small"), ("places", "facebook/dinov2-small")],
)
def test_a_profile_finds_the_scenes_with_its_defaults(from_hub, target, scenes, profile, name):
    from_hub(name)
    handle = Handle(f"profile = '{profile}'\nnetwork.cache_dir = '{target}/models'")
    gallery = sorted(scenes.glob("gallery/*/*.jpg"))[:6]
    views = [cv2.resize(cv2.imread(str(entry))[40:, 30:-50], None, fx=0.8, fy=0.8) for entry in gallery]
    blanks = [np.full(shape, 90, "u1") for shape in ((300, 400), (1, 1), (8, 1024))]
    results = handle.rerank([Image(view, "bgr") for view in views] + blanks, gallery + blanks)
    assert results["index"][:6, 0].tolist() == list(range(6)) and (results["score"][:6, 0] > 0).all()
    assert (results["similarity"] > 0.6).sum(1).tolist() == [1] * 6 + [0] * 3
    assert handle.seconds["network"] > 0


@pytest.mark.parametrize("background", [0, 255])
def test_unrelated_product_shots_are_not_verified_by_their_background(from_hub, target, scenes, background):
    from_hub("timm/resnet50.a1_in1k")
    pictures = [cv2.resize(cv2.imread(str(path)), (400, 300)) for path in sorted(scenes.glob("gallery/*/*.jpg"))[:5]]
    framed = [np.pad(picture, [(170, 170), (120, 120), (0, 0)], constant_values=background) for picture in pictures]
    shots = [cv2.imencode(".jpg", shot)[1].tobytes() for shot in framed]
    handle = Handle(f"profile = 'delg'\nnetwork.cache_dir = '{target}/models'")
    assert (handle.rerank(shots, shots)["similarity"] > 0.6).sum() == len(shots)
    pair = handle.verify(Image(pictures[0], "bgr"), shots[0])
    assert pair.similarity > 0.6 and pair.transform @ [200, 150, 1] == pytest.approx([320, 320, 1], abs=2)


def test_a_small_image_is_enlarged_unless_that_is_turned_off(small, picture):
    def count(side, enlarge):
        network = {"model": small, "side": side, "scales": [1], "skip_flat": False, "enlarge": enlarge}
        handle = Handle(profile="delg", network=network, dense={"dimensions": 0})
        return len(handle.extract(Image(picture[:160, :160], "bgr")))

    assert [count(320, True), count(320, False), count(80, False)] == [20 * 20, 10 * 10, 5 * 5]


def test_keys_that_the_profile_would_ignore_are_an_error(small, scenes, hz, tmp_path):
    with pytest.raises(RuntimeError, match="runs no network"):
        Handle(f"network.model = '{small}'")
    run(hz, "codebook", scenes / "query/scene-00", scenes / "gallery/scene-01", "--out", tmp_path / "sift")
    with pytest.raises(RuntimeError, match="not a PCA codebook"):
        Handle(f"profile = 'delg'\ncodebook = '{tmp_path}/sift'")


def test_the_same_weights_under_other_names_and_types_give_the_same_features(tmp_path, picture):
    weights, renamed = {name: values.astype("f2") for name, values in random_resnet().items()}, {}
    parts = {
        "conv": "convolution",
        "bn": "normalization",
        "downsample.0": "convolution",
        "downsample.1": "normalization",
    }
    for name, values in weights.items():
        name = re.sub(r"^(conv|bn)1", lambda m: f"embedder.embedder.{parts[m[1]]}", name)
        name = re.sub(r"^layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", name)
        name = re.sub(r"(conv|bn)(\d)", lambda m: f"layer.{int(m[2]) - 1}.{parts[m[1]]}", name)
        renamed["resnet." + re.sub(r"downsample.\d", lambda m: f"shortcut.{parts[m[0]]}", name)] = values.astype("f4")
    kinds = weights, renamed, random_resnet(seed=1)
    first, second, other = (
        features_of(raw(saved(tmp_path / str(i), w)), picture[:200, :200]) for i, w in enumerate(kinds)
    )
    assert np.array_equal(first.descriptors, second.descriptors) and Handle().verify(first, second).similarity > 0.6
    with pytest.raises(RuntimeError, match="different networks"):
        Handle().verify(first, other)


def test_a_shifted_image_moves_its_keypoints_by_that_shift(small, picture):
    config = raw(small).replace("scales = [1]", "scales = [0.5, 1]")
    first, second = features_of(config, picture[:384, :512]), features_of(config, picture[32:416, 96:608])
    matches = Handle().verify(first, second).matches
    (points, rows), (moved, moved_rows) = (
        [part[i] for part in (f.keypoints, f.descriptors)] for f, i in zip((first, second), matches.T, strict=True)
    )
    same = np.abs(rows - moved_rows).max(1) < 1e-6
    assert (
        {*points[same, 2]} == {1, 2} and np.mean((points - moved)[same] == [96, 32, 0, 0]) > 0.99 and same.sum() > 300
    )


def test_a_region_and_a_turn_are_those_of_the_pixels(small, picture):
    entry = Image(np.rot90(picture), "bgr", quarter_turns=1, region=(31, 17, 160, 128))
    (cells, points), expected = (
        map_of(features_of(raw(small), entry)),
        map_of(features_of(raw(small), picture[17:145, 31:191])),
    )
    assert np.array_equal(cells, expected[0]) and np.array_equal(points, expected[1] + [31, 17])


@pytest.mark.parametrize("name", ["NV12", "NV21", "I420", "YUYV"])
def test_yuv_frames_have_opencvs_colours(tmp_path, name):
    """The network is the identity, so its map is the image."""
    op, rng, (width, height) = Graph(), np.random.default_rng(0), (24, 20)
    (tmp_path / "same.onnx").write_bytes(op.model(image_input(), [op("Relu", "image")]))
    config = raw(
        tmp_path / "same.onnx", "dense.receptive_field = [1, 1, 0]\nonnx = { mean = [-1, -1, -1], std = [1, 1, 1] }\n"
    )
    frame = rng.integers(0, 256, (height, width, 2) if name == "YUYV" else (height * 3 // 2, width), "u1")
    expected = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{name}"))
    entry, bare = Image(frame, name, region=(3, 1, 17, 18)), Image(frame, name)
    # A pointer to the pixels themselves, as a C caller passes one.
    bare._address = frame.ctypes.data
    frames = f"frames = {{ width = {width}, height = {height}, format = '{name}' }}"
    for found, part in (
        (features_of(config, entry), expected[1:19, 3:20]),
        (features_of(config + frames, bare), expected),
    ):
        assert np.abs((map_of(found)[0] - 1) * 255 - part).max() < 1.01
    # The cache must see a change of colour alone.
    handle = Handle(config + "shortlist = 0")
    query = handle.extract_all([entry])
    before = handle.rerank(query, [entry])["score"].copy()
    frame.reshape(-1)[(slice(1, None, 2) if name == "YUYV" else slice(width * height, None))] = 0
    assert handle.rerank(query, [entry])["score"] < before - 1e-4


def dense_export(path, inputs=None, nhwc=False):
    """A ResNet's map, a score for each cell, and the map's mean."""
    op = Graph()
    cells = resnet_map(op, random_resnet(), op("Transpose", "image", perm=[0, 3, 1, 2]) if nhwc else "image", stages=2)
    op("Transpose", cells, perm=[0, 2, 3, 1] if nhwc else [0, 1, 2, 3], out="cells")
    op("ReduceMax", cells, [1], out="score")
    op("ReduceMean", cells, [2, 3], keepdims=0, out="mean")
    path.write_bytes(op.model(inputs or image_input(), ["cells", "score", "mean"]))
    return path


FIELD = "dense.receptive_field = [35, 8, 17]\n"
DENSE = FIELD + "[onnx]\nlocal = 'cells'\nattention = 'score'\nglobal = 'mean'\n"


@pytest.mark.parametrize("nhwc", [False, True])
def test_a_dense_export_agrees_with_onnxruntime(tmp_path, picture, nhwc):
    image, inputs = picture[:90, :120], {"image": (TensorProto.FLOAT, [1, "h", "w", 3])} if nhwc else None
    model = dense_export(tmp_path / "dense.onnx", inputs, nhwc)
    more = "layout = 'nhwc'\nbgr = true\nmean = [0.5, 0.5, 0.5]\nstd = [0.25, 0.5, 1]" if nhwc else ""
    fed = {"image": ((image[None] / 255 - 0.5) / [0.25, 0.5, 1]).astype("f4")} if nhwc else feed(image)
    cells, score, mean = session(model).run(None, fed)
    features = features_of(raw(model, DENSE + more), image)
    assert_close(map_of(features)[0], unit(cells[0] if nhwc else cells[0].transpose(1, 2, 0)) * score[0, 0, ..., None])
    assert_close(features.global_descriptor, unit(mean[0]))


@pytest.mark.parametrize("letterbox", [False, True])
def test_an_input_of_a_fixed_size_is_filled_either_way(tmp_path, picture, letterbox):
    model = dense_export(tmp_path / "fixed.onnx", image_input(128, 128))
    config = raw(model, DENSE + f"letterbox = {str(letterbox).lower()}")
    points = map_of(features_of(config, picture[:256, :512]))[1]
    assert points.shape[:2] == (8 if letterbox else 16, 16) and points[1, 1].tolist() == [
        33.5,
        33.5 if letterbox else 16.5,
    ]
    if letterbox:
        fed = {"image": np.pad(feed(picture[:64, :128])["image"], [(0, 0), (0, 0), (32, 32), (0, 0)])}
        cells, score, _ = session(model).run(None, fed)
        expected = (unit(cells[0].transpose(1, 2, 0)) * score[0, 0, ..., None])[4:12]
        assert_close(map_of(features_of(config, picture[:64, :128]))[0], expected)


def test_a_transformers_export_gives_its_patches_and_its_class_token(tmp_path, picture):
    (tmp_path / "model.onnx").write_bytes(networks.dinov2(random_dinov2(), 70, 98))
    with pytest.raises(RuntimeError, match="cubic Resize"):
        Handle(raw(tmp_path))
    (tmp_path / "model.onnx").write_bytes(networks.dinov2(random_dinov2(), 98, 98))
    folders = (tmp_path, "dense.receptive_field = [14, 14, 0]"), (saved(tmp_path / "weights", random_dinov2()), "")
    exported, built = (features_of(raw(*where), picture[:98, :98]) for where in folders)
    assert_close(map_of(exported)[0], map_of(built)[0])
    assert_close(exported.global_descriptor, built.global_descriptor)


def test_a_ready_export_gives_its_boxes_descriptors_and_scores(tmp_path, picture):
    """As DELF exports: bytes without a batch, further inputs, and boxes that begin with y."""
    op, boxes = Graph(), np.array([[10, 20, 30, 60], [0, 0, 8, 8], [40, 100, 50, 120]], "f4")
    colour = op("ReduceMean", op("Cast", "pixels", to=TensorProto.FLOAT), [0, 1], keepdims=0)
    op("Mul", boxes, op("ReduceMax", "scales", keepdims=0), out="boxes")
    op("Add", colour, 200 * np.eye(3, dtype="f4"), out="features")
    op("Mul", np.array([[1], [3], [2]], "f4"), op("Cast", "count", to=TensorProto.FLOAT), out="scores")
    inputs = {
        "pixels": (TensorProto.UINT8, ["h", "w", 3]),
        "scales": (TensorProto.FLOAT, ["n"]),
        "count": (TensorProto.INT32, []),
    }
    (tmp_path / "ready.onnx").write_bytes(op.model(inputs, ["boxes", "features", "scores"]))
    config = f"profile = 'delg'\nnetwork = {{ model = '{tmp_path}/ready.onnx', side = 320 }}\n[onnx]\nlayout = 'nhwc'\n"
    config += "boxes = 'boxes'\ndescriptors = 'features'\nscores = 'scores'\n"
    with pytest.raises(RuntimeError, match=r'\[onnx.inputs\].*"scales".*"count"'):
        Handle(config)
    features = features_of(config + "inputs = { scales = [0.5, 2], count = 10 }", picture)
    assert features.keypoints[:, :2].tolist() == [[16.5, 16.5], [440.5, 180.5], [160.5, 80.5]]
    assert features.strengths.tolist() == [30, 20, 10] and len(features.global_descriptor) == 0
    assert features.descriptors == pytest.approx(
        unit(picture.mean((0, 1))[::-1] + 200 * np.eye(3))[[1, 2, 0]], abs=2e-3
    )


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", 'say what the outputs are by onnx.local.*"cells" .*"score" .*"mean"'),
        ("onnx.local = 'cell'", 'onnx.local names "cell".*"cells"'),
        ("onnx.global = 'mean'", "need local features"),
        ("onnx.boxes = 'cells'", "go together"),
        ("onnx = { local = 'cells', layout = 'nhwc' }", r'"image" \[1, 3, \?, \?\] lacks 3 channels'),
        ("onnx.local = 'cells'", "set dense.receptive_field"),
        (FIELD + "onnx.local = 'mean'", r"onnx.local names has the shape \[1, 64\]; it must be a feature map"),
        (FIELD + "onnx = { local = 'cells', attention = 'mean' }", r"onnx.attention names has the shape \[1, 64\]"),
        ("onnx = { boxes = 'mean', descriptors = 'cells', scores = 'score' }", "onnx.boxes.*must be boxes × 4"),
    ],
)
def test_a_wrong_output_name_or_shape_says_what_to_do(tmp_path, picture, more, message):
    with pytest.raises(RuntimeError, match=message):
        features_of(raw(dense_export(tmp_path / "dense.onnx"), more), picture[:90, :120])


def test_hybrid_is_builtin_with_the_cosine_in_its_score(tmp_path, scenes):
    entries = sorted(scenes.glob("query/*/*.jpg"))[:6]
    hybrid = Handle(f"profile = 'hybrid'\nglobal_weight = 0.5\nnetwork.model = '{saved(tmp_path, random_dinov2())}'")
    ours, plain = (np.sort(handle.rerank(entries, entries), order="index") for handle in (hybrid, Handle()))
    wholes = np.stack([features.global_descriptor for features in hybrid.extract_all(entries)])
    assert ours["score"] == pytest.approx(
        (plain["score"] ** 0.5 + 0.5 * np.maximum(wholes @ wholes.T, 0)) ** 2, rel=1e-4
    )
    verified = plain["similarity"] > 0.6
    assert verified.sum() == 12 and np.array_equal(ours["similarity"] > 0.6, verified)
    assert np.array_equal(ours["similarity"][verified], plain["similarity"][verified])


@pytest.mark.parametrize("images", [40, 520])
def test_a_learned_codebook_is_used_and_belongs_to_its_network(hz, scenes, small, tmp_path, picture, images):
    options = "--set", "profile=delg", "--set", f"network.model={small}", "--set", "dense.dimensions=32"
    assert (
        "needs 20"
        in run(hz, "codebook", scenes / "gallery/scene-00", "--out", tmp_path / "mine", *options, status=1).stderr
    )
    run(
        hz,
        "codebook",
        *[scenes / "gallery"] * (images // 40),
        "--out",
        tmp_path / "mine",
        *options,
        "--set",
        "network.side=128",
    )
    local, whole = Pca.load_codebook(tmp_path / "mine")
    plain, learned = (features_of(raw(small, more), picture[:200]) for more in ("", f"codebook = '{tmp_path}/mine'"))
    assert learned.descriptors.shape[1] == 32
    assert_close(learned.descriptors, local.apply(plain.descriptors, True))
    assert_close(
        learned.global_descriptor,
        whole.apply(plain.global_descriptor[None], True)[0] if images > 500 else plain.global_descriptor,
    )
    with pytest.raises(RuntimeError, match="learned from another network"):
        Handle(raw(saved(tmp_path, random_resnet(seed=1)), f"codebook = '{tmp_path}/mine'"))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_features_are_the_same_on_any_threads_in_a_batch_and_in_a_forked_child(small, picture, precision):
    config, entries = raw(small, precision=precision), [Image(picture[shift:], "bgr") for shift in range(20)]
    expected, handle = features_of("threads = 1\n" + config, picture).descriptors, Handle("threads = 4\n" + config)
    for batch in (entries[:1], entries[:3], entries):
        assert np.array_equal(handle.extract_all(batch)[0].descriptors, expected)

    def in_child():
        assert np.array_equal(handle.extract_all(entries[:1])[0].descriptors, expected)
        assert_close(map_of(features_of(config, picture))[0], map_of(handle.extract_all(entries[:1])[0])[0])

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
