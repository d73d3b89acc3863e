"""From feature maps to features: each step and the whole, against numpy and scipy."""

import ctypes as c

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.signal import correlate
from scipy.special import softplus

import hz_rerank as hz
from hz_rerank import Handle, Map, Pca
from hz_rerank._abi import library
from support import batch_norm, run, unit

WHOLE = "dense.dimensions = 0\n"


def level(size, content=(0, 0, 0, 0), **maps):
    return hz.Level(
        size, content=content, **{name: m if isinstance(m, Map) else Map(m, "hwc") for name, m in maps.items()}
    )


def random_map(rows=11, columns=15, channels=24, seed=0):
    return np.random.default_rng(seed).gamma(0.7, 1, (rows, columns, channels)).astype("f4")


def gem(cells, power=3):
    return (np.maximum(cells.astype(float), 1e-6) ** power).mean((0, 1)) ** (1 / power)


def padded(cells, planar, *quantisation):
    """The same values, amid others."""
    order = (2, 0, 1) if planar else (0, 1, 2)
    memory = np.full(np.add(cells.transpose(order).shape, (1, 2, 5)), 99, cells.dtype)
    view = memory.transpose(np.argsort(order))[: cells.shape[0], : cells.shape[1], : cells.shape[2]]
    view[:] = cells
    return Map(view.transpose(order), "chw" if planar else "hwc", *quantisation)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("kind", ["float32", "float16", "int8", "uint8"])
def test_every_type_and_layout_gives_the_features_of_its_real_values(kind, planar):
    stored, (scale, zero) = random_map().astype(kind), (0.0, 0)
    if "int" in kind:
        stored, (scale, zero) = (
            np.clip(random_map() * 20 + 7, 0, 120).astype(kind) + (100 if kind == "uint8" else -100),
            (0.05, 3),
        )
    real = (stored.astype("f4") - zero) * np.float32(scale or 1)
    handle, given = Handle(WHOLE), padded(stored, planar, scale, zero)
    found, expected = (handle.extract_maps([level((480, 352), local=cells)], (480, 352)) for cells in (given, real))
    assert all(
        np.array_equal(a, b)
        for a, b in [(found.keypoints, expected.keypoints), (found.descriptors, expected.descriptors)]
    )
    assert hz.gem(given) == pytest.approx(gem(real), rel=1e-4)


@pytest.mark.parametrize("power", [1, 2.5, 3, 60])
def test_gem_is_numpys(power):
    cells = random_map() * 40 - 5
    assert hz.gem(Map(cells, "hwc"), power) == pytest.approx(gem(cells, power), rel=1e-4)


def random_head(path, side, channels=24):
    rng = np.random.default_rng(side)
    shapes = {
        "conv1.weight": (16, channels, side, side),
        "conv1.bias": 16,
        "conv2.weight": (1, 16, side, side),
        "conv2.bias": 1,
    }
    head = {name: rng.normal(0, 0.3 / side, shape).astype("f4") for name, shape in shapes.items()}
    save_file(head := head | batch_norm(rng, "bn", 16) | {"bn.eps": np.array(1e-3, "f4")}, path)
    return head


def head_scores(head, cells):
    def convolve(cells, name):
        side = head[f"{name}.weight"].shape[-1]
        cells = np.pad(cells, [((side - 1) // 2, side // 2)] * 2 + [(0, 0)])
        planes = [correlate(cells, kernel.transpose(1, 2, 0), "valid", "direct") for kernel in head[f"{name}.weight"]]
        return np.concatenate(planes, axis=2) + head[f"{name}.bias"]

    normal = (convolve(cells.astype(float), "conv1") - head["bn.running_mean"]) / np.sqrt(head["bn.running_var"] + 1e-3)
    return convolve(np.maximum(normal * head["bn.weight"] + head["bn.bias"], 0), "conv2")[..., 0]


@pytest.mark.parametrize("shape", [(11, 15), (1, 2)])
@pytest.mark.parametrize("side", [0, 1, 2, 3, 5])
def test_attention_is_scipys(tmp_path, side, shape):
    cells, path = random_map(*shape), tmp_path / "head.safetensors" if side else None
    scores = head_scores(random_head(path, side), cells) if side else np.linalg.norm(cells, axis=2)
    weights = softplus(scores) if side else scores
    pooled = (weights[..., None] * unit(cells)).mean((0, 1))
    for found, expected in zip(hz.Attention(path)(Map(cells, "hwc")), (scores, weights, pooled), strict=True):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_boxes_selection_and_suppression_have_their_hand_worked_values():
    corners, centres = hz.ReceptiveField(291, 32, 145).boxes(2, 3)
    assert corners[[0, 5]].tolist() == [[-145, -145, 145, 145], [-81, -113, 209, 177]]
    assert centres.tolist() == [[0, 0], [32, 0], [64, 0], [0, 32], [32, 32], [64, 32]]
    scores = np.array([5, 9, 1, 9, 3, 7])
    assert hz.select(scores, 10, 3).tolist() == [1, 3, 5, 0, 4]
    assert hz.select(scores, 2).tolist() == [1, 3]
    # Side by side, boxes overlap by 258/322 = 0.801; on a diagonal by 0.655; two apart by 0.638.
    kept = {iou: hz.suppress(corners, scores, iou, 6).tolist() for iou in (1, 0.81, 0.8, 0.65)}
    assert kept == {1: [1, 3, 5, 0, 4, 2], 0.81: [1, 3, 5, 0, 4, 2], 0.8: [1, 3, 5], 0.65: [1]}


def expected_pca(rows, outputs, whitening, shrinkage):
    variances, vectors = np.linalg.eigh(np.cov(rows.T))
    variances, vectors = variances[::-1][:outputs], vectors.T[::-1][:outputs]
    vectors *= np.sign(vectors[np.arange(outputs), np.abs(vectors).argmax(1)])[:, None]
    return vectors / (variances + shrinkage * variances.mean())[:, None] ** whitening


@pytest.mark.parametrize("count", [20, 3000])
@pytest.mark.parametrize("options", [(0, 0), (0.5, 0), (0.25, 0.3)])
def test_pca_is_numpys_and_survives_its_file(tmp_path, count, options):
    rng = np.random.default_rng(count)
    rows = (rng.normal(size=(count, 48)) * 0.9 ** np.arange(48) @ rng.normal(size=(48, 48)) + 3).astype("f4")
    pca, mean, matrix = Pca.fit(rows, 12, *options), rows.mean(0, float), expected_pca(rows, 12, *options)
    assert pca.apply(rows, False) == pytest.approx((rows - mean) @ matrix.T, abs=1e-4)
    assert pca.apply(rows, True) == pytest.approx(unit((unit(rows) - mean) @ matrix.T), abs=1e-4)
    Pca.save_codebook(tmp_path / "pca", pca)
    local, whole = Pca.load_codebook(tmp_path / "pca")
    assert whole is None and np.array_equal(local.apply(rows, False), pca.apply(rows, False))


def test_whitening_too_few_or_constant_rows_is_finite():
    few, probe = random_map(1, 3, 32)[0], random_map(1, 5, 32, seed=1)[0]
    for rows, spanned in ((few, 2), (few[:1], 0), (np.full((100, 32), 0.1), 0)):
        projected = Pca.fit(rows, 16, 0.5).apply(probe, False)
        assert np.isfinite(projected).all() and projected.any(0).tolist() == [True] * spanned + [False] * (16 - spanned)


def datum(path, values):
    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(key, body):
        return bytes([key]) + varint(len(body)) + body

    shape = b"".join(map(varint, values.shape))
    path.write_bytes(field(10, field(10, shape)) + field(18, field(10, values.astype("<f4").tobytes())))
    return path


def test_delfs_parameters_are_applied_as_they_are(data, hz, tmp_path):
    files = [data / "delf/mean.datum", tmp_path / "projection.datum", data / "delf/pca_variances.datum"]
    mean, variances = (np.frombuffer(path.read_bytes()[-4096:], "<f4") for path in files[::2])
    datum(files[1], projection := np.random.default_rng(0).normal(size=(64, 1024)))
    cells = random_map(3, 3, 1024)
    centred = unit(cells.reshape(9, -1)) - mean
    expected = unit(centred @ projection[:40].T / np.sqrt(variances[:40]))
    assert Pca.from_delf(*files, 40).apply(cells.reshape(9, -1), True) == pytest.approx(expected, abs=1e-5)
    assert Pca.from_delf(*files[:2], None, 0).apply(cells.reshape(9, -1), True) == pytest.approx(
        unit(centred @ projection.T), abs=1e-5
    )
    options = "--mean", files[0], "--projection", files[1], "--variances", files[2], "--dimensions", "40"
    run(hz, "codebook", *options, "--out", tmp_path / "delf.codebook")
    levels = [level((96, 96), local=cells, attention=-np.arange(9, dtype="f4").reshape(3, 3, 1))]
    found = Handle(f"codebook = '{tmp_path}/delf.codebook'").extract_maps(levels, (96, 96))
    assert found.descriptors == pytest.approx(expected, abs=1e-5)
    with pytest.raises(RuntimeError, match="65 dimensions.*64 rows"):
        Pca.from_delf(*files, 65)
    with pytest.raises(RuntimeError, match="the projection.*not a DELF datum"):
        Pca.from_delf(files[0], data / "delf/1_1.jpg", None, 0)


@pytest.mark.parametrize("delf_centres", [False, True])
def test_the_whole_pipeline_is_numpys(tmp_path, delf_centres):
    """An image of 1000 × 600, stretched over 480 × 352 and letterboxed into 320 × 320."""
    cells, wholes = [random_map(11, 15), random_map(10, 10, seed=1)], [random_map(6, 8, 12, 2), random_map(5, 5, 12, 3)]
    contents, head = [(0, 0, 480, 352), (0, 64, 320, 192)], random_head(tmp_path / "head", 1)
    local, whole = Pca.fit(unit(cells[0].reshape(-1, 24)), 8, 0.5), Pca.fit(unit(wholes[0].reshape(-1, 12)), 5, 0.5)
    Pca.save_codebook(tmp_path / "codebook", local, whole)
    points, weights, rows = [], [], []
    for map_, (x, y, width, height) in zip(cells, contents, strict=True):
        centres, half = (
            np.mgrid[: map_.shape[0], : map_.shape[1]][::-1].reshape(2, -1).T * 32,
            0 if delf_centres else 0.5,
        )
        inside = (centres[:, 1] >= y) & (centres[:, 1] < y + height)
        points.append(((centres + half - [x, y]) / [width / 1000, height / 600] - half)[inside])
        weights.append(softplus(head_scores(head, map_)).ravel()[inside])
        rows.append(map_.reshape(-1, 24)[inside])
    points, weights, rows = map(np.concatenate, (points, weights, rows))
    best = np.argsort(-weights)[:70]

    config = f"codebook = '{tmp_path}/codebook'\nextract.max_features = 70\n[dense]\nattention = '{tmp_path}/head'\n"
    config += f"delf_centres = {str(delf_centres).lower()}\n"
    levels = [
        level((480, 352), local=cells[0], global_=wholes[0]),
        level((320, 320), contents[1], local=cells[1], global_=wholes[1]),
    ]
    found = Handle(config).extract_maps(levels, (1000, 600))
    keypoints, descriptors = found.keypoints, found.descriptors
    assert keypoints[:, :2] == pytest.approx(points[best], abs=1e-3)
    assert found.strengths == pytest.approx(weights[best], rel=1e-4)
    assert descriptors == pytest.approx(unit((unit(rows[best]) - local.mean) @ local.matrix.T), abs=1e-4)
    pooled = unit(unit(gem(wholes[0])) + unit(gem(wholes[1][1:4])))
    assert found.global_descriptor == pytest.approx(unit(whole.matrix @ (pooled - whole.mean)), abs=1e-4)
    limit = (weights[best[9]] + weights[best[10]]) / 2
    assert Handle(config + f"min_attention = {limit}").extract_maps(levels, (1000, 600)).strengths.size == 10
    assert Handle(config + "max_iou = 0.3").extract_maps(levels, (1000, 600)).strengths.size < 40


def test_maps_match_on_any_handle_and_through_both_kinds_of_file(tmp_path):
    """Two views of one long map, four cells apart, of a photo four times the network's input."""
    cells, handle = random_map(12, 24, 512) - 0.7, Handle("profile = 'delg'")
    views = [cells[:, :20], cells[:, 4:], random_map(12, 20, 512, seed=1) - 0.7]
    query, same, other = (handle.extract_maps([level((640, 384), local=view)], (2560, 1536)) for view in views)
    assert query.descriptors.shape == (240, 128)
    assert handle.verify(query, same).transform == pytest.approx(
        np.array([[1, 0, -512], [0, 1, 0], [0, 0, 1]]), abs=1e-3
    )
    expected = handle.rerank([query], [other, same])
    assert expected[0][["index", "inliers"]].tolist() == [(1, 192), (0, 0)] and expected[0, 0]["similarity"] > 0.6
    for name in ("query.features", "query.delg_local"):
        query.save(tmp_path / name)
        assert np.array_equal(Handle().rerank([tmp_path / name], [other, same]), expected)
    Pca.save_codebook(tmp_path / "codebook", Pca.fit(cells[0], 128))
    learned = Handle(f"codebook = '{tmp_path}/codebook'").extract_maps(
        [level((640, 384), local=views[0])], (2560, 1536)
    )
    with pytest.raises(RuntimeError, match="different codebooks"):
        handle.verify(query, learned)


def changed(cells, **fields):
    made = Map(cells, "hwc")
    for name, value in fields.items():
        setattr(made._struct, name, value)
    return made


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (lambda m: [], "0 levels"),
        (lambda m: [level((480, 352))], r"levels\[0\]: it has neither"),
        (lambda m: [level((240, 176), local=m)], r"\[15, 11\] cells.*\[8, 6\].*dense.receptive_field"),
        (lambda m: [level((0, 0), local=m)], "not inside the input of 0"),
        (lambda m: [level((480, 352), (0, 64, 480, 352), local=m)], "not inside"),
        (lambda m: [level((480, 352), local=m, attention=m)], "attention has 24 channels"),
        (lambda m: [level((480, 352), local=m), level((480, 352), local=m[..., :9])], r"levels\[1\].*9 channels"),
        (lambda m: [level((480, 352), local=np.where(m > 5, np.nan, m))], "local: cell.*NaN"),
        (lambda m: [level((480, 352), local=m.astype("i1"))], "scale is 0"),
        (lambda m: [level((480, 352), local=changed(m, row_stride=96))], "row_stride is 96"),
        (lambda m: [level((480, 352), local=changed(m, data=None))], "local: data is NULL"),
        (lambda m: [level((480, 352), local=changed(m, value_type=9))], "value_type is 9"),
        (lambda m: [level((480, 352), local=changed(m, height=1 << 30))], "past the limit"),
        (lambda m: [level((480, 352), local=changed(m, struct_size=0))], "struct_size"),
    ],
)
def test_bad_maps_get_an_error_that_names_the_cause(faulty, message):
    with pytest.raises(RuntimeError, match=message):
        Handle().extract_maps(faulty(random_map()), (480, 352))


def test_bad_heads_and_pcas_get_an_error_that_names_the_cause(tmp_path):
    path = tmp_path / "file"
    head = random_head(path, 1, channels=7)
    with pytest.raises(RuntimeError, match="takes 7 channels, and the map has 24"):
        hz.Attention(path)(Map(random_map(), "hwc"))
    save_file({name: values for name, values in head.items() if name != "bn.bias"}, path)
    with pytest.raises(RuntimeError, match="dense.attention.*no tensor is named bn.bias"):
        Handle(f"dense.attention = '{path}'")
    with pytest.raises(RuntimeError, match="cannot keep 30"):
        Pca.fit(random_map()[0], 30)
    with pytest.raises(RuntimeError, match="pca is not an hz_pca"):
        library.hz_pca_inspect(c.create_string_buffer(64), None)
    path.unlink()
    Pca.save_codebook(path, Pca.fit(random_map(channels=9)[0], 3))
    with pytest.raises(RuntimeError, match="local PCA: the PCA takes 9 dimensions, and the descriptors have 24"):
        Handle(f"codebook = '{path}'").extract_maps([level((480, 352), local=random_map())], (480, 352))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(RuntimeError, match="truncated"):
        Handle(f"codebook = '{path}'")
