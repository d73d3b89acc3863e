"""The retrieval test, on rankings from anywhere."""

import ctypes as c
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._abi import FLOAT, hz_figures, hz_rankings, library
from ._calls import Array, address, packed, sized


class Figures(NamedTuple):
    """Those of `hz eval`. Rates are counts divided by the number of queries."""

    top1: int
    accepted: int
    false_alarms: int
    rank1: float
    map: float
    accuracy: float
    false_alarm_rate: float
    average_precisions: Array


def _rankings(indices: ArrayLike, similarities: ArrayLike, query_classes: ArrayLike, gallery_classes: ArrayLike) -> Any:
    queries = len(np.asarray(query_classes))
    classes = packed(
        "the classes", np.unique(np.concatenate([query_classes, gallery_classes]), return_inverse=True)[1], "i4", None
    )
    indices = packed("indices", indices, "i4", queries, None)
    arrays = {"indices": indices, "similarities": packed("similarities", similarities, "f4", *indices.shape)}
    arrays |= {"query_classes": classes[:queries], "gallery_classes": classes[queries:]}
    rankings = sized(hz_rankings, **{name: address(values) for name, values in arrays.items()})
    (rankings.query_count, rankings.top_k), rankings.gallery_count = indices.shape, len(classes) - queries
    rankings.kept = arrays
    return rankings


def evaluate(
    indices: ArrayLike,
    similarities: ArrayLike,
    query_classes: ArrayLike,
    gallery_classes: ArrayLike,
    threshold: float = 0.6,
) -> Figures:
    """Each query has a row of gallery indices, best first, which -1 ends. Classes are numbers or strings."""
    rankings, figures = _rankings(indices, similarities, query_classes, gallery_classes), hz_figures()
    precisions = np.empty(rankings.query_count)
    library.hz_rankings_evaluate(c.byref(rankings), threshold, c.byref(figures), address(precisions))
    return Figures._make([*(getattr(figures, name) for name in Figures._fields[:-1]), precisions])


def find_threshold(
    indices: ArrayLike,
    similarities: ArrayLike,
    query_classes: ArrayLike,
    gallery_classes: ArrayLike,
    false_alarm_rate: float,
) -> float:
    """The lowest above which there are at most so many false alarms a query."""
    rankings, threshold = _rankings(indices, similarities, query_classes, gallery_classes), FLOAT()
    library.hz_threshold_find(c.byref(rankings), false_alarm_rate, c.byref(threshold))
    return threshold.value
