"""Benchmarks of the wrappers beside the C calls, and of the firmware core's memory."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2

import hz_rerank as hz
import peers
from hz_rerank import Handle
from measure import ONE_THREAD, ROOT, Row, faster, load, prepared, race

RELEASE = ROOT / "target/release"


def wrappers(data: Path) -> Iterator[Row]:
    """The C side has its arrays built beforehand."""
    images, handle = load(data, "smvs"), Handle(ONE_THREAD)
    paths = images.queries[::15]
    frames = [peers.read_gray(path) for path in paths]
    queries, gallery = handle.extract_all(paths), handle.extract_all(images.gallery)
    cases: dict[str, tuple[Sequence[hz.Entry], Sequence[hz.Entry]]] = {
        "features in hand": (queries, gallery),
        "a frame against one image": (frames, gallery[:1]),
        "paths": (paths, images.gallery),
    }
    for name, (asked, among) in cases.items():
        sides = [partial(handle.rerank, [q], among) for q in asked], [prepared(handle, [q], among) for q in asked]
        python, bare = race(*sides, rounds=9)
        yield *faster(f"Python beside C: {name}", python, bare)[:3], f"{python / bare - 1:+.1%}"
    with tempfile.TemporaryDirectory() as folder:
        link = f"-L{RELEASE}", "-lhz_rerank", f"-Wl,-rpath,{RELEASE}"
        subprocess.run(
            ["c++", "-O2", f"-I{ROOT}/include", str(ROOT / "benches/wrapper.cpp"), *link, "-o", f"{folder}/wrapper"],
            check=True,
        )
        cpp, bare = map(float, subprocess.check_output([f"{folder}/wrapper", paths[0], *images.gallery]).split())
    yield *faster("C++ beside C: features in hand", cpp, bare)[:3], f"{cpp / bare - 1:+.1%}"


def kilobytes(process: int, key: str) -> int:
    return int(Path(f"/proc/{process}/status").read_text().split(f"{key}:")[1].split()[0])


def firmware(data: Path) -> Iterator[Row]:
    """The camera loop on the smallest core, against 1,000 images: on 1080p frames, and on 100,000 small ones."""
    subprocess.run(["make", "--silent", "firmware", "SMALLEST=1"], cwd=ROOT, check=True)
    core, photos = (
        ROOT / "target/firmware/libhz_rerank.so",
        (load(data, "smvs").gallery + load(data, "grocery").gallery)[:1000],
    )
    yield "the smallest core for this machine", f"{core.stat().st_size / 1e6:.2f} MB", "", ""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["cc", "-O2", f"-I{ROOT}/include", str(ROOT / "c_examples/camera_loop.c"), core, "-o", f"{folder}/loop"],
            check=True,
        )
        for size, images, count in (((1920, 1080), 1000, 200), ((96, 64), 10, 100_000)):
            gallery = hz.Gallery(profile="compact")
            gallery.add_all(list(map(str, photos[:images])), photos[:images])
            gallery.save(f"{folder}/export")
            frames = [
                cv2.resize(peers.read_gray(path), size).tobytes() + b"\x80" * (size[0] * size[1] // 2)
                for path in load(data, "smvs").queries[:50]
            ]
            command = [f"{folder}/loop", f"{folder}/export", *map(str, size)]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as loop:
                assert loop.stdin
                peaks = []
                for number in range(1, count + 1):
                    loop.stdin.write(frames[number % 50])
                    peaks += [kilobytes(loop.pid, "VmHWM") * 1024 / 1e6] if number in (count // 2, count) else []
                threads = kilobytes(loop.pid, "Threads")
            name = f"peak after {count} frames of {size[0]} × {size[1]} against {images} images, beside half as many"
            yield name, f"{peaks[1]:.1f} MB", f"{peaks[0]:.1f} MB", f"{threads} thread"
