"""These tests use what `make test` has built: the release library, the programs and the rendered scenes."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
os.environ.setdefault("HZ_LIBRARY", str(ROOT / "target/release/libhz_rerank.so"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def target():
    return ROOT / "target"


@pytest.fixture(scope="session")
def scenes(target):
    return target / "demo" / "scenes"


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("HZ_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public data sets in {folder}")
    return folder


@pytest.fixture(scope="session")
def hz(target):
    return target / "release" / "hz"


@pytest.fixture(scope="session")
def from_hub(target):
    from hz_rerank import Handle

    def fetch(name):
        try:
            Handle(f"profile = 'hybrid'\nnetwork = {{ model = '{name}', cache_dir = '{target}/models' }}")
        except RuntimeError as error:
            if "cannot be fetched" not in str(error):
                raise
            pytest.skip(str(error))
        return next((target / "models").glob(f"models--{name.replace('/', '--')}/snapshots/*"))

    return fetch
