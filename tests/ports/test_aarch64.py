"""The firmware core, cross-built and run under qemu. HZ_CROSS_BIN holds a cargo that has the target."""

import os
import re

import numpy as np
import pytest

import hz_rerank as hz
from support import camera_frames, run

TARGET = "aarch64-unknown-linux-gnu"
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
# With the dot product, and without.
CPUS = ["cortex-a76", "cortex-a53"]
# The cargo in HZ_CROSS_BIN may be older than the project asks for.
ANY_RUST = "--ignore-rust-version"


@pytest.fixture(scope="module")
def cross(root):
    key = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU"
    tools = {
        f"{key}_LINKER": "aarch64-linux-gnu-gcc",
        f"{key}_RUNNER": " ".join(QEMU),
        "CARGO_TARGET_DIR": f"{root}/target/cross",
    }
    return (
        os.environ
        | tools
        | {"PATH": os.pathsep.join(filter(None, [os.environ.get("HZ_CROSS_BIN"), os.environ["PATH"]]))}
    )


@pytest.fixture(scope="module")
def core(root, cross):
    variables = f"TARGET={TARGET}", f"CARGO_TARGET_DIR={root}/target/cross", f"CARGO_FLAGS={ANY_RUST}"
    run("make", "firmware", *variables, cwd=root, env=cross)
    return root / "target/cross" / TARGET / "firmware/libhz_rerank.so"


def test_the_core_has_not_grown_and_needs_only_the_c_runtime(core):
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", core).stdout))
    assert core.stat().st_size <= 2_850_000 and "libc" in needed
    assert needed <= {"libc", "libm", "libgcc_s", "libpthread", "libdl", "ld-linux-aarch64"}


def test_the_cores_own_tests_pass(root, cross):
    """The first CPU has both kinds of kernel, and the tests try each."""
    command = "cargo", "test", "--locked", "-p", "hz-rerank", "--lib", "--no-default-features", "--target", TARGET
    command += ANY_RUST, "--config", "profile.dev.package.'*'.opt-level = 0"
    assert re.search(r"ok\. [1-9]\d* passed", run(*command, cwd=root, env=cross | {"QEMU_CPU": CPUS[0]}).stdout)


def both_say(root, core, tmp_path, program, arguments, stream):
    """The lines of an example on this machine, and on each ARM CPU."""
    run(
        "aarch64-linux-gnu-gcc",
        "-O2",
        f"-I{root}/include",
        root / f"c_examples/{program}.c",
        core,
        "-o",
        tmp_path / program,
    )
    (tmp_path / "stream").write_bytes(stream)
    for command in [root / "target/c" / program], *([*QEMU, "-cpu", cpu, tmp_path / program] for cpu in CPUS):
        with open(tmp_path / "stream") as given:
            yield run(*command, *arguments, stdin=given).stdout


def test_a_gallery_exported_here_gives_the_same_answers_there(root, core, scenes, tmp_path):
    gallery, pictures = (
        hz.Gallery.open(tmp_path / "g.hz", create=True, profile="compact"),
        sorted(scenes.glob("gallery/*/*.jpg")),
    )
    gallery.add_all([path.parent.name for path in pictures[1:]], pictures[1:])
    gallery.save(tmp_path / "export")
    stream = b"".join(
        (frame.tobytes() + b"\x80" * (frame.size // 2)) * 2 for frame in camera_frames(scenes, (640, 360))
    )
    here, *there = both_say(root, core, tmp_path, "camera_loop", [tmp_path / "export", "640", "360"], stream)
    assert here.split()[5::6] == ["scene-01", "scene-02", "scene-03"] * 2 and there == [here] * 2


def test_feature_maps_give_the_same_answers_there(root, core, tmp_path):
    maps = np.random.default_rng(0).integers(-100, 100, (2, 20, 24, 256), "i1")
    here, *there = both_say(
        root, core, tmp_path, "npu_loop", ["2"], np.stack([*maps[:, :, :20], maps[1, :, 4:]]).tobytes()
    )
    assert here.endswith("object-1\n") and there == [here] * 2
