"""The re-rank call on a gallery that is larger than the handle's cache."""

from pathlib import Path

import numpy as np
import pytest

from hz_rerank import Handle


@pytest.mark.parametrize("as_entry", [str, Path.read_bytes])
@pytest.mark.parametrize("more", ["", "rerank.stages = ['alpha-qe']"])
def test_every_call_ranks_as_without_a_cache(scenes, as_entry, more):
    gallery = list(map(as_entry, sorted(scenes.glob("gallery/*/*.jpg"))))
    queries = sorted(scenes.glob("query/*/photo-0.jpg"))[::8]
    small, none = (Handle(more, cache_mb=size, shortlist=3) for size in (1, 0))
    for query, expected in zip(queries, none.rerank(queries, gallery), strict=True):
        assert np.array_equal(small.rerank([query], gallery)[0], expected)
    assert small.verify(queries[0], gallery[0]).similarity == none.verify(queries[0], gallery[0]).similarity
