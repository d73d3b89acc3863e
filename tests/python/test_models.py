"""Finding a model: on the disk, or on a hub that these tests serve themselves."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from hz_rerank import Features, Handle
from support import random_dinov2, random_resnet, run, saved

WEIGHTS = save(random_resnet())


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body, length = self.server.answer if self.path == "/files/weights" else (302, b"", 0)
        self.send_response(status)
        self.send_header("Location", "/files/weights")
        self.send_header("Content-Length", length)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = HTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.answer = [], (200, WEIGHTS, len(WEIGHTS))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield server
    server.shutdown()
    server.server_close()


NAMED = "profile = 'delg'\nnetwork.model = 'someone/small'"


def test_a_model_is_fetched_once(hub, tmp_path, monkeypatch):
    Handle(NAMED)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Handle(NAMED)
    assert hub.requests == ["/someone/small/resolve/main/model.safetensors", "/files/weights"]
    assert (tmp_path / "hz-rerank/someone/small/model.safetensors").read_bytes() == WEIGHTS
    with pytest.raises(RuntimeError, match="HF_HUB_OFFLINE is set"):
        Handle(NAMED.replace("small", "other"))


@pytest.mark.parametrize(
    "answer",
    [
        (404, b"", 0),
        (200, b"<html>Sign in</html>", 20),
        (200, WEIGHTS[:999], len(WEIGHTS)),
        (200, WEIGHTS[:-9], len(WEIGHTS) - 9),
    ],
    ids=["missing", "a page", "cut", "short"],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(hub, tmp_path, answer):
    hub.answer = answer
    with pytest.raises(RuntimeError, match="someone/small.*cannot be fetched.*set network.model to the folder"):
        Handle(NAMED)
    assert not list(tmp_path.iterdir())


def test_delg_fetches_its_default_only_for_an_image_and_tries_again(hub, scenes):
    handle, picture = Handle("profile = 'delg'"), scenes / "gallery/scene-00/picture.jpg"
    features = Features.from_arrays(np.zeros((1, 2)), np.ones((1, 1)))
    handle.rerank([features], [features])
    Handle().extract_all([picture])
    assert hub.requests == []
    good, hub.answer = hub.answer, (503, b"", 0)
    with pytest.raises(RuntimeError, match="timm/resnet50.*503"):
        handle.extract_all([picture])
    hub.answer = good
    assert all(len(features) > 500 for features in handle.extract_all([picture] * 9))
    assert len(hub.requests) == 4


def test_a_missing_or_foreign_model_says_what_to_do(hub, hz, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "cut.safetensors").write_bytes(WEIGHTS[:-1])
    (tmp_path / "text.onnx").write_text("no model")
    zeros = np.zeros(3, "f4")
    cases = {
        "./no/where": "no such file or folder",
        "models/missing.onnx": "no such file or folder",
        "empty": "neither model.safetensors nor model.onnx",
        "pointer.safetensors": "git lfs pull",
        "cut.safetensors": "truncated",
        "text.onnx": "cannot load it as ONNX",
        saved(tmp_path / "a", {"weight": zeros}): "neither a plain ResNet nor DINOv2; export",
        saved(tmp_path / "b", random_resnet() | {"layer2.0.se.fc1.weight": zeros}): "layer2.0.se.fc1.weight",
        saved(tmp_path / "d", random_resnet() | {"layer2.0.conv2.weight": np.ones((16, 2, 3, 3), "f4")}): "not a plain",
        saved(tmp_path / "c", random_dinov2() | {"embeddings.register_tokens": zeros}): "register_tokens",
    }
    for model, message in cases.items():
        said = run(
            hz, "receptive-field", "--set", "profile=delg", "--set", f"network.model={model}", status=1, cwd=tmp_path
        ).stderr
        assert f"network.model ({model})" in said and message in said
    assert hub.requests == []
