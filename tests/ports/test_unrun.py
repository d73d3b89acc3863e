"""Platforms that nothing here can link for or run. The library is only type-checked for them."""

import pytest

import cross


@pytest.mark.parametrize(
    ("target", "features"),
    [
        ("x86_64-pc-windows-msvc", None),
        ("aarch64-apple-darwin", "codecs,store"),
        ("aarch64-linux-android", "codecs,store"),
    ],
)
def test_the_library_type_checks(target, features, root):
    # SQLite and ring are in C, which a check does not need, so their compiler is one that makes empty files.
    tool = str(root / "tests/ports/no_compiler.sh")
    said = cross.cargo(
        "check", target, "--lib", *cross.only(features), TARGET_CC=tool, TARGET_AR=tool, SDKROOT="/"
    ).stderr
    assert "`hz-rerank` (lib) generated" not in said, said
