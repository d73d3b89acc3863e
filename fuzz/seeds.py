"""Writes small valid files for each parser to start from:  seeds.py FOLDER HZ SCENES"""

import io
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save

import hz_rerank as hz

HEAD = """backbone = '0'
line = 0.5
config = {{}}
architecture = {{ kind = '{}', grid = 3, dimensions = 4, hidden = 2 }}"""


def images(picture: Path) -> list[bytes]:
    kinds: list[tuple[str, str, dict[str, object]]] = [
        (kind, "RGB", {}) for kind in ("jpeg", "png", "webp", "bmp", "gif")
    ]
    kinds += [("jpeg", mode, {"progressive": True}) for mode in ("L", "CMYK")]
    kinds += [("tiff", mode, {}) for mode in ("P", "LA", "F", "I;16")]
    kinds += [("tiff", mode, {"compression": by}) for mode, by in (("1", "group4"), ("RGB", "jpeg"), ("L", "tiff_lzw"))]
    files = [io.BytesIO() for _ in kinds]
    for file, (kind, mode, options) in zip(files, kinds, strict=True):
        Image.open(picture).resize((40, 24)).convert("L").convert(mode).save(file, kind, **options)
    return [file.getvalue() for file in files]


def seeds(command: str, scenes: Path, scratch: Path) -> dict[str, list[bytes]]:
    rng, small = np.random.default_rng(0), "extract = { max_features = 24, working_pixels = 4096 }"
    pictures = sorted(scenes.glob("gallery/*/*.jpg"))[:6]
    points = rng.uniform(0, 400, (12, 2))
    floats = [hz.Features.from_arrays(points, rng.normal(0, 1, (12, 4)), global_descriptor=row) for row in np.eye(8)]
    features = [hz.Handle(small).extract(pictures[0]), floats[0]]
    features.append(hz.Handle(small.replace("}", ", upright = true }")).attach(pictures[0], floats[0]))
    features.append(hz.Features.from_arrays(points, rng.integers(0, 255, (12, 2), "u1"), scales=points[:, 0]))

    subprocess.run([command, "codebook", scenes / "gallery", "--words=8", "--out", scratch / "own"], check=True)
    hz.Pca.save_codebook(scratch / "pca", hz.Pca.fit(np.eye(4), 2), hz.Pca.fit(np.eye(8), 4))
    codebooks, galleries = [(scratch / name).read_bytes() for name in ("own", "pca")], []
    for method in ("none", "bof", "vlad", "fisher", "netvlad", "regional-asmk"):
        packed = {"whitening": "pca", "dimensions": 2, "subspaces": 1} if method in ("none", "vlad") else {}
        handle = hz.Handle(codebook=scratch / "pca", summary={"aggregation": method, "words": 2, **packed})
        hz.learn_codebook(scratch / method, floats, handle)
        codebooks.append((scratch / method).read_bytes())
        features.append(hz.Handle(codebook=scratch / method).extract(floats[0]))

    kinds: list[tuple[str | None, Sequence[hz.Entry]]] = [
        ("own", pictures),
        ("own", floats),
        ("vlad", floats),
        (None, pictures),
    ]
    for index, (codebook, entries) in enumerate(kinds):
        keys = f"codebook = '{scratch / codebook}'\n" if codebook else ""
        gallery = hz.Gallery.open(scratch / f"{index}.hz", keys + small, create=True)
        gallery.add_all(["a", "b"], entries[:2], ["label", None], data=[b"data", b""])
        rows = sqlite3.connect(scratch / f"{index}.hz").execute(
            "SELECT summary, file FROM summaries JOIN features USING (key)"
        )
        galleries += [summary + file for summary, file in rows] + [gallery.to_bytes()] * bool(codebook)

    indexed = sqlite3.connect(shutil.copy(Path(__file__).parents[1] / "tests/fixtures/gallery.v3.hz", scratch))
    index = indexed.execute("SELECT chunk, layout, removals FROM postings, layouts, removals").fetchone()

    floats[0].save(scratch / "a.delf")
    shapes = {"centre": (1, 1), "power": (1, 1), "branch0": (4, 4), "branch0.mean": (1, 6), "branch0.whitening": (6, 4)}
    shapes |= {
        "hidden": (6, 2),
        "hidden.bias": (1, 2),
        "score": (2, 1),
        "score.bias": (1, 1),
        "reduce": (6, 2),
        "reduce.mean": (1, 6),
    }
    tensors = {name: np.ones((1, *shape), "f4") for name, shape in shapes.items()}
    stages = "rerank.stages = ['alpha-qe', 'dba', 'inlier-diffusion', 'egt', 'superglobal']"
    return {
        "features": [own.to_bytes() for own in features],
        "delf": [(scratch / name).read_bytes() for name in ("a.delf", "a.delg_global")],
        "image": images(pictures[0]),
        "codebook": codebooks,
        "gallery": galleries,
        "index": [b"".join(index)],
        "config": [hz.Handle(text).config.encode() for text in ("", "profile = 'delg'", stages)] + [stages.encode()],
        "head": [
            save(tensors, {"hz-rerank head": HEAD.format(kind)}) for kind in ("gem", "delf", "cgd", "abe", "netvlad")
        ],
    }


with tempfile.TemporaryDirectory() as scratch:
    for parser, files in seeds(sys.argv[2], Path(sys.argv[3]), Path(scratch)).items():
        Path(sys.argv[1], parser).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(files):
            Path(sys.argv[1], parser, f"seed-{number}").write_bytes(content)
