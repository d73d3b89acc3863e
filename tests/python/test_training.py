"""`hz train` on a small backbone with random weights, and its head through every interface."""

import json
import pickle
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import average_precision_score

import hz_rerank
from support import random_dinov2, random_resnet, run, saved, unit

TINTS = {"blue": (1, 0.55, 0.55), "green": (0.55, 1, 0.55), "red": (0.55, 0.55, 1)}


@pytest.fixture(scope="module")
def shop(scenes, tmp_path_factory):
    """Two designs in three flavours each, which differ only by their tint, and a backbone."""
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    for design, (flavour, tint), view in ((d, t, v) for d in (1, 2) for t in TINTS.items() for v in range(9)):
        picture = cv2.resize(cv2.imread(str(scenes / f"gallery/scene-0{design}/picture.jpg"), 0), (320, 240))
        turn = cv2.getRotationMatrix2D((160, 120), rng.uniform(-12, 12), rng.uniform(1, 1.2))
        (path := folder / ("gallery" if view < 7 else "query") / f"{design}-{flavour}/{view}.png").parent.mkdir(
            exist_ok=True, parents=True
        )
        cv2.imwrite(
            str(path), (cv2.warpAffine(picture, turn, (320, 240))[..., None] * tint * rng.uniform(0.8, 1)).astype("u1")
        )
    saved(folder / "net", random_resnet())
    return folder


def command(hz, shop, out, *options, gallery="gallery"):
    network = f"--set=network.model={shop}/net", "--set=network.side=128", "--set=network.precision=f32"
    recipe = "--recipe=dimensions=32", "--recipe=hidden=16", "--recipe=epochs=3", "--recipe=grid=4"
    return hz, "train", shop / gallery, "--out", out, *network, *recipe, *options, "--json"


def train(*arguments, status=0, **keys):
    done = run(*command(*arguments, **keys), status=status)
    return done.stderr if status else json.loads(done.stdout)


def figures(hz, shop, *keys):
    return json.loads(
        run(hz, "eval", shop / "gallery", shop / "query", *(f"--set={key}" for key in keys), "--json").stdout
    )


def check_as_in_training(shop, report):
    """The library's embeddings give the held-out images the mAP and the line that training found with its own."""
    paths = np.array(sorted(map(str, shop.glob("gallery/*/*.png"))))
    vectors = np.array(
        [own.global_descriptor for own in hz_rerank.Handle(head=report["file"]).extract_all(paths.tolist())]
    )
    held, classes = np.isin(paths, report["held_out"]), np.arange(42) // 7
    cosines, alike = vectors[held] @ vectors[~held].T, classes[held, None] == classes[~held]
    assert np.mean(list(map(average_precision_score, alike, cosines))) == pytest.approx(report["map"], abs=0.01)
    line, negative = np.quantile(cosines[alike], 0.2, method="lower"), np.median(np.where(alike, -1, cosines).max(1))
    assert report["line"] == pytest.approx(line - max(line - negative, 0) * 25 / (50 + alike.sum()), abs=2e-3)


@pytest.fixture(scope="module")
def model(hz, shop):
    train(hz, shop, shop / "model")
    return shop / "model"


def test_a_head_tells_flavours_apart_that_geometry_verifies(hz, shop, model):
    plain, trained = figures(hz, shop), figures(hz, shop, f"head={model}")
    assert plain["false_alarm_rate"] > 10 and plain["map"] < 0.8
    assert trained["false_alarm_rate"] == 0 and trained["map"] == 1 and trained["accuracy"] > 0.9


def test_the_embedding_is_what_numpy_makes_of_the_file(model):
    weights = {name: values[0] for name, values in load_file(model).items()}
    cells = np.random.default_rng(0).random((8, 12, 128), "f4")
    found = hz_rerank.Handle(head=model).extract_maps(
        [hz_rerank.Level((192, 128), global_=hz_rerank.Map(cells, "hwc"))], (192, 128)
    )
    tiles, offsets = np.cbrt((cells**3).reshape(4, 2, 4, 3, 128).mean((1, 3))).reshape(16, 128), np.arange(-1.5, 2) / 4
    window = np.exp(-10 * weights["centre"] * np.add.outer(offsets**2, offsets**2).ravel())
    pooled = unit((window / window.sum() @ tiles ** weights["power"]) ** (1 / weights["power"]))
    expected = (pooled - weights["branch0.mean"]) @ weights["branch0.whitening"] @ weights["branch0"]
    assert found.global_descriptor == pytest.approx(unit(expected[0]), abs=1e-3)


def test_a_gallery_carries_its_head_and_a_pair_is_judged_as_in_a_ranking(shop, model, tmp_path):
    paths, query = sorted(shop.glob("gallery/*/0.png")), shop / "query/1-blue/7.png"
    handle = pickle.loads(pickle.dumps(hz_rerank.Handle(head=model)))
    hz_rerank.Gallery.open(tmp_path / "g.hz", create=True, head=shutil.copy(model, tmp_path / "copy")).add_all(
        list("012345"), paths
    )
    (tmp_path / "copy").unlink()
    hits, expected = hz_rerank.Gallery.open(tmp_path / "g.hz").search([query])[0], handle.rerank([query], paths)[0]
    assert [hit.similarity for hit in hits] == expected["similarity"].tolist()
    assert [hit.verified for hit in hits] == [True] + 5 * [False] and hits[0].id == "0"
    assert handle.verify(query, paths[0]).similarity == hits[0].similarity
    assert not (look_alike := handle.verify(query, paths[1])).verified and len(look_alike.inliers) > 50
    with pytest.raises(hz_rerank.IncompatibleError, match="embedding"):
        handle.rerank([query], [hz_rerank.Handle().extract(paths[0])])


def test_a_damaged_head_or_another_backbone_is_refused(shop, model, tmp_path):
    whole = model.read_bytes()
    for damaged, words in (
        (whole[:-9], "truncated"),
        (whole[:-4] + b"\1\1\1\1", "checksum"),
        (whole.replace(b"version = 1", b"version = 9"), "newer"),
    ):
        (tmp_path / "head").write_bytes(damaged)
        with pytest.raises(hz_rerank.FormatError, match=words):
            hz_rerank.Handle(head=tmp_path / "head")
    with pytest.raises(hz_rerank.ConfigError, match="another network"):
        hz_rerank.Handle(head=model, network={"model": saved(tmp_path / "other", random_resnet(seed=1))})


@pytest.mark.parametrize(
    "kind", ["gem", "attention-gem", "cgd", "abe", "netvlad", "stripes", "bnneck", "proposal", "delf"]
)
def test_each_kind_of_head_ranks_in_use_as_it_did_in_training(kind, hz, shop, tmp_path):
    report = train(hz, shop, tmp_path / "head", "--kind", kind)
    check_as_in_training(shop, report)
    if kind == "delf":
        features = hz_rerank.Handle(head=tmp_path / "head").extract(shop / "query/1-blue/7.png")
        assert features.descriptors.shape[1] == 16 and 0.3 < np.median(features.strengths) < 3


def test_every_loss_trains_with_a_teacher_and_a_transformer(hz, shop, model, tmp_path):
    listed = train(hz, shop, tmp_path / "head", "--loss=nonsense", status=1).split("expected one of")[1].split("\n")[0]
    losses = [f"--loss={name.strip(' `')}=0.1" for name in listed.split(",")]
    other = f"--set=network.model={saved(tmp_path / 'dino', random_dinov2())}"
    assert (
        len(losses) == 26
        and train(hz, shop, tmp_path / "head", *losses, f"--recipe=teacher={model}", other)["map"] > 0.9
    )


def test_without_labels_it_learns_from_verified_pairs(hz, shop, tmp_path):
    (tmp_path / "all").mkdir()
    for path in shop.glob("gallery/*/*"):
        shutil.copy(path, tmp_path / f"all/{path.parent.name}-{path.name}")
    assert "--no-labels" in train(hz, shop, tmp_path / "head", gallery=tmp_path / "all", status=1)
    train(hz, shop, tmp_path / "head", "--no-labels", gallery=tmp_path / "all")
    assert figures(hz, shop, f"head={tmp_path}/head")["false_alarm_rate"] < figures(hz, shop)["false_alarm_rate"]
    assert "needs labels" in train(hz, shop, tmp_path / "head", "--no-labels", "--loss=arcface", status=1)


def test_the_trained_last_stage_is_the_one_that_runs(hz, shop, model, tmp_path):
    options = "--recipe=epochs=0", "--recipe=rate=0", "--recipe=tune_rate=1e-3", "--set=network.last_stride=1"
    before, after = (
        train(hz, shop, tmp_path / f"{epochs}", *options, f"--recipe=tune_epochs={epochs}") for epochs in (0, 4)
    )
    assert after["best_epoch"] > 0 and abs(before["line"] - after["line"]) > 0.01
    check_as_in_training(shop, after)
    fields = [run(hz, "receptive-field", f"--set=head={path}", "--json").stdout for path in (tmp_path / "4", model)]
    assert [json.loads(field)["stride"] for field in fields] == [8, 16]


def test_a_run_is_seeded_and_one_that_was_killed_ends_the_same(hz, shop, tmp_path):
    options = "--recipe=epochs=60", "--recipe=patience=60", "--loss=adaptiveface", "--loss=n-pair"
    with subprocess.Popen(
        command(hz, shop, tmp_path / "killed", *options), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch 3"))
        process.kill()
    assert "going on after" in run(*command(hz, shop, tmp_path / "killed", *options)).stderr
    train(hz, shop, tmp_path / "whole", *options, "--set=threads=1")
    train(hz, shop, tmp_path / "other", *options, "--recipe=seed=1")
    killed, whole, other = ((tmp_path / name).read_bytes() for name in ("killed", "whole", "other"))
    assert killed == whole != other and not list(tmp_path.glob("*.checkpoint"))


def test_it_stops_early_and_hard_cases_get_a_head_or_a_message(hz, shop, tmp_path):
    assert train(hz, shop, tmp_path / "head", "--recipe=epochs=99", "--recipe=rate=0")["epochs"] == 4
    assert (
        "diverged" in train(hz, shop, tmp_path / "new", "--recipe=rate=1e6", status=1)
        and not (tmp_path / "new").exists()
    )
    assert "not replaced" in train(hz, shop, shop / "net/model.safetensors", status=1)

    shutil.copytree(shop / "gallery", tmp_path / "g")
    for path in tmp_path.glob("g/1-red/[1-9].png"):
        path.unlink()
    cv2.imwrite(str(tmp_path / "g/1-blue/blank.png"), np.zeros((99, 99), "u1"))
    train(hz, shop, tmp_path / "head", "--loss=softmax", "--loss=promotion", gallery=tmp_path / "g")
    found = run(hz, "search", tmp_path / "g", shop / "query/1-red/7.png", f"--set=head={tmp_path}/head", "--json")
    assert json.loads(found.stdout)["queries"][0]["results"][0]["label"] == "1-red"
    for path in tmp_path.glob("g/*/[1-9].png"):
        path.unlink()
    assert "every class has one image" in train(hz, shop, tmp_path / "head", gallery=tmp_path / "g", status=1)
