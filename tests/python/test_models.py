"""Finding a model: on the disk, or on a hub that these tests serve themselves."""

import hashlib
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from hz_rerank import Features, Gallery, Handle
from support import random_dinov2, random_resnet, run, saved

FIRST, SECOND = "1" * 40, "2" * 40
WEIGHTS, NEWER = save(random_resnet()), save(random_resnet(seed=1))


class Hub(BaseHTTPRequestHandler):
    """As the real one: a renamed repository redirects on the same host, and a file to another."""

    def do_GET(self):
        hub, parts = self.server, self.path.split("/")
        hub.requests.append((self.path, self.headers["Authorization"]))
        if parts[1] == "files":
            return self.send_file(hub.commits[parts[2]])
        if parts[2] == "renamed":
            return self.send(307, {"Location": self.path.replace("renamed", "small")})
        commit = {"main": hub.main, "v1": FIRST}.get(parts[4], parts[4])
        hub.commits.setdefault(commit, WEIGHTS)
        etag = f'"{hashlib.sha256(hub.commits[commit]).hexdigest()}"'
        location = f"http://localhost:{hub.server_port}/files/{commit}"
        return self.send(302, {"Location": location, "X-Repo-Commit": commit, "X-Linked-Etag": etag})

    def send_file(self, weights):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int | bytes):
            return self.send(200, {}, fault) if isinstance(fault, bytes) else self.send(fault, {"Retry-After": 0})
        self.send(206 if start else 200, {"Content-Length": len(weights) - start}, weights[start:][: fault and 999])
        time.sleep(3 * (fault == "stall"))

    def send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "Connection": "close"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.faults, server.main, server.commits = [], [], FIRST, {SECOND: NEWER}
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield server
    server.shutdown()
    server.server_close()


NAMED = "profile = 'delg'\nnetwork.model = 'someone/small'"


@pytest.mark.parametrize(
    ("variable", "below"), [("XDG_CACHE_HOME", "huggingface/hub"), ("HF_HOME", "hub"), ("HF_HUB_CACHE", "")]
)
def test_a_model_is_fetched_once_into_the_hubs_own_cache(hub, tmp_path, monkeypatch, variable, below):
    monkeypatch.setenv(variable, str(tmp_path / "set"))
    Handle(NAMED)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert f"someone/small@{FIRST}" in Handle(NAMED).config
    assert [path for path, _ in hub.requests] == ["/someone/small/resolve/main/model.safetensors", f"/files/{FIRST}"]
    folder = tmp_path / "set" / below / "models--someone--small"
    file = folder / "snapshots" / (folder / "refs/main").read_text() / "model.safetensors"
    assert file.read_bytes() == WEIGHTS and file.resolve() == folder / "blobs" / hashlib.sha256(WEIGHTS).hexdigest()
    with pytest.raises(RuntimeError, match="HF_HUB_OFFLINE is set"):
        Handle(NAMED.replace("small", "other"))


def test_the_saved_token_goes_to_the_hub_alone(hub, tmp_path):
    (tmp_path / "huggingface").mkdir()
    (tmp_path / "huggingface/token").write_text("hf_test\n")
    Handle(NAMED.replace("small", "renamed"))
    assert [token for _, token in hub.requests] == ["Bearer hf_test", "Bearer hf_test", None]


@pytest.mark.parametrize("faults", [[503, 429, 500], ["cut", "cut"], ["stall"]])
def test_a_download_outlasts_passing_faults(hub, monkeypatch, faults):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    hub.faults = list(faults)
    Handle(NAMED)
    assert len(hub.requests) == 2 + 2 * len(faults)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [([404], "cannot be fetched"), ([503] * 9, "503"), ([b"<html>Sign in</html>"], "SHA-256"), ([NEWER], "SHA-256")],
    ids=["missing", "down", "a page", "other weights"],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(hub, tmp_path, faults, cause):
    hub.faults = list(faults)
    with pytest.raises(RuntimeError, match=f"someone/small.*{cause}.*set network.model to the folder"):
        Handle(NAMED)
    assert not list(tmp_path.iterdir())


def test_a_gallery_keeps_its_revision_when_the_hub_moves_on(hub, scenes, tmp_path):
    picture = scenes / "gallery/scene-00/picture.jpg"
    Gallery.open(tmp_path / "g.hz", NAMED, create=True).add("a", picture)
    hub.main, elsewhere = SECOND, f"network.cache_dir = '{tmp_path}/elsewhere'"
    for keys in ("", NAMED):
        assert Gallery.open(tmp_path / "g.hz", f"{keys}\n{elsewhere}").search([picture])[0][0].verified
    for revision, commit in (("", SECOND), ("@v1", FIRST), (f"@{FIRST}", FIRST)):
        assert commit in Handle(NAMED.replace("small", f"small{revision}") + f"\n{elsewhere}").config


def test_the_default_of_delg_is_pinned_and_fetched_only_for_an_image(hub, scenes):
    handle, picture = Handle("profile = 'delg'"), scenes / "gallery/scene-00/picture.jpg"
    features = Features.from_arrays(np.zeros((1, 2)), np.ones((1, 1)))
    handle.rerank([features], [features])
    Handle().extract_all([picture])
    assert hub.requests == []
    # A failure is not kept.
    for attempts in (1, 2):
        with pytest.raises(RuntimeError, match="timm/resnet50.*SHA-256 is .*, not 773525d5"):
            handle.extract_all([picture])
        assert len(hub.requests) == 2 * attempts
    assert (
        hub.requests[0][0]
        == "/timm/resnet50.a1_in1k/resolve/767268603ca0cb0bfe326fa87277f19c419566ef/model.safetensors"
    )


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
