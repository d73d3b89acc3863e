"""Every way of pooling a feature map, against numpy."""

import numpy as np
import pytest

import hz_rerank as hz
from support import random_resnet, saved, unit


def cells(rows=9, columns=13, channels=37, seed=0):
    return np.maximum(np.random.default_rng(seed).normal(0, 1, (rows, columns, channels)), 0).astype("f4")


def crow(x):
    spatial = np.sqrt(x.sum(2) / np.linalg.norm(x.sum(2)))
    firing = (x > 0).mean((0, 1))
    return (x * spatial[..., None]).sum((0, 1)) * np.log(firing.sum() / firing)


def rmac(x, regions, active=None):
    shares = [1 if active is None else active[region].mean() for region in regions]
    return sum(share * unit(x[region].max((0, 1))) for share, region in zip(shares, regions, strict=True))


# By hand, for 9 × 13: squares of 9, 6 and 4 cells, with one more along the longer side.
GRID = [
    np.s_[y : y + side, x : x + side]
    for side, ys, xs in [(9, [0], [0, 4]), (6, [0, 3], [0, 3, 7]), (4, [0, 2, 5], [0, 3, 6, 9])]
    for y in ys
    for x in xs
]


def bilinear(x, length=64):
    """The count sketch of the whole outer product, which the tensor sketch equals."""
    mixed = (np.arange(2 * x.shape[2], dtype="u8") + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = ((mixed ^ mixed >> 32) * np.uint64(0x9E3779B97F4A7C15) >> 32).astype(int)
    bins, signs = (mixed >> 1).reshape(-1, 2).T, (1 - 2 * (mixed & 1)).reshape(-1, 2).T
    outer = np.einsum("yxi,yxj->ij", x, x, dtype=float) * np.outer(*signs)
    sketch = np.bincount((np.add.outer(*bins) % length).ravel(), outer.ravel(), length)
    return np.sign(sketch) * np.sqrt(abs(sketch))


ORACLES = {
    "spoc": lambda x: x.sum((0, 1)),
    "mac": lambda x: x.max((0, 1)),
    "gem": lambda x: np.cbrt((np.maximum(x, 1e-6) ** 3).mean((0, 1))),
    "crow": crow,
    "rmac": lambda x: rmac(x, GRID),
    # PyTorch's adaptive pooling of 9 rows into 4.
    "stripes": lambda x: np.concatenate([x[a:b].mean((0, 1)) for a, b in [(0, 3), (2, 5), (4, 7), (6, 9)]]),
    "bilinear": bilinear,
}


def pooling(*methods, **keys):
    return hz.Handle(pooling={"methods": methods, "stripes": 4, "sketch": 64, **keys})


@pytest.mark.parametrize("method", ORACLES)
def test_each_method_agrees_with_numpy_in_every_layout(method):
    x = cells()
    padded = np.pad(x, ((0, 0), (0, 3), (0, 2)))[:, :13, :37]
    for given in hz.Map(x, "hwc"), hz.Map(x.transpose(2, 0, 1).copy(), "chw"), hz.Map(padded, "hwc"):
        assert hz.pool(given, pooling(method)) == pytest.approx(unit(ORACLES[method](x)), abs=1e-4)


def test_methods_and_layers_are_joined_and_scales_summed():
    scales = [[cells(9, 13, 5, seed), cells(4, 6, 7, seed)] for seed in (1, 2)]
    joined = [np.concatenate([unit(ORACLES[m](x)) for x in layers for m in ("mac", "spoc")]) for layers in scales]
    found = hz.pool([[hz.Map(x, "hwc") for x in layers] for layers in scales], pooling("mac", "spoc"))
    assert found == pytest.approx(unit(sum(joined)), abs=1e-5)


def test_rmac_takes_boxes_and_a_mask_of_any_size_or_its_own():
    x, rng = cells(), np.random.default_rng(1)
    given, mask = hz.Map(x, "hwc"), rng.random((9, 13))
    found = hz.pool(given, pooling("rmac"), boxes=[[0, 0, 0.5, 0.5], [0.4, 0.4, 1, 1], [1, 1, 1, 1]])
    assert found == pytest.approx(unit(rmac(x, [np.s_[:5, :7], np.s_[3:, 5:], np.s_[8:, 12:]])), abs=1e-5)
    found = hz.pool(given, pooling("rmac"), mask=np.kron(mask, np.ones((2, 3))))
    assert found == pytest.approx(unit(rmac(x, GRID, mask >= mask.mean())), abs=1e-5)
    own = x.sum(2) >= x.sum(2).mean()
    assert hz.pool(given, pooling("rmac", mask=True)) == pytest.approx(unit(rmac(x, GRID, own)), abs=1e-5)


def test_a_map_of_one_cell_or_of_zeros_is_pooled_and_bad_input_is_named():
    every = pooling(*ORACLES)
    for x in cells(1, 1), cells(1, 40), np.zeros((3, 3, 4), "f4"):
        assert np.isfinite(hz.pool(hz.Map(x, "hwc"), every)).all()
    with pytest.raises(hz.ArgumentError, match=r"maps\[0\].*NaN"):
        hz.pool(hz.Map(np.where(cells() > 3, np.nan, cells()), "hwc"), pooling("mac"))
    for method, layout in [(method, layout) for method in ORACLES for layout in ("hwc", "chw")]:
        with pytest.raises(hz.ArgumentError, match="infinite"):
            hz.pool(hz.Map(np.where(cells() > 3, -np.inf, cells()), layout), pooling(method))
    with pytest.raises(hz.ArgumentError, match=r"boxes\[0\].*shares"):
        hz.pool(hz.Map(cells(), "hwc"), every, boxes=[[10, 10, 200, 200]])
    with pytest.raises(hz.ConfigError, match="rmac"):
        hz.pool(hz.Map(cells(), "hwc"), boxes=[[0, 0, 1, 1]])


def test_a_network_pools_as_configured_and_two_poolings_are_not_compared(scenes, tmp_path):
    network = {"model": saved(tmp_path, random_resnet()), "scales": [1], "precision": "f32"}
    picture = scenes / "gallery/scene-01/picture.jpg"

    def extract(stage=3, **keys):
        return hz.Handle(profile="delg", network=network | {"stage": stage}, pooling=keys).extract(picture)

    parts = [extract(stage, methods=["rmac"]).global_descriptor for stage in (2, 3)]
    assert extract(methods=["rmac"], layers=2).global_descriptor == pytest.approx(unit(np.hstack(parts)), abs=1e-4)
    with pytest.raises(hz.IncompatibleError):
        hz.Handle().rerank([extract(methods=["mac"])], [extract()])
    hz.learn_codebook(tmp_path / "cb", [extract(methods=["mac"])], hz.Handle(summary={"whitening": "pca"}))
    with pytest.raises(hz.IncompatibleError, match="another network or pooling"):
        hz.Handle(codebook=tmp_path / "cb").extract(extract())
    with pytest.raises(hz.ConfigError, match="pooling.layers is 4"):
        extract(layers=4)
