"""The declarations of hz_rerank.h, which a test holds to the header, and its errors as exceptions."""

import ctypes as c
import os
import sys
from ctypes.util import find_library
from pathlib import Path
from typing import Any

INT, SIZE, FLOAT, DOUBLE, U32, U64, I64 = c.c_int, c.c_size_t, c.c_float, c.c_double, c.c_uint32, c.c_uint64, c.c_int64
PTR, TEXT = c.c_void_p, c.c_char_p


def _struct(name: str, /, **fields: Any) -> Any:
    return type(name, (c.Structure,), {"_fields_": [(field.rstrip("_"), kind) for field, kind in fields.items()]})


# fmt: off
hz_image = _struct(
    "hz_image", tag=c.c_char * 8, struct_size=U32, format=INT, encoded=PTR, encoded_size=SIZE, width=INT, height=INT,
    planes=PTR * 3, strides=SIZE * 3, quarter_turns=INT, region_x=INT, region_y=INT, region_width=INT,
    region_height=INT)
hz_arrays = _struct(
    "hz_arrays", struct_size=U32, count=INT, points=PTR, descriptor_type=INT, descriptor_length=INT, descriptors=PTR,
    scales=PTR, angles=PTR, strengths=PTR, global_=PTR, global_length=INT, width=INT, height=INT)
hz_features_info = _struct(
    "hz_features_info", struct_size=U32, count=INT, keypoints=PTR, strengths=PTR, descriptor_type=INT,
    descriptor_length=INT, descriptors=PTR, global_=PTR, global_length=INT, extent=FLOAT * 4, codebook=U64,
    upright=INT, token_count=INT)
hz_result = _struct("hz_result", index=INT, similarity=FLOAT, score=FLOAT, inliers=INT)
hz_pair = _struct(
    "hz_pair", similarity=FLOAT, inliers=INT, transform=DOUBLE * 9, points=PTR, indices=PTR, match_count=INT,
    matches=PTR, refusal=c.c_char_p, difference_count=INT, differences=PTR)
hz_picture = _struct("hz_picture", width=INT, height=INT, rgb=PTR, png=PTR, png_size=SIZE)
hz_hit = _struct("hz_hit", id=TEXT, label=TEXT, similarity=FLOAT, score=FLOAT, inliers=INT)
hz_data = _struct("hz_data", bytes=PTR, size=SIZE)
hz_hits = _struct(
    "hz_hits", rows=INT, count=INT, hits=c.POINTER(hz_hit), outlines=c.POINTER(FLOAT), data=c.POINTER(hz_data))
hz_object = _struct(
    "hz_object", id=TEXT, label=TEXT, data=hz_data, similarity=FLOAT, inliers=INT, transform=DOUBLE * 9,
    outline=FLOAT * 8)
hz_track = _struct(
    "hz_track", number=I64, state=INT, first_frame=I64, last_frame=I64, first_seconds=DOUBLE, last_seconds=DOUBLE)
hz_objects = _struct("hz_objects", count=INT, objects=c.POINTER(hz_object), partial=INT, tracks=c.POINTER(hz_track))
hz_link = _struct("hz_link", a=INT, b=INT, similarity=FLOAT, kind=INT, mirrored=INT)
hz_links = _struct(
    "hz_links", count=INT, links=c.POINTER(hz_link), entry_count=INT, ids=c.POINTER(TEXT), group_count=INT,
    groups=c.POINTER(INT))
hz_fit_options = _struct(
    "hz_fit_options", struct_size=U32, model=INT, threshold_px=FLOAT, max_trials=INT, confidence=DOUBLE, seed=U64)
hz_fit = _struct("hz_fit", transform=DOUBLE * 9, inliers=INT, trials=INT)
hz_rankings = _struct(
    "hz_rankings", struct_size=U32, query_count=INT, gallery_count=INT, top_k=INT, indices=PTR, similarities=PTR,
    query_classes=PTR, gallery_classes=PTR)
hz_figures = _struct(
    "hz_figures", top1=I64, accepted=I64, false_alarms=I64, rank1=DOUBLE, map=DOUBLE, accuracy=DOUBLE,
    false_alarm_rate=DOUBLE)
hz_receptive_field = _struct("hz_receptive_field", size=INT, stride=INT, padding=INT, output_width=INT)
hz_map = _struct(
    "hz_map", struct_size=U32, value_type=INT, layout=INT, channels=INT, height=INT, width=INT, data=PTR,
    channel_stride=SIZE, row_stride=SIZE, column_stride=SIZE, scale=FLOAT, zero_point=INT)
hz_level = _struct(
    "hz_level", struct_size=U32, input_width=INT, input_height=INT, content=FLOAT * 4, local=PTR, attention=PTR,
    global_=PTR)
hz_matrix = _struct("hz_matrix", rows=INT, columns=INT, values=PTR)
hz_pca_info = _struct("hz_pca_info", inputs=INT, outputs=INT, mean=PTR, matrix=PTR)

# Each in the order of its constants' values.
FORMATS = ["encoded", "gray8", "bgr", "rgb", "bgra", "rgba", "nv12", "nv21", "i420", "yuyv"]
DESCRIPTORS = ["float", "binary", "builtin"]
MODELS = ["homography", "affine", "similarity"]
TYPES = ["f32", "f16", "i8", "u8"]
LAYOUTS = ["chw", "hwc"]
STATES = ["appeared", "visible", "hidden", "gone"]
PAIR_KINDS = ["identical", "copy", "crop", "view"]

# The arguments of each call that returns a status: p is a pointer, i an int, z a size_t, f a float, d a double.
CHECKED = {
    "create": "pp", "config_get": "pp", "simd_get": "pp", "time_get": "ppp", "network_time_get": "pp",
    "interrupt_set": "dp", "camera_set": "ppp",
    "reRank_By_Geometric_Verification": "ppipiipp", "rerank": "ppipiip", "shortlist_rerank": "pppippiip",
    "pair_verify": "pppp", "pair_draw": "pppp", "points_fit": "ppippp",
    "extract": "ppp", "batch_extract": "ppip", "features_create": "pp", "features_load": "pzp", "delf_load": "pzpzp",
    "features_save": "pp", "features_serialize": "ppzp", "features_inspect": "pp", "features_attach": "pppp",
    "gallery_create": "pp", "gallery_open": "ppip", "gallery_load": "pzpp", "gallery_handle": "pp",
    "gallery_add": "pppp", "gallery_replace": "pppp", "gallery_batch_add": "ppppii", "gallery_remove": "ppip",
    "gallery_count": "pp", "gallery_list": "pp", "gallery_search": "ppiip", "gallery_features": "ppp",
    "gallery_save": "pp", "gallery_vacuum": "p", "gallery_serialize": "ppzp",
    "gallery_put": "pppppii", "gallery_locate": "ppip", "gallery_pairs": "pip",
    "tracker_create": "pp", "tracker_update": "ppdp", "tracker_finish": "pp",
    "rankings_evaluate": "pfpp", "threshold_find": "pdp",
    "receptive_field_compute": "piip", "maps_extract": "ppiiip", "gem_pool": "pfp", "attention_load": "pp",
    "attention_apply": "ppppp", "boxes_compute": "piipp", "scores_select": "pifipp", "boxes_suppress": "ppifipp",
    "pca_create": "ppiip", "pca_fit": "piiiddp", "pca_import": "pppip", "pca_apply": "ppiip", "pca_inspect": "pp",
    "pca_save": "ppp", "pca_load": "ppp", "pca_supervise": "piiippidp",
    "maps_pool": "ppiipipp", "codebook_learn": "pppip", "vocabulary_get": "pp", "regions_extract": "pppip",
    "kmeans_fit": "ppiiip", "mixture_fit": "ppiiip", "quantizer_fit": "ppiiip", "quantizer_encode": "ppiipip",
    "quantizer_search": "ppiipipiip", "vectors_search": "ppipiiip",
    "gallery_recognize": "ppippp", "gallery_assess": "ppp", "neighbours_vote": "pppiip",
    "credibility_compute": "pipiip",
}
FREEING = [
    "destroy", "features_free", "pair_free", "picture_free", "gallery_close", "hits_free", "attention_free", "pca_free",
    "matrix_free", "objects_free", "links_free", "tracker_free"]
# fmt: on
KINDS = {"p": PTR, "i": INT, "z": SIZE, "f": FLOAT, "d": DOUBLE}


class Error(RuntimeError):
    """A call failed; the message names the cause."""


class ArgumentError(Error, ValueError):
    """An argument is out of range."""


class ConfigError(Error, ValueError):
    """The configuration is not valid."""


class FileError(Error, OSError):
    """A file could not be read, written or fetched."""


class FormatError(Error):
    """Data is corrupt, truncated or in a format that is not supported."""


class LimitError(Error):
    """Input is past a stated limit of size."""


class IncompatibleError(Error):
    """Two sets of features cannot be compared."""


class Interrupted(Error, TimeoutError):
    """The call passed its time limit."""


ERRORS = {
    -1: ArgumentError,
    -2: ConfigError,
    -3: FileError,
    -4: FormatError,
    -5: LimitError,
    -6: IncompatibleError,
    -7: Error,
    -8: Interrupted,
}


def _check(status: Any, *_: Any) -> Any:
    if status:
        raise ERRORS.get(status, Error)(library.hz_last_error().decode())


def _installed() -> str:
    """The library in the package or, if that has none, the system's."""
    if own := next(Path(__file__).parent.glob("*hz_rerank.*"), None):
        return str(own)
    # Windows finds a DLL on the PATH only by its full name.
    return "libhz_rerank.so.0" if sys.platform == "linux" else find_library("hz_rerank") or "hz_rerank"


def _load() -> c.CDLL:
    loaded = c.CDLL(os.environ.get("HZ_LIBRARY") or _installed())
    for name, arguments in CHECKED.items():
        function = getattr(loaded, f"hz_{name}")
        function.argtypes, function.errcheck = [KINDS[letter] for letter in arguments], _check
    for name in FREEING:
        function = getattr(loaded, f"hz_{name}")
        function.argtypes, function.restype = [PTR], None
    loaded.hz_is_verified.argtypes = [FLOAT, INT]
    loaded.hz_version.restype = loaded.hz_last_error.restype = TEXT
    return loaded


library = _load()
