"""What hz-rerank is measured against: OpenCV's SIFT and pipeline, the fastest pair verifier, and DELF's reference."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import cKDTree
from skimage.measure import ransac
from skimage.transform import AffineTransform, ProjectiveTransform

from hz_rerank._calls import Array

LONGER_SIDE = 640
SHORTLIST = 100
RATIO = 0.8
VLAD_WORDS = 64


@dataclass
class Sift:
    points: Array
    descriptors: Array


def detect(gray: Array) -> tuple[Sequence[cv2.KeyPoint], Array]:
    keypoints, descriptors = cv2.SIFT.create(1000, contrastThreshold=0.01).detectAndCompute(gray, None)
    return keypoints, np.asarray(descriptors if keypoints else np.zeros((0, 128)), "f4")


def read_gray(path: Path) -> Array:
    gray = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if gray is None:
        raise OSError(f"OpenCV cannot read {path}")
    return gray


def root_sift(path: Path, longer_side: int | None = LONGER_SIDE) -> Sift:
    """Points are in the file's own pixels. With no `longer_side` the image keeps its size."""
    full = gray = read_gray(path)
    if longer_side:
        scale = longer_side / max(full.shape)
        size = round(full.shape[1] * scale), round(full.shape[0] * scale)
        gray = cv2.resize(full, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    keypoints, descriptors = detect(gray)
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    points = (points + 0.5) * np.divide(full.shape, gray.shape)[::-1] - 0.5
    return Sift(points.astype("f4"), np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-9)))


def matched_points(query: Sift, image: Sift) -> tuple[Array, Array]:
    """One sgemm for all distances between unit descriptors, the two nearest in each row, the ratio test."""
    if len(query.points) == 0 or len(image.points) < 2:
        return query.points[:0], image.points[:0]
    cosines = query.descriptors @ image.descriptors.T
    rows, nearest = np.arange(len(cosines)), cosines.argmax(1)
    first = cosines[rows, nearest]
    cosines[rows, nearest] = -1
    kept = 1 - first < RATIO**2 * (1 - cosines.max(1))
    return query.points[kept], image.points[nearest[kept]]


def fastest_verifier(query: Sift, image: Sift) -> int:
    source, target = matched_points(query, image)
    if len(source) < 3:
        return 0
    return int(cv2.estimateAffine2D(source, target, ransacReprojThreshold=10)[1].sum())


def delf_matches(query: Sift, image: Sift, ratio_test: bool = False) -> Array:
    """The index in the query and in the image of each putative match."""
    tree = cKDTree(image.descriptors)
    if ratio_test:
        distances, rows = tree.query(query.descriptors, k=2)
        kept, rows = distances[:, 0] < 0.9 * distances[:, 1], rows[:, 0]
    else:
        distances, rows = tree.query(query.descriptors, distance_upper_bound=0.9)
        kept = distances < 0.9
    return np.stack([np.flatnonzero(kept), rows[kept]], axis=1)


def delf_inliers(query: Sift, image: Sift, matches: Array, seed: int = 0, homography: bool = False) -> int:
    if len(matches) <= 3:
        return 0
    points = image.points[matches[:, 1]].astype(float), query.points[matches[:, 0]].astype(float)
    model, size = (ProjectiveTransform, 4) if homography else (AffineTransform, 3)
    with warnings.catch_warnings(action="ignore"):
        inliers = ransac(points, model, size, residual_threshold=10, max_trials=1000, rng=seed)[1]
    return 0 if inliers is None else int(inliers.sum())


def delf_reference(query: Sift, image: Sift) -> int:
    return delf_inliers(query, image, delf_matches(query, image))


def magsac(query: Sift, image: Sift) -> tuple[Array | None, int]:
    source, target = matched_points(query, image)
    if len(source) < 4:
        return None, 0
    homography, mask = cv2.findHomography(source, target, cv2.USAC_MAGSAC, 5.0)
    return homography, 0 if homography is None else int(mask.sum())


def vlad(descriptors: Array, words: Array) -> Array:
    nearest = (descriptors @ words.T - (words**2).sum(1) / 2).argmax(1)
    members = (nearest == np.arange(len(words))[:, None]).astype("f4")
    residuals = members @ descriptors - members.sum(1, keepdims=True) * words
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-9
    return np.asarray(residuals.ravel() / (np.linalg.norm(residuals) + 1e-9))


def pipeline(queries: Sequence[Path], gallery: Sequence[Path]) -> tuple[Array, Array]:
    """From files to ranks: each query's order of the gallery, and the inliers along that order."""
    images = [root_sift(path) for path in gallery]
    training = np.concatenate([image.descriptors for image in images])
    training = training[:: max(1, len(training) // 50_000)]
    cv2.setRNGSeed(0)
    rounds = (cv2.TERM_CRITERIA_MAX_ITER, 20, 0.0)
    words = cv2.kmeans(training, VLAD_WORDS, np.empty(0, "i4"), rounds, 1, cv2.KMEANS_PP_CENTERS)[2]
    vectors = np.stack([vlad(image.descriptors, words) for image in images])
    orders, counts = [], []
    for path in queries:
        query = root_sift(path)
        scores, inliers = vectors @ vlad(query.descriptors, words), np.zeros(len(images), int)
        for index in np.argsort(-scores)[:SHORTLIST]:
            inliers[index] = magsac(query, images[index])[1]
        orders.append(np.lexsort((-scores, -inliers)))
        counts.append(inliers[orders[-1]])
    return np.stack(orders), np.stack(counts)
