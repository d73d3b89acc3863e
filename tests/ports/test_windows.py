"""The DLL, built with MinGW, installed and found by CMake, and run under Wine in a folder with a Chinese name."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

import cross
import hz_rerank as hz
from support import declared_calls, run

TARGET = "x86_64-pc-windows-gnu"
MINGW = "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("windows") / "图库 测试").mkdir()
    return folder


@pytest.fixture(scope="module")
def programs(root, home):
    flags = cross.flags(TARGET) + cross.only(os.environ.get("HZ_WINDOWS_FEATURES"))
    options = {"RUST_TARGET": TARGET, "CARGO_TARGET_DIR": cross.OUT, "COMMAND": "OFF"}
    options |= {"CARGO_PROFILE": "cross", "CARGO_FLAGS": ";".join(flags)}
    library, tests = home / "library", home / "tests"
    settings = (f"-DHZ_{key}={value}" for key, value in options.items())
    run("cmake", "-S", root, "-B", library, *MINGW, *settings, env=cross.ENVIRONMENT)
    run("cmake", "--build", library, env=cross.ENVIRONMENT, timeout=2400)
    run("cmake", "--install", library, "--prefix", home / "installed")
    settings = "-DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++", f"-DCMAKE_PREFIX_PATH={home}/installed"
    run("cmake", "-S", root / "tests/ports/windows", "-B", tests, *MINGW, *settings)
    run("cmake", "--build", tests, "--parallel", "2")
    return tests / "bin"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Wine takes its code page from the locale."""
    folder = tmp_path_factory.mktemp("wine")
    run("localedef", "-i", "zh_CN", "-f", "UTF-8", folder / "zh_CN.UTF-8")
    variables = os.environ | {"LOCPATH": str(folder), "LC_ALL": "zh_CN.UTF-8", "WINEPREFIX": f"{folder}/prefix"}
    variables |= {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d"}
    (folder / "prefix").mkdir()
    # The server and its services outlive each program, and would hold its pipes open.
    for command in (["wineserver", "--persistent"], ["wine", "wineboot", "--init"]):
        subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    yield variables
    subprocess.run(["wineserver", "--kill"], env=variables)


@pytest.fixture
def folder(home, scenes, tmp_path):
    """It has three scenes, under folders with Chinese names."""
    own = home / tmp_path.name
    for part, name in (("gallery", "图 库"), ("query", "查 询")):
        for number in (1, 2, 3):
            shutil.copytree(scenes / part / f"scene-0{number}", own / name / f"场景 {number}")
    return own


@pytest.fixture
def wine(programs, environment, folder):
    def call(program, *arguments, **options):
        command = "wine", programs / f"{program}.exe", *arguments
        return run(*command, cwd=folder, env=environment, **options)

    return call


@pytest.fixture
def start(programs, environment, folder):
    def call(program, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(["wine", programs / f"{program}.exe", *arguments], cwd=folder, env=environment, **pipes)

    return call


def test_the_dll_exports_the_headers_calls(root, programs):
    declared = declared_calls(root / "include/hz_rerank.h")
    table = run("x86_64-w64-mingw32-objdump", "-p", programs / "hz_rerank.dll").stdout
    assert set(re.findall(r"^\s+\[ *\d+\] (hz_\w+)$", table, re.M)) == declared


@pytest.mark.parametrize("program", ["minimal", "minimal_static"])
def test_the_minimal_program_takes_paths_in_the_code_page(program, wine, target, folder):
    paths = ["查 询/场景 2/photo-0.jpg", *(f"图 库/场景 {number}/picture.jpg" for number in (1, 2, 3))]
    there, here = wine(program, *paths, encoding="gbk").stdout, run(target / "c/minimal", *paths, cwd=folder).stdout
    assert there == here and f"verified {paths[2]}" in there


def test_the_demo_gives_the_figures_and_the_files_that_it_does_here(wine, target, folder):
    for _ in range(2):
        wine("retrieval_demo", "图 库", "查 询", "结 果")
    run(target / "c/retrieval_demo", "图 库", "查 询", "here", cwd=folder)
    outs = folder / "结 果", folder / "here"
    there, here = (json.loads((out / "figures.json").read_text()) | {"seconds": 0} for out in outs)
    assert there == here and there["accepted"] == 6
    there, here = ({path.relative_to(out) for path in out.rglob("*")} for out in outs)
    assert there == here


def test_the_header_works_from_cpp11_and_threads_share_a_gallery(wine):
    wine("header_in_cpp11")
    wine("soak", "200", "图库.hz")


@pytest.mark.parametrize("example", ["camera_loop", "npu_loop"])
def test_it_gives_the_same_answers(example, programs, environment, answers_as_here):
    answers_as_here(example, "wine", programs / f"{example}.exe", env=environment)


def test_paths_are_utf8_or_in_the_code_page_and_files_have_stamps(start, folder):
    for name, number in (("a", 1), ("b", 2)):
        (folder / f"{name}.jpg").write_bytes((folder / f"图 库/场景 {number}/picture.jpg").read_bytes().ljust(1 << 20))
    time.sleep(4)
    with start("paths") as program:
        read = []
        for word in ("settled\n", "called\n"):
            assert program.stdout.readline() == word
            read.append(int(Path(f"/proc/{program.pid}/io").read_text().split()[1]))
            print(file=program.stdin, flush=True)
    assert program.returncode == 0 and read[1] - read[0] < 1 << 20


def test_a_killed_writer_loses_nothing_that_it_acknowledged(start, wine, folder):
    arguments, acknowledged = ("我的 图库.hz", "图 库/场景 1/picture.jpg"), set()
    for turn in range(8):
        with start("enrol", *arguments, f"turn{turn}") as writer:
            while (line := writer.stdout.readline().strip()) != f"turn{turn}-2":
                assert line
                acknowledged.add(line)
            time.sleep(0.013 * turn)
            writer.kill()
            acknowledged |= {line, *(rest.strip() for rest in writer.stdout if rest.endswith("\n"))}
        listed = set(wine("enrol", *arguments).stdout.split())
        assert acknowledged <= listed and len(listed - acknowledged) <= 1
        acknowledged = listed
    assert set(hz.Gallery.open(folder / arguments[0]).labels()) == listed
    with closing(sqlite3.connect(folder / arguments[0])) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
