"""Finds the gallery images that show the same object or place as a query, and proves it.

docs/python.md is the manual.
"""

from ._abi import ArgumentError, ConfigError, Error, FileError, FormatError, IncompatibleError, Interrupted, LimitError
from ._abi import library as _library
from .entries import Entry, Image
from .evaluation import Figures, evaluate, find_threshold
from .features import Features
from .gallery import Assessment, Gallery, Hit, Recognition
from .geometry import Fit, fit_points
from .handle import Handle, Pair, is_verified
from .maps import Attention, Level, Map, ReceptiveField, gem, receptive_field, select, suppress
from .objects import Link, Object, Objects, Pairing
from .pca import Pca
from .toolbox import Mixture, Quantizer, credibility, fit_mixture, kmeans, learn_codebook, pool, search, vote
from .tracker import Track, Tracker

__version__: str = _library.hz_version().decode()
VERIFIED_ABOVE = 0.6
"""A similarity above this means verified: the same object."""

__all__ = [
    "VERIFIED_ABOVE", "ArgumentError", "Attention", "ConfigError", "Entry", "Error", "Features", "Figures",
    "FileError", "Fit", "FormatError", "Gallery", "Handle", "Hit", "Image", "IncompatibleError", "Interrupted",
    "Level", "LimitError", "Map", "Pair", "Pca", "ReceptiveField", "evaluate", "find_threshold", "fit_points", "gem",
    "is_verified", "Link", "Object", "Objects", "Pairing", "Track", "Tracker",
    "receptive_field", "select", "suppress",
    "Assessment", "Mixture", "Quantizer", "Recognition", "credibility", "fit_mixture", "kmeans", "learn_codebook",
    "pool", "search", "vote",
]  # fmt: skip
