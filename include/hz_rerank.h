/* hz-rerank: finds the gallery images that show the same object or place as a query. */

#ifndef HZ_RERANK_H
#define HZ_RERANK_H

/* Generated from src/ffi by cbindgen; `make header` renews it. docs/c-api.md is the manual. */

#include <stddef.h>
#include <stdint.h>

/* A call that returns int gives HZ_OK or a negative HZ_ERROR_*; hz_last_error() then has the message,
 * and no output has been written. */

/* A similarity above this means verified: the same object. */
#define HZ_VERIFIED_ABOVE 0.6f

/* Initialisers of the structs that a caller fills, as in: hz_image image = HZ_IMAGE_INIT; */
#define HZ_IMAGE_INIT \
  {{0xFF, 'H', 'Z', 'I', 'M', 'A', 'G', 'E'}, sizeof(hz_image), 0, NULL, 0, 0, 0, {NULL, NULL, NULL}, \
   {0, 0, 0}, 0, 0, 0, 0, 0}
#define HZ_ARRAYS_INIT {sizeof(hz_arrays), 0, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, 0, 0}
#define HZ_FEATURES_INFO_INIT {sizeof(hz_features_info), 0, NULL, NULL, 0, 0, NULL, NULL, 0, {0, 0, 0, 0}, 0}
#define HZ_FIT_OPTIONS_INIT {sizeof(hz_fit_options), 0, 0, 0, 0, 0}

/**
 * The bytes of an image file or a features file.
 */
#define HZ_FORMAT_ENCODED 0

#define HZ_FORMAT_GRAY8 1

#define HZ_FORMAT_BGR 2

#define HZ_FORMAT_RGB 3

/**
 * A is opacity, unless it is 0 in every pixel.
 */
#define HZ_FORMAT_BGRA 4

/**
 * A is opacity, unless it is 0 in every pixel.
 */
#define HZ_FORMAT_RGBA 5

/**
 * Two planes: Y, and interleaved U and V.
 */
#define HZ_FORMAT_NV12 6

/**
 * Two planes: Y, and interleaved V and U.
 */
#define HZ_FORMAT_NV21 7

/**
 * Three planes: Y, U and V.
 */
#define HZ_FORMAT_I420 8

#define HZ_FORMAT_YUYV 9

#define HZ_OK 0

/**
 * An argument is NULL or out of range.
 */
#define HZ_ERROR_ARGUMENT -1

/**
 * The configuration, or HZ_SIMD, is not valid.
 */
#define HZ_ERROR_CONFIG -2

/**
 * A file could not be read or written.
 */
#define HZ_ERROR_IO -3

/**
 * Data is corrupt, truncated or in a format that is not supported.
 */
#define HZ_ERROR_FORMAT -4

/**
 * Input is past a stated limit of size.
 */
#define HZ_ERROR_LIMIT -5

/**
 * Two sets of features cannot be compared.
 */
#define HZ_ERROR_INCOMPATIBLE -6

/**
 * A fault of the library, or the system refused a thread.
 */
#define HZ_ERROR_INTERNAL -7

/**
 * Rows of float.
 */
#define HZ_DESCRIPTOR_FLOAT 0

/**
 * Rows of bytes, compared by Hamming distance.
 */
#define HZ_DESCRIPTOR_BINARY 1

/**
 * Rows of int8_t that the library extracted.
 */
#define HZ_DESCRIPTOR_BUILTIN 2

#define HZ_MODEL_HOMOGRAPHY 0

#define HZ_MODEL_AFFINE 1

/**
 * Rotation, uniform scale and shift.
 */
#define HZ_MODEL_SIMILARITY 2

/**
 * One image's features. They never change, so threads and handles may share them.
 */
typedef struct hz_features hz_features;

/**
 * A caller's own features. Start from HZ_ARRAYS_INIT. The arrays are copied.
 */
typedef struct hz_arrays {
  uint32_t struct_size;
  int count;
  /**
   * x, y of each feature, in pixels.
   */
  const float *points;
  /**
   * HZ_DESCRIPTOR_FLOAT or HZ_DESCRIPTOR_BINARY.
   */
  int descriptor_type;
  /**
   * Floats or bytes in one descriptor.
   */
  int descriptor_length;
  /**
   * count packed rows. Floats are compared by direction, so they need no normalising.
   */
  const void *descriptors;
  /**
   * NULL, or for each feature any measure that is proportional to its size in pixels.
   */
  const float *scales;
  /**
   * NULL, or each feature's angle in radians from the x axis towards the y axis.
   */
  const float *angles;
  /**
   * NULL, or each feature's response or attention, which is kept and does not affect matching.
   */
  const float *strengths;
  /**
   * NULL, or a descriptor of the whole image, by whose cosine the shortlist is chosen.
   */
  const float *global;
  int global_length;
  /**
   * The image's size; if both are 0, it is taken to end where the points do.
   */
  int width;
  int height;
} hz_arrays;

/**
 * A view into features, valid as long as they are. Start from HZ_FEATURES_INFO_INIT.
 */
typedef struct hz_features_info {
  uint32_t struct_size;
  int count;
  /**
   * x, y, scale and angle of each feature, in the caller's pixels and radians; 0 where not given.
   */
  const float *keypoints;
  /**
   * One for each feature; NULL if none were given.
   */
  const float *strengths;
  /**
   * One of HZ_DESCRIPTOR_*.
   */
  int descriptor_type;
  /**
   * Elements in one descriptor.
   */
  int descriptor_length;
  const void *descriptors;
  /**
   * NULL if there is none.
   */
  const float *global;
  int global_length;
  /**
   * x, y, width and height of the part of the upright image that the features cover.
   */
  float extent[4];
  /**
   * The hash of the codebook of built-in features; otherwise 0.
   */
  uint64_t codebook;
} hz_features_info;

/**
 * What hz_pair_verify found. The library owns it; later versions may add fields at its end.
 */
typedef struct hz_pair {
  /**
   * Above 0.6 it is the pair's similarity in any ranking; below, a ranking adds the shortlist's score.
   */
  float similarity;
  /**
   * 0 if no transform was found.
   */
  int inliers;
  /**
   * The homography from query pixels to gallery pixels, by rows, its last element 1. All 0 if none was found.
   */
  double transform[9];
  /**
   * For each inlier: x and y in the query, then x and y in the gallery image.
   */
  const float *points;
  /**
   * For each inlier: the index of its feature in the query, then in the gallery image.
   */
  const int *indices;
} hz_pair;

/**
 * Start from HZ_FIT_OPTIONS_INIT. A field that is 0 takes its default.
 */
typedef struct hz_fit_options {
  uint32_t struct_size;
  /**
   * One of HZ_MODEL_*.
   */
  int model;
  /**
   * An inlier's reprojection error is below this. Default 3.
   */
  float threshold_px;
  /**
   * Default 10000.
   */
  int max_trials;
  /**
   * Trials stop when a better model is at most 1 - confidence likely; 1 runs them all. Default 0.995.
   */
  double confidence;
  uint64_t seed;
} hz_fit_options;

typedef struct hz_fit {
  /**
   * From source to target, by rows, its last element 1. All 0 if there is no model.
   */
  double transform[9];
  /**
   * 0 if there is no model: the points are degenerate, or none agrees with a sample but its own.
   */
  int inliers;
  int trials;
} hz_fit;

/**
 * Cell j of a feature map sees size pixels from stride * j - padding on.
 */
typedef struct hz_receptive_field {
  int size;
  int stride;
  int padding;
  /**
   * The number of cells; 0 if no input width was given.
   */
  int output_width;
} hz_receptive_field;

/**
 * One gallery entry in a query's ranking. Slots past the gallery's size hold index -1 and zeros.
 */
typedef struct hz_result {
  int index;
  /**
   * From 0 to 1, never rising along a row; above 0.6 means verified: the same object.
   */
  float similarity;
  /**
   * What the shortlist was chosen by.
   */
  float score;
  /**
   * 0 where the entry was not on the shortlist or no transform was found.
   */
  int inliers;
} hz_result;

/**
 * An image in memory, read in place during the call. Start from HZ_IMAGE_INIT.
 */
typedef struct hz_image {
  uint8_t tag[8];
  uint32_t struct_size;
  /**
   * One of HZ_FORMAT_*.
   */
  int format;
  /**
   * For HZ_FORMAT_ENCODED: the bytes and their number.
   */
  const void *encoded;
  size_t encoded_size;
  /**
   * For pixels: the size as stored, before any rotation.
   */
  int width;
  int height;
  const void *planes[3];
  /**
   * Bytes from one row of a plane to the next; 0 means packed rows.
   */
  size_t strides[3];
  /**
   * Clockwise quarter turns, 0 to 3, that make the image upright, after any EXIF orientation.
   */
  int quarter_turns;
  /**
   * The part of the upright image to use; all 0 means the whole. Results stay in the whole image's pixels.
   */
  int region_x;
  int region_y;
  int region_width;
  int region_height;
} hz_image;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The message of this thread's last failed call, in UTF-8, valid until its next. Never NULL.
 */
const char *hz_last_error(void);

/**
 * Extracts the features of an entry, or loads them if it is a features file. Free them with hz_features_free.
 */
int hz_extract(const void *pHandle, const void *entry, struct hz_features **out);

/**
 * hz_extract for count entries, which keeps the handle's threads busier. out receives count pointers.
 */
int hz_batch_extract(const void *handle, const void *const *batch, int count, struct hz_features **out);

/**
 * Builds features from a caller's own arrays. They work on any handle.
 */
int hz_features_create(const struct hz_arrays *arrays, struct hz_features **out);

/**
 * Loads features from the bytes of a features file.
 */
int hz_features_load(const void *bytes, size_t size, struct hz_features **out);

/**
 * Loads features from the bytes of a .delf or .delg_local file and, unless global_size is 0, a .delg_global file.
 */
int hz_delf_load(const void *local,
                 size_t local_size,
                 const void *global,
                 size_t global_size,
                 struct hz_features **out);

/**
 * Writes a features file, whose path is then a valid entry. A failure leaves an older file as it was.
 * A path that ends in .delf or .delg_local gets DELF's format, with any global descriptor in a .delg_global beside it.
 */
int hz_features_save(const struct hz_features *features,
                     const char *path);

/**
 * Writes the bytes of a features file to buffer, and their number to size. With a NULL buffer, only the number.
 */
int hz_features_serialize(const struct hz_features *features,
                          void *buffer,
                          size_t capacity,
                          size_t *size);

/**
 * Fills info.
 */
int hz_features_inspect(const struct hz_features *features, struct hz_features_info *info);

/**
 * NULL is ignored.
 */
void hz_features_free(struct hz_features *features);

/**
 * The library's version, as "major.minor.patch".
 */
const char *hz_version(void);

/**
 * Makes a handle from a configuration in TOML; NULL or "" gives the defaults.
 * Any number of threads may share it.
 */
int hz_create(const char *config_toml, void **pHandle);

/**
 * Frees a handle that no call is using. NULL is ignored. Features and pairs outlive it.
 */
void hz_destroy(void *pHandle);

/**
 * Gives the effective configuration: TOML with every key, valid as long as the handle.
 */
int hz_config_get(const void *handle, const char **toml);

/**
 * Gives the instruction set in use, valid as long as the handle: "avx512", "avx2" or "portable".
 * The environment variable HZ_SIMD, read by hz_create, forces one.
 */
int hz_simd_get(const void *handle, const char **name);

/**
 * Gives the seconds that the handle's re-rank calls have spent on shortlists and on verification.
 * Queries that ran side by side each count in full.
 */
int hz_time_get(const void *handle, double *shortlist, double *verification);

/**
 * Verifies one pair of entries. Free the result with hz_pair_free.
 */
int hz_pair_verify(const void *handle, const void *query, const void *gallery, struct hz_pair **out);

/**
 * NULL is ignored.
 */
void hz_pair_free(struct hz_pair *pair);

/**
 * Fits a transform to point pairs by RANSAC.
 *
 * source and target each hold count points as x, y. options may be NULL. inlier_mask may be NULL;
 * otherwise it receives count bytes, 1 for an inlier and 0 for an outlier.
 */
int hz_points_fit(const float *source,
                  const float *target,
                  int count,
                  const struct hz_fit_options *options,
                  struct hz_fit *out,
                  uint8_t *inlier_mask);

/**
 * Computes the receptive field of a network's feature map along one axis.
 *
 * layers holds the kernel, stride and padding of each convolution or pooling, first to last. input_width may be 0.
 */
int hz_receptive_field_compute(const int *layers,
                               int layer_count,
                               int input_width,
                               struct hz_receptive_field *out);

/**
 * Ranks the gallery for each query.
 *
 * An entry is the path of an image or features file, a pointer to an hz_image, or an hz_features*, and
 * kinds may be mixed. pSimilarity[q] and pIndex[q] are the caller's rows of nTopK elements, filled best
 * first; slots past the gallery's size hold index -1 and similarity 0. A similarity above 0.6 means
 * verified: the same object. nTopK never changes who is verified.
 */
int hz_reRank_By_Geometric_Verification(const void *pHandle,
                                        const char **ppQuery,
                                        int nQuery,
                                        const char **ppGallery,
                                        int nGallery,
                                        int nTopK,
                                        float **pSimilarity,
                                        int **pIndex);

/**
 * The same ranking as hz_reRank_By_Geometric_Verification, into query_count * top_k results.
 */
int hz_rerank(const void *handle,
              const void *const *queries,
              int query_count,
              const void *const *gallery,
              int gallery_count,
              int top_k,
              struct hz_result *results);

/**
 * Re-ranks a caller's own candidates for one query, into top_k results.
 *
 * scores holds one initial score for each gallery entry, higher being better; NULL means that the entries
 * come best first. The best entries, as many as the configuration's `shortlist`, are verified, passing
 * over the indices in junk. No other entry is read, so the others may be NULL; they keep a place in the
 * ranking by their scores.
 */
int hz_shortlist_rerank(const void *handle,
                        const void *query,
                        const void *const *gallery,
                        int gallery_count,
                        const float *scores,
                        const int *junk,
                        int junk_count,
                        int top_k,
                        struct hz_result *results);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HZ_RERANK_H */
