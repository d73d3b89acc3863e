"""Benchmarks of the DELF rule, the networks, and the profiles that use them."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from onnxruntime import quantization
from safetensors.numpy import load_file

import networks
import peers
from hz_rerank import Features, Gallery, Handle, Image, is_verified
from measure import ONE_THREAD, ROOT, SETS, Job, Row, faster, load, prepared, race, slower
from sets import TruthSet

MODELS = ROOT / "target" / "models"
CACHED = f"network.cache_dir = '{MODELS}'\n"
DELG = "profile = 'delg'\n" + CACHED


def as_given(features: Features) -> peers.Sift:
    keypoints, descriptors = features.keypoints, features.descriptors
    return peers.Sift(keypoints[:, :2].copy(), descriptors)


def delf(data: Path) -> Iterator[Row]:
    """One query against a list of ten, for each pair, with every side on the same float descriptors."""
    images, handle = load(data, "smvs"), Handle(DELG)
    paths = images.queries[:: len(images.queries) // 4], images.gallery[:: len(images.gallery) // 10][:10]
    first, second = (as_given(features) for features in handle.extract_all(sorted(data.glob("delf/*.delf"))))
    kinds = {
        "DELF files, 40-D": ([first], [second] * 10),
        "ResNet-50, 128-D": tuple([as_given(f) for f in handle.extract_all(part)] for part in paths),
        "RootSIFT, 128-D": tuple([peers.root_sift(path) for path in part] for part in paths),
    }
    for kind, (queries, gallery) in kinds.items():
        ours = [[Features.from_arrays(side.points, side.descriptors) for side in part] for part in (queries, gallery)]
        sides: list[Sequence[Job]] = [
            [prepared(Handle(ONE_THREAD + DELG + more), [query], ours[1]) for query in ours[0]]
            for more in ("", "delf.ratio_test = true", "delf.search = 'kdtree'")
        ]
        for verify in (peers.fastest_verifier, peers.delf_reference):
            sides.append([partial(lambda v, q, g: [v(q, image) for image in g], verify, q, gallery) for q in queries])
        rule, by_ratio, by_tree, fastest, reference = (seconds / len(gallery) for seconds in race(*sides, rounds=3))
        yield faster(f"{kind}: the DELF rule beside its reference", rule, reference)
        yield faster(f"{kind}: beside the pair verifier", rule, fastest)
        yield faster(f"{kind}: with the ratio test, beside the pair verifier", by_ratio, fastest)
        yield faster(f"{kind}: with the kd-tree, beside the reference", by_tree, reference)


def quantised(model: bytes, folder: Path, sample: dict[str, np.ndarray], static: bool) -> Path:
    """onnxruntime's faster kind of int8 for each architecture."""
    (source := folder / "f32.onnx").write_bytes(model)
    target = folder / "int8.onnx"
    logging.disable(logging.WARNING)
    quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
    if static:
        samples = iter([sample])
        reader = type("Reader", (), {"get_next": lambda _: next(samples, None)})()
        quantization.quantize_static(
            source, target, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
    else:
        quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul"], per_channel=True)
    return target


def network(data: Path) -> Iterator[Row]:
    """One pass beside onnxruntime's, and the share of extraction that lies outside the network."""
    photos = load(data, "smvs").queries[::30]
    image = cv2.resize(np.asarray(cv2.imread(str(photos[0]))), (448, 336))
    for name in ("timm/resnet50.a1_in1k", "facebook/dinov2-small"):
        config = ONE_THREAD + DELG + f"network.model = '{name}'\nnetwork.scales = [1]\nnetwork.precision = "
        handles = [Handle(config + f"'{precision}'") for precision in ("f32", "int8")]
        weights, fed = load_file(next(MODELS.glob(f"models--{name.replace('/', '--')}/blobs/*"))), networks.feed(image)
        model = networks.resnet(weights) if "resnet" in name else networks.dinov2(weights, 336, 448)
        with tempfile.TemporaryDirectory() as folder:
            sessions = [networks.session(m) for m in (model, quantised(model, Path(folder), fed, "resnet" in name))]
        for precision, handle, session in zip(("f32", "int8"), handles, sessions, strict=True):
            _, theirs = race(
                [partial(handle.extract_all, [Image(image, "bgr")])], [partial(session.run, None, fed)], rounds=9
            )
            yield faster(f"{name}, 448 × 336, {precision}, beside onnxruntime", handle.seconds["network"] / 9, theirs)
    for profile in ("delg", "hybrid"):
        handle = Handle(ONE_THREAD + CACHED + f"profile = '{profile}'")
        handle.extract_all(photos[:1])
        for kind, paths in (("smvs", photos), ("5 MP", sorted(data.glob("large/*.jpg")))):
            start, before = time.perf_counter(), handle.seconds["network"]
            handle.extract_all(paths)
            whole, inside = time.perf_counter() - start, handle.seconds["network"] - before
            row = faster(f"{profile}: extract a {kind} JPEG, and its network", whole / len(paths), inside / len(paths))
            yield *row[:3], f"{1 - inside / whole:.1%} outside"


def profiles(data: Path) -> Iterator[Row]:
    """mAP, Rank-1, accuracy and false alarms a query, after verification and before it."""
    for profile in ("delg", "hybrid"):
        handle = Handle(CACHED + f"profile = '{profile}'")
        for name in SETS:
            images = load(data, name)
            results = handle.rerank(images.queries, images.gallery)
            after = images.figures(results["index"], is_verified(results))
            by_score = np.take_along_axis(results["index"], np.argsort(-results["score"], axis=1), axis=1)
            before = images.figures(by_score, results["similarity"] > 1)
            rates = "; ".join(f"{rate * 100:.1f}" for rate in (after.map, after.rank1, after.accuracy))
            yield (
                f"{profile} on {name}",
                f"{rates}; {after.false_alarm_rate:.3f}",
                f"mAP {before.map * 100:.1f} before",
                "",
            )


def places(data: Path) -> Iterator[Row]:
    """What `places` and upright features cost, and how often unrelated photos are verified."""
    handles = [Handle(ONE_THREAD + CACHED + f"profile = '{profile}'") for profile in ("places", "hybrid")]
    for name in ("night", "streets"):
        images = TruthSet.under(data / name)
        queries, known = images.queries[:95:12], images.gallery[:100]
        galleries = [Handle(handle.config.replace(ONE_THREAD, "")).extract_all(known) for handle in handles]
        sides = ([prepared(h, [query], own) for query in queries] for h, own in zip(handles, galleries, strict=True))
        yield slower(f"{name}: a query file, beside hybrid", *race(*sides, rounds=3))
    handle, photos = Handle(CACHED + "profile = 'places'"), sorted(data.glob("photos/*"))
    features = handle.extract_all(photos)
    rows = Handle(shortlist=len(photos)).rerank(features, features)
    wrong = is_verified(rows) & (rows["index"] != np.arange(len(photos))[:, None])
    yield f"of {len(photos) * (len(photos) - 1)} ordered pairs of unrelated photos, verified", str(wrong.sum()), "", ""
    squares = handle.extract_all(Image(path.read_bytes(), region=(0, 0, 320, 320)) for path in photos[:40])
    for kind, entries in (("photo", features), ("square photo", (squares * 8)[: len(photos)])):
        with tempfile.TemporaryDirectory() as folder:
            gallery = Gallery.open(path := Path(folder, "g.hz"), profile="places", create=True)
            empty = path.stat().st_size
            gallery.add_all(list(map(str, photos)), entries)
            yield f"KB a {kind} on the disk", f"{(path.stat().st_size - empty) / len(photos) / 1e3:.1f}", "", ""
    frames = [cv2.resize(peers.read_gray(path), (640, 480)) for path in photos[:30]]
    handles = [Handle(ONE_THREAD, extract={"upright": upright}) for upright in (True, False)]
    jobs = ([partial(handle.extract, frame) for frame in frames] for handle in handles)
    yield faster("extract 640 × 480 upright, beside oriented", *race(*jobs))
