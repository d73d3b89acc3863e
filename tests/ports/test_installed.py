"""Each way of installing, and the main job run from outside the checkout."""

import os
import re
import shlex
import shutil
import sys

import pytest

from support import run


@pytest.fixture(scope="module")
def prefix(root, tmp_path_factory):
    """Staged under DESTDIR and then moved into place, as a package is."""
    folder = tmp_path_factory.mktemp("installed")
    run("make", "install", f"PREFIX={folder}/prefix", f"DESTDIR={folder}/stage", cwd=root)
    return (folder / "stage" / str(folder)[1:] / "prefix").rename(folder / "prefix")


@pytest.fixture
def images(scenes, tmp_path, monkeypatch):
    """A query, its picture and another, in a working folder of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HZ_LIBRARY")
    sources = "query/scene-01/photo-0.jpg", "gallery/scene-01/picture.jpg", "gallery/scene-02/picture.jpg"
    return [
        shutil.copy(scenes / source, name) for source, name in zip(sources, ("q.jpg", "a.jpg", "b.jpg"), strict=True)
    ]


def test_both_libraries_export_the_headers_calls_and_nothing_else(prefix):
    declared = set(re.findall(r"^\w.*?\b(hz_\w+)\(", (prefix / "include/hz_rerank.h").read_text(), re.M))
    for options in (["--dynamic", prefix / "lib/libhz_rerank.so"], [prefix / "lib/libhz_rerank.a"]):
        assert (
            set(run("nm", "--extern-only", "--defined-only", "--format=just-symbols", *options).stdout.split())
            == declared
        )
    assert "soname: [libhz_rerank.so.0]" in run("readelf", "-d", prefix / "lib/libhz_rerank.so").stdout


def test_cmake_links_it_beside_the_applications_opencv_and_sqlite(root, prefix, images):
    shutil.copytree(root / "tests/ports/app", "app")
    run("cmake", "-S", "app", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build", "--parallel", "2")
    for kind in ("hz_rerank", "static"):
        assert run(f"build/app_{kind}", *images).stdout == "matching\n"
    assert "libhz_rerank" not in run("ldd", "build/app_static").stdout


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_links_it(root, prefix, images, static):
    asked = "pkg-config", "--cflags", "--libs", *["--static"] * static, "hz_rerank"
    flags = shlex.split(run(*asked, env=os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}).stdout)
    run(
        "cc",
        shutil.copy(root / "c_examples/minimal.c", "."),
        *flags,
        "-static" if static else f"-Wl,-rpath,{prefix}/lib",
    )
    assert "verified a.jpg" in run("./a.out", *images).stdout


def test_make_and_cargo_install_the_command(root, prefix, images):
    run("cargo", "install", "--locked", "--path", root / "cli", "--root", "cargo", "--target-dir", root / "target")
    for hz in (prefix / "bin/hz", "cargo/bin/hz"):
        assert run(hz, "match", *images[:2]).stdout.startswith("verified")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_the_package(root, images, source, monkeypatch, tmp_path):
    if source == "wheel":
        run("make", "wheel", f"PYTHON={sys.executable}", cwd=root)
        package = next(root.glob("target/wheels/*.whl"))
    else:
        shutil.copytree(root, "repository", ignore=shutil.ignore_patterns("target", ".git"))
        for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
            run("git", *command.split(), cwd="repository")
        package = f"git+{(tmp_path / 'repository').as_uri()}"
        # A copy saves building the dependencies, and keeps the clone's library out of ours.
        shutil.copytree(root / "target/release", "built/release", ignore=shutil.ignore_patterns("incremental"))
        monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "built"))
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", package)
    job = "import hz_rerank as hz; print(hz.Handle().rerank(['q.jpg'], ['b.jpg', 'a.jpg'])['index'], hz._library._name)"
    assert re.fullmatch(
        r"\[\[1 0\]\] .*/site-packages/hz_rerank/libhz_rerank.so\n", run("venv/bin/python", "-I", "-c", job).stdout
    )
