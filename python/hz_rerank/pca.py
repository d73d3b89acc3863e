"""PCA and whitening."""

from __future__ import annotations

import ctypes as c
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._abi import PTR, hz_pca_info, library
from ._calls import Array, Owner, PathLike, address, copied, integer, made, numbered, packed, text


class Pca(Owner):
    """The map from x to matrix · (x − mean)."""

    _free = library.hz_pca_free

    def __init__(self, mean: ArrayLike, matrix: ArrayLike) -> None:
        mean = packed("mean", mean, "f4", None)
        matrix = packed("matrix", matrix, "f4", None, len(mean))
        self._address = made(library.hz_pca_create, address(mean), address(matrix), len(mean), len(matrix))

    @classmethod
    def _at(cls, start: int) -> Pca:
        self = cls.__new__(cls)
        self._address = start
        return self

    @classmethod
    def fit(cls, rows: ArrayLike, outputs: int, whitening: float = 0.0, shrinkage: float = 0.0) -> Pca:
        """Each component is divided by (its variance + shrinkage · their mean variance) ** whitening; 0.5 whitens."""
        rows = packed("rows", rows, "f4", None, None)
        return cls._at(
            made(library.hz_pca_fit, address(rows), *rows.shape, integer("outputs", outputs), whitening, shrinkage)
        )

    @classmethod
    def supervised(
        cls,
        rows: ArrayLike,
        outputs: int,
        *,
        labels: Sequence[object] | None = None,
        pairs: ArrayLike | None = None,
        shrinkage: float = 0.3,
    ) -> Pca:
        """Whitens the differences between rows of one label, or between `pairs` of indices."""
        rows, pairs = (
            packed("rows", rows, "f4", None, None),
            packed("pairs", np.zeros((0, 2)) if pairs is None else pairs, "i4", None, 2),
        )
        classes = None if labels is None else numbered(labels, len(rows))
        alike = address(classes), address(pairs), len(pairs)
        return cls._at(
            made(library.hz_pca_supervise, address(rows), *rows.shape, integer("outputs", outputs), *alike, shrinkage)
        )

    @classmethod
    def from_delf(
        cls, mean: PathLike, projection: PathLike, variances: PathLike | None = None, outputs: int = 0
    ) -> Pca:
        """From .datum files; 0 outputs keeps every row of the projection."""
        paths = text(mean), text(projection), None if variances is None else text(variances)
        return cls._at(made(library.hz_pca_import, *paths, integer("outputs", outputs)))

    @staticmethod
    def save_codebook(path: PathLike, local: Pca | None, global_: Pca | None = None) -> None:
        """A file for the configuration's `codebook`."""
        library.hz_pca_save(local and local._address, global_ and global_._address, text(path))

    @classmethod
    def load_codebook(cls, path: PathLike) -> list[Pca | None]:
        """The local and the global PCA."""
        both = PTR(), PTR()
        library.hz_pca_load(text(path), *map(c.byref, both))
        return [cls._at(start.value) if start.value else None for start in both]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pca, (self.mean, self.matrix)

    def _info(self) -> Any:
        library.hz_pca_inspect(self._address, c.byref(info := hz_pca_info()))
        return info

    @property
    def mean(self) -> Array:
        return copied(self._info().mean, "f4", self._info().inputs)

    @property
    def matrix(self) -> Array:
        """A row for each output, with any whitening folded in."""
        return copied(self._info().matrix, "f4", self._info().outputs, self._info().inputs)

    def apply(self, rows: ArrayLike, normalize: bool = False) -> Array:
        """With `normalize`, each row is scaled to length 1 before and after, as DELF and a handle do it."""
        rows = packed("rows", rows, "f4", None, self._info().inputs)
        projected = np.empty((len(rows), self._info().outputs), "f4")
        library.hz_pca_apply(self._address, address(rows), len(rows), normalize, address(projected))
        return projected
