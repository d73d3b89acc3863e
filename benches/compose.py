"""Photos and clips with objects at known places, and copies of known kinds. The tests use them too."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from hz_rerank._calls import Array


def read(path: Path) -> Array:
    image = cv2.imread(str(path))
    if image is None:
        raise OSError(f"OpenCV cannot read {path}")
    return image


def resized(image: Array, width: float, height: float) -> Array:
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, (round(width), round(height)), interpolation=method)


def jpeg(image: Array, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def mosaic(images: Sequence[Array], columns: int, width: int, height: int) -> Array:
    cells = [resized(image, width, height) for image in images]
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])


def corners(image: Array) -> Array:
    return np.asarray(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * image.shape[1::-1] - 0.5)


def pose(image: Array, centre: Sequence[float] | Array, side: float, angle: float, slant: Array | float = 0) -> Array:
    """The outline of an image whose longer side has this length. `slant` moves each corner by shares of that."""
    cos, sin = np.cos(angle), np.sin(angle)
    centred = (corners(image) - corners(image).mean(0)) / max(image.shape[:2]) + slant
    return np.asarray(side * centred @ np.array([[cos, sin], [-sin, cos]]) + centre)


def paste(canvas: Array, image: Array, outline: Array) -> None:
    scale = min(1, 1.2 * np.sqrt(cv2.contourArea(outline.astype("f4")) / image.shape[0] / image.shape[1]))
    image = resized(image, image.shape[1] * scale, image.shape[0] * scale)
    homography = cv2.getPerspectiveTransform(corners(image).astype("f4"), outline.astype("f4"))
    cv2.warpPerspective(image, homography, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)


def clip(
    backdrop: Array, passes: Sequence[tuple[Array, int, int]], frames: int, rng: np.random.Generator
) -> Iterator[tuple[Array, list[Array | None]]]:
    """Noisy frames, a fifth of them blurred, each with the outline of every pass that is in it.

    A pass is an image with its first frame and the one after its last. Those that are next in the list take turns
    in the frame's left and right half.
    """
    height, width = backdrop.shape[:2]
    phases, slants = rng.uniform(0, 7, (len(passes), 4)), rng.uniform(-0.04, 0.04, (len(passes), 4, 2))
    for number in range(frames):
        frame, outlines = backdrop.copy(), list[Array | None]()
        for index, (image, first, end) in enumerate(passes):
            across, down, near, turn = np.sin(phases[index] + number * np.array([0.11, 0.07, 0.05, 0.06]))
            centre = width * (0.26 + 0.48 * (index % 2) + 0.05 * across), height * (0.5 + 0.17 * down)
            outline = pose(image, centre, width * (0.36 + 0.04 * near), 0.25 * turn, slants[index] * across)
            outlines.append(outline if first <= number < end else None)
            if first <= number < end:
                paste(frame, image, outline)
        if rng.random() < 0.2:
            streak = cv2.line(np.zeros((21, 21), "f4"), (0, (y := int(rng.integers(21)))), (20, 20 - y), (1,))
            frame = cv2.filter2D(cv2.GaussianBlur(frame, (0, 0), 2), -1, streak / streak.sum())
        yield (frame + rng.normal(0, 3, (height, width, 1))).clip(0, 255).astype("u1"), outlines


def copies(image: Array, rng: np.random.Generator) -> dict[str, tuple[bytes, str]]:
    """For each way to copy an image: a file, and the kind of its pair with the image."""
    height, width = image.shape[:2]
    scale, (x, y) = rng.uniform(0.4, 0.8), rng.integers(0, [width // 2, height // 2])
    outline = pose(image, (0, 0), max(width, height), rng.uniform(0, 2 * np.pi))
    rotated = np.zeros((*np.ptp(outline, axis=0).astype(int)[::-1] + 1, 3), "u1")
    paste(rotated, image, outline - outline.min(0))
    return {
        "rescaled": (jpeg(resized(image, width * scale, height * scale)), "copy"),
        "recompressed": (jpeg(image, int(rng.integers(15, 50))), "copy"),
        "turned": (jpeg(np.rot90(image, int(rng.integers(1, 4)))), "copy"),
        "rotated": (jpeg(rotated), "copy"),
        "cropped": (jpeg(image[y : y + height // 2, x : x + width // 2]), "crop"),
    }
