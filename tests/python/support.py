"""Helpers, and networks with random weights that are small enough to make on the spot."""

import os
import re
import signal
import subprocess

import cv2
import numpy as np
from safetensors.numpy import save_file


def run(*command, status=0, timeout=900, **options):
    """With None for the status, any will do."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout, **options)
    assert status in (None, done.returncode), done.stdout[-4000:] + done.stderr
    return done


def declared_calls(header):
    return set(re.findall(r"^\w.*?\b(hz_\w+)\(", header.read_text(), re.M))


def tree(folder, pattern="*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def assert_ranks_as_rerank(gallery, queries, entries, handle):
    """`entries` are by id, in the order of their enrolment."""
    ids, expected = list(entries), handle.rerank(queries, list(entries.values()))
    assert list(gallery.labels()) == ids and len(gallery) == len(ids)
    for found, row in zip(gallery.search(queries, len(ids)), expected.tolist(), strict=True):
        assert [(hit.id, *hit[2:]) for hit in found] == [(ids[index], *rest) for index, *rest in row]


class Child:
    """Runs a job in a forked process. What it passes to `say` comes back as words, as does its exception."""

    def __init__(self, job):
        self.pipe, theirs = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            status = 1
            try:
                signal.alarm(120)
                job(lambda words: os.write(theirs, " ".join([*words, ""]).encode()))
                status = 0
            except BaseException as error:
                os.write(theirs, f"{error!r} ".encode())
            finally:
                os._exit(status)
        os.close(theirs)

    def finish(self):
        with open(self.pipe, "rb") as pipe:
            return pipe.read().decode().split(), os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def saved(folder, weights):
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: np.ascontiguousarray(values) for name, values in weights.items()}, folder / "model.safetensors")
    return folder


def batch_norm(rng, name, channels, gain=1.0):
    ranges = {
        "weight": (0.8 * gain, 1.2 * gain),
        "bias": (-0.1, 0.1),
        "running_mean": (-0.2, 0.2),
        "running_var": (0.5, 2),
    }
    return {f"{name}.{part}": rng.uniform(*limits, channels).astype("f4") for part, limits in ranges.items()}


def random_resnet(blocks=(1, 1, 1, 1), bottleneck=True, seed=0):
    rng, weights = np.random.default_rng(seed), {"fc.weight": np.zeros((2, 2), "f4")}

    def add(convolution, norm, inputs, outputs, side, gain=1.0):
        kernel = rng.normal(0, (2 / (inputs * side * side)) ** 0.5, (outputs, inputs, side, side))
        weights.update({f"{convolution}.weight": kernel.astype("f4"), **batch_norm(rng, norm, outputs, gain)})

    add("conv1", "bn1", 3, inputs := 8, 7)
    for stage, count in enumerate(blocks):
        width = 8 << stage
        steps = [(width, 1), (width, 3), (4 * width, 1)] if bottleneck else [(width, 3), (width, 3)]
        for block in (f"layer{stage + 1}.{index}" for index in range(count)):
            if inputs != steps[-1][0]:
                add(f"{block}.downsample.0", f"{block}.downsample.1", inputs, steps[-1][0], 1)
            for step, (outputs, side) in enumerate(steps, 1):
                add(f"{block}.conv{step}", f"{block}.bn{step}", inputs, outputs, side, 0.3 if step == len(steps) else 1)
                inputs = outputs
    return weights


def random_dinov2(width=128, layers=2):
    rng = np.random.default_rng(0)
    shapes = {"embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 1 + 7 * 7, width)}
    modules = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for layer in (f"encoder.layer.{index}" for index in range(layers)):
        square = (
            "attention.attention.query",
            "attention.attention.key",
            "attention.attention.value",
            "attention.output.dense",
        )
        modules |= {f"{layer}.{name}": (width, width) for name in square}
        modules |= {f"{layer}.mlp.fc1": (2 * width, width), f"{layer}.mlp.fc2": (width, 2 * width)}
        modules |= {f"{layer}.norm{index}": (width,) for index in (1, 2)}
        shapes |= {f"{layer}.layer_scale{index}.lambda1": (width,) for index in (1, 2)}
    weights = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    for name, shape in modules.items():
        weights[f"{name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    return {name: values.astype("f4") for name, values in weights.items()}


def camera_frames(scenes, size):
    """Grey frames of a fixed camera that shakes a little, in changing light: the empty scene, then scenes 1, 2, 3
    and 1 again held before it."""
    rng, (width, height), frames = np.random.default_rng(0), size, []
    pictures = [cv2.imread(str(scenes / f"gallery/scene-0{number}/picture.jpg"), 0) for number in range(4)]
    for shown in (0, 1, 2, 3, 1):
        frame = np.roll(cv2.resize(pictures[0], size), rng.integers(-1, 2, 2), (0, 1))
        if shown:
            x, y = np.array([0.31 * width, 0.25 * height] + rng.uniform(-15, 15, 2), int)
            held = cv2.resize(pictures[shown], (3 * width // 8, height // 2))
            frame[y : y + held.shape[0], x : x + held.shape[1]] = held
        light = np.linspace(*rng.uniform(0.6, 1, 2), width)
        frames.append(np.clip(frame * light + rng.normal(10, 3, frame.shape), 0, 255).astype("u1"))
    return frames
