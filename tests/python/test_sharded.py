"""A gallery over the actors of a local Ray cluster."""

import os
import signal
import tempfile
import threading
import time

import pytest

import hz_rerank as hz

# With this, Ray binds to loopback.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

import ray  # noqa: E402

from hz_rerank.sharded import ShardedGallery, ShardError  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def cluster():
    os.environ["PYTHONPATH"] = os.path.dirname(hz.__path__[0])
    with tempfile.TemporaryDirectory() as folder:
        ray.init(
            address="local",
            num_cpus=4,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
            object_store_memory=2**27,
        )
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        yield
        ray.shutdown()


def process_of(gallery, shard):
    return ray.get(gallery._actors[shard].run.remote(lambda _: os.getpid()))


def test_shards_give_one_gallerys_verified_hits_and_survive_a_kill(scenes, tmp_path):
    pictures, queries = sorted(scenes.glob("gallery/*/*.jpg")) * 15, sorted(scenes.glob("query/*/photo-0.jpg"))[:5]
    ids, labels = [f"{index:03}" for index in range(len(pictures))], [path.parent.name for path in pictures]
    sharded, whole = (
        ShardedGallery(tmp_path, 3, create=True, profile="compact", threads=1),
        hz.Gallery(profile="compact"),
    )
    sharded.add_all(ids[:40], pictures[:40], labels[:40])
    victim = process_of(sharded, 1)

    def kill_at_work():
        def ticks():
            with open(f"/proc/{victim}/stat") as stat:
                return int(stat.read().rsplit(")")[-1].split()[11])

        idle = ticks()
        while ticks() < idle + 10:
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)

    (killer := threading.Thread(target=kill_at_work, daemon=True)).start()
    sharded.add_all(ids[40:], pictures[40:], labels[40:])
    assert not killer.is_alive() and process_of(sharded, 1) != victim
    whole.add_all(ids, pictures, labels)
    assert sharded.labels() == whole.labels() and len(sharded) == 600

    os.kill(process_of(sharded, 2), signal.SIGKILL)
    for ours, theirs in zip(sharded.search(queries, 16), whole.search(queries, 16), strict=True):
        assert {hit[:3] for hit in ours[:15]} == {hit[:3] for hit in theirs[:15]} and [
            hit.verified for hit in ours[14:]
        ] == [True, False]
    sharded.remove(ids[2::40])
    assert not sharded.search(queries[2:3], 1)[0][0].verified and sharded.search([]) == []


def test_a_missing_shard_is_an_error_and_never_comes_back_empty(scenes, tmp_path):
    sharded, pictures = ShardedGallery(tmp_path, 2, create=True), sorted(scenes.glob("gallery/*/*.jpg"))[:8]
    sharded.add_all(list("abcdefgh"), pictures)
    (tmp_path / "shard-1-of-2.hz").rename(tmp_path / "away")
    for call in (lambda: sharded.search(pictures[:1]), lambda: ShardedGallery(tmp_path, 2, create=True)):
        with pytest.raises(ShardError, match="shard 1"):
            call()
    (tmp_path / "away").rename(tmp_path / "shard-1-of-2.hz")
    with pytest.raises(ShardError, match="another number of shards"):
        ShardedGallery(tmp_path, 1, create=True)
    assert len(sharded) == 8
    ray.kill(sharded._actors[0])
    with pytest.raises(ShardError, match="shard 0"):
        sharded.search(pictures[:2])
    with pytest.raises(ShardError, match="shard 0.*timed out"):
        ShardedGallery(tmp_path, 2, actor_options=lambda _: {"resources": {"a machine that is down": 1}}, timeout=1)
