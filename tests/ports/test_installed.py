"""Each way of installing, and the main job run from outside the checkout."""

import os
import re
import shlex
import shutil
import sys
import tomllib

import pytest

from support import declared_calls, run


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
    declared = declared_calls(prefix / "include/hz_rerank.h")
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


def test_a_cmake_project_takes_the_source(root, images):
    # With the command, in cargo's usual folder, everything is built already.
    options = f"-DSOURCE={root}", f"-DHZ_CARGO_TARGET_DIR={root}/target", "-DHZ_COMMAND=ON"
    run("cmake", "-S", root / "tests/ports/subproject", "-B", "build", *options)
    run("cmake", "--build", "build", "--target", "minimal_hz_rerank", "minimal_static")
    for kind in ("hz_rerank", "static"):
        assert "verified a.jpg" in run(f"build/minimal_{kind}", *images).stdout


def assert_installs(*packages):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", *packages)
    job = "import hz_rerank as hz; print(hz.Handle().rerank(['q.jpg'], ['b.jpg', 'a.jpg'])['index'], hz._library._name)"
    assert re.fullmatch(
        r"\[\[1 0\]\] .*/site-packages/hz_rerank/libhz_rerank.so\n", run("venv/bin/python", "-I", "-c", job).stdout
    )


SHARDED_JOB = """
import os, tempfile
# With this, Ray binds to loopback.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
import ray
from hz_rerank.sharded import ShardedGallery
with tempfile.TemporaryDirectory() as folder:
    ray.init("local", num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=folder)
    gallery = ShardedGallery(folder + "/shards", 2, create=True)
    gallery.add_all(["a", "b"], ["a.jpg", "b.jpg"])
    assert gallery.search(["q.jpg"], 1)[0][0].id == "a"
    ray.shutdown()
"""


def test_the_wheel_is_manylinux_and_works_with_the_oldest_versions_that_it_declares(root, images):
    run("make", "wheel", f"PYTHON={sys.executable}", cwd=root)
    [wheel] = root.glob("target/wheels/*.whl")
    audit = run(*root.glob("target/tools/auditwheel*/bin/auditwheel"), "show", wheel).stdout
    assert re.search(r'platform\s+tag:\s+"(manylinux_\w+)"', audit)[1] in wheel.name
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["ray"]
    assert_installs(wheel, *(requirement.replace(">=", "==") for requirement in declared))
    run("venv/bin/python", "-I", "-c", SHARDED_JOB)


def test_pip_builds_the_package_from_git(root, images, monkeypatch, tmp_path):
    shutil.copytree(root, "repository", ignore=shutil.ignore_patterns("target", ".git"))
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
        run("git", *command.split(), cwd="repository")
    # Unoptimised, it builds in a third of the time.
    monkeypatch.setenv("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "built"))
    assert_installs(f"git+{(tmp_path / 'repository').as_uri()}")
