/* hz-rerank: finds the gallery images that show the same object or place as a query. */

#ifndef HZ_RERANK_H
#define HZ_RERANK_H

/* Generated from src/ffi by cbindgen; `make header` renews it. docs/c-api.md is the manual. */

#include <stddef.h>
#include <stdint.h>

/* A call that returns int gives HZ_OK or a negative HZ_ERROR_*; hz_last_error() then has the message,
 * and no output has been written. */

/* A path is in the bytes that the system takes. On Windows it is UTF-8 or, where it is not, in the process's code page,
 * and never a wide string: pass path.u8string(), not path.c_str(). */

/* A similarity above this means verified: the same object. */
#define HZ_VERIFIED_ABOVE 0.6f

/* Initialisers of the structs that a caller fills, as in: hz_image image = HZ_IMAGE_INIT; */
#define HZ_IMAGE_INIT \
  {{0xFF, 'H', 'Z', 'I', 'M', 'A', 'G', 'E'}, sizeof(hz_image), 0, NULL, 0, 0, 0, {NULL, NULL, NULL}, \
   {0, 0, 0}, 0, 0, 0, 0, 0}
#define HZ_ARRAYS_INIT {sizeof(hz_arrays), 0, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, 0, 0}
#define HZ_FEATURES_INFO_INIT {sizeof(hz_features_info), 0, NULL, NULL, 0, 0, NULL, NULL, 0, {0, 0, 0, 0}, 0, 0, 0}
#define HZ_MAP_INIT {sizeof(hz_map), 0, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0}
#define HZ_LEVEL_INIT {sizeof(hz_level), 0, 0, {0, 0, 0, 0}, NULL, NULL, NULL}
#define HZ_RANKINGS_INIT {sizeof(hz_rankings), 0, 0, 0, NULL, NULL, NULL, NULL}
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
 * The call passed its time limit or was cancelled; see hz_interrupt_set.
 */
#define HZ_ERROR_INTERRUPTED -8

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

#define HZ_TYPE_F32 0

/**
 * IEEE half precision.
 */
#define HZ_TYPE_F16 1

#define HZ_TYPE_I8 2

#define HZ_TYPE_U8 3

/**
 * A plane for each channel.
 */
#define HZ_LAYOUT_CHW 0

/**
 * The channels of a cell side by side.
 */
#define HZ_LAYOUT_HWC 1

/**
 * The object is reported for the first time.
 */
#define HZ_TRACK_APPEARED 0

#define HZ_TRACK_VISIBLE 1

/**
 * It is blurred or covered, or has just left, and has its last outline.
 */
#define HZ_TRACK_HIDDEN 2

/**
 * It is reported for the last time.
 */
#define HZ_TRACK_GONE 3

/**
 * The same bytes or, where the gallery does not know those, the same features.
 */
#define HZ_KIND_IDENTICAL 0

/**
 * One picture, which may be rescaled, recompressed or rotated.
 */
#define HZ_KIND_COPY 1

/**
 * b is a copy of a part of a.
 */
#define HZ_KIND_CROP 2

/**
 * Two pictures of one object or place.
 */
#define HZ_KIND_VIEW 3

#define HZ_MODEL_HOMOGRAPHY 0

#define HZ_MODEL_AFFINE 1

/**
 * Rotation, uniform scale and shift.
 */
#define HZ_MODEL_SIMILARITY 2

/**
 * The weights of an attention head. They never change, so threads may share them.
 */
typedef struct hz_attention hz_attention;

/**
 * One image's features. They never change, so threads and handles may share them.
 */
typedef struct hz_features hz_features;

/**
 * Entries under the caller's ids. Any number of threads may share a gallery, and of processes its file.
 */
typedef struct hz_gallery hz_gallery;

/**
 * The map from x to matrix * (x - mean). It never changes, so threads may share it.
 */
typedef struct hz_pca hz_pca;

/**
 * Follows a gallery's entries through the frames of one video.
 */
typedef struct hz_tracker hz_tracker;

/**
 * A feature map, read in place during the call. Start from HZ_MAP_INIT.
 */
typedef struct hz_map {
  uint32_t struct_size;
  /**
   * One of HZ_TYPE_*.
   */
  int value_type;
  /**
   * One of HZ_LAYOUT_*.
   */
  int layout;
  int channels;
  int height;
  int width;
  const void *data;
  /**
   * Bytes from one channel, row and column to the next; 0 means packed, as the layout has it.
   */
  size_t channel_stride;
  size_t row_stride;
  size_t column_stride;
  /**
   * For the integer types: q stands for scale * (q - zero_point).
   */
  float scale;
  int zero_point;
} hz_map;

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
   * count packed rows. Floats are compared by direction and need no normalising, except under the DELF rule.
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
  /**
   * 1 for built-in features that were extracted under extract.upright.
   */
  int upright;
  /**
   * How many of a network's patch tokens they carry.
   */
  int token_count;
} hz_features_info;

/**
 * A caller's own bytes, which a gallery keeps with an entry. Those that the library gives are followed by a NUL.
 */
typedef struct hz_data {
  /**
   * NULL for none.
   */
  const void *bytes;
  size_t size;
} hz_data;

/**
 * One entry of a gallery. The metrics are those of hz_result, and 0 in a list.
 */
typedef struct hz_hit {
  /**
   * NULL pads a row, which happens only if the gallery changed between the queries of one call.
   */
  const char *id;
  /**
   * NULL for none.
   */
  const char *label;
  float similarity;
  float score;
  int inliers;
} hz_hit;

/**
 * The library owns it, with its strings; later versions may add fields at its end.
 */
typedef struct hz_hits {
  int rows;
  /**
   * The length of each row: top_k, or the gallery's size if that is less.
   */
  int count;
  /**
   * Row after row, each best first.
   */
  const struct hz_hit *hits;
  /**
   * For each hit, 8 values: x and y of the entry's corners in the query, clockwise from its top left. NaN without inliers.
   */
  const float *outlines;
  /**
   * For each hit, its entry's data. A list has none.
   */
  const struct hz_data *data;
} hz_hits;

/**
 * What a network gave for an image at one scale. Start from HZ_LEVEL_INIT.
 */
typedef struct hz_level {
  uint32_t struct_size;
  /**
   * The size of the network's input.
   */
  int input_width;
  int input_height;
  /**
   * In a letterbox: x, y, width and height of the part of the input that the image fills. All 0 means
   * that the image is stretched over the whole.
   */
  float content[4];
  /**
   * The map whose cells are the local descriptors. NULL if this scale is only for the global one.
   */
  const struct hz_map *local;
  /**
   * NULL, or one channel with the attention of each cell of local.
   */
  const struct hz_map *attention;
  /**
   * NULL, or a map to pool by GeM, or one cell that is the global descriptor. If no level has one,
   * the local maps are pooled.
   */
  const struct hz_map *global;
} hz_level;

/**
 * Rankings, and the classes that say what is right. Start from HZ_RANKINGS_INIT.
 */
typedef struct hz_rankings {
  uint32_t struct_size;
  int query_count;
  int gallery_count;
  /**
   * The length of a row. An image of a query's class that its row lacks counts as never found.
   */
  int top_k;
  /**
   * query_count packed rows of gallery indices, best first; -1 ends a row.
   */
  const int *indices;
  /**
   * The similarity of each of those.
   */
  const float *similarities;
  /**
   * Any number for each class: one for each query, and one for each gallery image.
   */
  const int *query_classes;
  const int *gallery_classes;
} hz_rankings;

/**
 * The metrics of `hz eval`. Rates are counts divided by the number of queries.
 */
typedef struct hz_figures {
  int64_t top1;
  int64_t accepted;
  int64_t false_alarms;
  double rank1;
  double map;
  double accuracy;
  double false_alarm_rate;
} hz_figures;

/**
 * One verified instance of a gallery's entry.
 */
typedef struct hz_object {
  const char *id;
  /**
   * NULL for none.
   */
  const char *label;
  struct hz_data data;
  float similarity;
  int inliers;
  /**
   * The homography from query pixels to the entry's, by rows, its last element 1.
   */
  double transform[9];
  /**
   * x and y of the entry's corners in the query, clockwise from its top left. They may lie outside it.
   */
  float outline[8];
} hz_object;

/**
 * One appearance of an object.
 */
typedef struct hz_track {
  /**
   * It lasts while the object is in view, and counts appearances from 1.
   */
  int64_t number;
  /**
   * One of HZ_TRACK_*.
   */
  int state;
  /**
   * The first and the last frame in which it was seen, counted from 0, and their times.
   */
  int64_t first_frame;
  int64_t last_frame;
  double first_seconds;
  double last_seconds;
} hz_track;

/**
 * The library owns it, with its strings; later versions may add fields at its end.
 */
typedef struct hz_objects {
  int count;
  const struct hz_object *objects;
  /**
   * 1 if hz_gallery_locate was interrupted before it had looked everywhere, and otherwise 0.
   */
  int partial;
  /**
   * From a tracker, one for each object; otherwise NULL.
   */
  const struct hz_track *tracks;
} hz_objects;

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
  /**
   * The putative matches, from which geometry chose the inliers.
   */
  int match_count;
  /**
   * For each of them: the index of its feature in the query, then in the gallery image.
   */
  const int *matches;
  /**
   * Why the pair is not verified, in words; NULL if it is.
   */
  const char *refusal;
  /**
   * The small squares in which the aligned images differ. A verified pair may have some, as where the object is covered.
   */
  int difference_count;
  /**
   * For each of them: the x and y of its centre in the query, then in the gallery image.
   */
  const float *differences;
} hz_pair;

/**
 * Two entries that are verified.
 */
typedef struct hz_link {
  /**
   * Indices of ids.
   */
  int a;
  int b;
  /**
   * 1 for identical ones.
   */
  float similarity;
  /**
   * One of HZ_KIND_*.
   */
  int kind;
  /**
   * 1 if that holds once one of them is mirrored, and otherwise 0.
   */
  int mirrored;
} hz_link;

/**
 * The library owns it, with its strings; later versions may add fields at its end.
 */
typedef struct hz_links {
  int count;
  const struct hz_link *links;
  /**
   * The gallery's entries, in the order of enrolment.
   */
  int entry_count;
  const char *const *ids;
  /**
   * The groups of entries that show one thing, and for each entry the number of its group, or -1.
   */
  int group_count;
  const int *groups;
} hz_links;

/**
 * A view into a PCA, valid as long as it is.
 */
typedef struct hz_pca_info {
  int inputs;
  int outputs;
  const float *mean;
  /**
   * A row for each output, with any whitening folded in.
   */
  const float *matrix;
} hz_pca_info;

/**
 * What hz_pair_draw drew. The library owns it.
 */
typedef struct hz_picture {
  int width;
  int height;
  /**
   * Packed rows of red, green and blue bytes.
   */
  const uint8_t *rgb;
  /**
   * The same as the bytes of a PNG file.
   */
  const uint8_t *png;
  size_t png_size;
} hz_picture;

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
 * Packed rows. The library owns it.
 */
typedef struct hz_matrix {
  int rows;
  int columns;
  const float *values;
} hz_matrix;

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
  /**
   * For a YUV frame of which you have the Y plane alone, point the others at it.
   */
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
 * Loads a head from a safetensors file. Free it with hz_attention_free.
 */
int hz_attention_load(const char *path, struct hz_attention **out);

/**
 * Runs a head on a map. With a NULL head, each cell's score and weight are its length.
 *
 * scores and weights (their softplus) each receive height * width values, by rows. pooled receives one for
 * each channel: the mean over cells of the weight times the cell scaled to length 1. Any may be NULL.
 */
int hz_attention_apply(const struct hz_attention *attention,
                       const struct hz_map *map,
                       float *scores,
                       float *weights,
                       float *pooled);

/**
 * NULL is ignored.
 */
void hz_attention_free(struct hz_attention *attention);

/**
 * Writes the box (x1, y1, x2, y2: its first and last pixels) and the centre (x, y) of each of height * width
 * cells, by rows, in pixels of the network's input. Either array may be NULL.
 */
int hz_boxes_compute(const struct hz_receptive_field *field,
                     int height,
                     int width,
                     float *boxes,
                     float *centres);

/**
 * Writes the indices of the highest scores from min_score up, at most max_count and the highest first, and
 * their number to kept. Ties go to the lower index.
 */
int hz_scores_select(const float *scores, int count, float min_score, int max_count, int *indices, int *kept);

/**
 * As hz_scores_select, for the boxes (x1, y1, x2, y2) that overlap no kept one of a higher score by an
 * intersection over union above max_iou. 1 suppresses none.
 */
int hz_boxes_suppress(const float *boxes,
                      const float *scores,
                      int count,
                      float max_iou,
                      int max_count,
                      int *indices,
                      int *kept);

/**
 * Makes this thread's later calls that extract, verify, rank or enrol end with HZ_ERROR_INTERRUPTED once they
 * have taken so many seconds, or while *cancel is not 0. They look between one image or pair and the next.
 *
 * 0 seconds is no limit. cancel may be NULL; otherwise another thread or a signal handler may set it, and it must
 * stay valid until this thread names another.
 */
int hz_interrupt_set(double seconds,
                     const int *cancel);

/**
 * Tells a handle what its fixed camera always sees. From then on, images of that shape get no features where
 * they show the background, a frame of the empty scene, or where the mask is black. Both are entries with
 * pixels, and either may be NULL. A query of another shape is then an error. It may be called again at any time.
 */
int hz_camera_set(const void *handle,
                  const void *background,
                  const void *mask);

/**
 * The message of this thread's last failed call, in UTF-8, valid until its next. Never NULL.
 */
const char *hz_last_error(void);

/**
 * Extracts the features of an entry, or loads them if it is a features file. Free them with hz_features_free.
 */
int hz_extract(const void *pHandle, const void *entry, struct hz_features **out);

/**
 * Gives an entry's built-in features with what your own network made of its image: the global descriptor of network, and its
 * float descriptors, if it has any, as patch tokens. network is from hz_maps_extract or hz_features_create, and spans the same
 * image at any size. The handle's own network does not run. Free the result with hz_features_free.
 */
int hz_features_attach(const void *handle,
                       const void *entry,
                       const struct hz_features *network,
                       struct hz_features **out);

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
 * Makes an empty gallery in memory, from a configuration as hz_create takes it. Free it with hz_gallery_close.
 */
int hz_gallery_create(const char *config_toml,
                      struct hz_gallery **out);

/**
 * Opens a gallery file or, for searches only, an export. Unless create is 0, an absent file is made.
 *
 * A gallery carries its settings of extraction and its codebook. config_toml gives the other keys, and may
 * repeat but not contradict those.
 */
int hz_gallery_open(const char *path, const char *config_toml, int create, struct hz_gallery **out);

/**
 * Makes a gallery in memory that begins as an export, and searches it in place: the bytes, which may lie in
 * flash or a mapping at any alignment, must stay as they are until it and its trackers are freed. Changes never touch them.
 */
int hz_gallery_load(const void *bytes,
                    size_t size,
                    const char *config_toml,
                    struct hz_gallery **out);

/**
 * Frees a gallery that no call is using. NULL is ignored. Results, features, handles and trackers outlive it.
 */
void hz_gallery_close(struct hz_gallery *gallery);

/**
 * Makes a handle that extracts and verifies as the gallery does. Free it with hz_destroy.
 */
int hz_gallery_handle(const struct hz_gallery *gallery, void **pHandle);

/**
 * Adds an entry under an id that is not in the gallery yet. label may be NULL. In a file, the entry is on
 * the disk when the call returns.
 */
int hz_gallery_add(const struct hz_gallery *gallery, const char *id, const char *label, const void *entry);

/**
 * hz_gallery_add, which takes the place of any entry with that id.
 */
int hz_gallery_replace(const struct hz_gallery *gallery,
                       const char *id,
                       const char *label,
                       const void *entry);

/**
 * Adds count entries or, after a failure, none; unless replace is 0, as hz_gallery_replace does. labels, and
 * each of them, may be NULL.
 */
int hz_gallery_batch_add(const struct hz_gallery *gallery,
                         const char *const *ids,
                         const char *const *labels,
                         const void *const *batch,
                         int count,
                         int replace);

/**
 * hz_gallery_batch_add, with up to 1 MiB of your own data for each entry, which comes back with its hits. data may be NULL.
 */
int hz_gallery_put(const struct hz_gallery *gallery,
                   const char *const *ids,
                   const char *const *labels,
                   const void *const *batch,
                   const struct hz_data *data,
                   int count,
                   int replace);

/**
 * Removes the entries with these ids. removed may be NULL; otherwise it receives how many of them were there.
 */
int hz_gallery_remove(const struct hz_gallery *gallery, const char *const *ids, int count, int *removed);

int hz_gallery_count(const struct hz_gallery *gallery, int *count);

/**
 * Rewrites a gallery file without the space that removed entries left in it. It needs free space of twice the size
 * that remains.
 */
int hz_gallery_vacuum(const struct hz_gallery *gallery);

/**
 * Gives every id and label as one row, in the order of enrolment. Free it with hz_hits_free.
 */
int hz_gallery_list(const struct hz_gallery *gallery, struct hz_hits **out);

/**
 * Gives a row of the best top_k entries for each query: what hz_rerank gives for the gallery's list.
 * Free them with hz_hits_free.
 */
int hz_gallery_search(const struct hz_gallery *gallery,
                      const void *const *queries,
                      int query_count,
                      int top_k,
                      struct hz_hits **out);

/**
 * Gives the features of the entry with an id. Free them with hz_features_free.
 */
int hz_gallery_features(const struct hz_gallery *gallery, const char *id, struct hz_features **out);

/**
 * Writes the gallery as an export. A failure leaves an older file as it was.
 */
int hz_gallery_save(const struct hz_gallery *gallery, const char *path);

/**
 * Writes the bytes of an export to buffer, which must not be those that the gallery was loaded from, and their
 * number to size. With a NULL buffer, only the number.
 */
int hz_gallery_serialize(const struct hz_gallery *gallery,
                         void *buffer,
                         size_t capacity,
                         size_t *size);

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
 * Gives the instruction set in use, valid as long as the handle: "avx512", "avx2", "neon-dot" or "portable".
 * The environment variable HZ_SIMD, read by hz_create, forces one.
 */
int hz_simd_get(const void *handle, const char **name);

/**
 * Gives the seconds that the handle's re-rank calls have spent on shortlists and on verification.
 * Queries that ran side by side each count in full.
 */
int hz_time_get(const void *handle, double *shortlist, double *verification);

/**
 * Gives the seconds that the handle has spent inside its network. Images that ran side by side each count in full.
 */
int hz_network_time_get(const void *handle,
                        double *seconds);

/**
 * NULL is ignored.
 */
void hz_hits_free(struct hz_hits *hits);

/**
 * Makes the features of an image of width x height from the maps that the caller's network gave for it,
 * as the handle's [dense] configuration and codebook say. Free them with hz_features_free.
 */
int hz_maps_extract(const void *handle,
                    const struct hz_level *levels,
                    int level_count,
                    int width,
                    int height,
                    struct hz_features **out);

/**
 * Writes the generalised mean of each channel: (mean of max(x, 1e-6) ^ power) ^ (1 / power). DELG's power is 3.
 */
int hz_gem_pool(const struct hz_map *map,
                float power,
                float *pooled);

/**
 * Judges rankings, in which a similarity above threshold (usually HZ_VERIFIED_ABOVE) counts as verified.
 * average_precisions may be NULL; otherwise it receives one value for each query.
 */
int hz_rankings_evaluate(const struct hz_rankings *rankings,
                         float threshold,
                         struct hz_figures *out,
                         double *average_precisions);

/**
 * Gives the lowest threshold above which the rankings have at most false_alarm_rate false alarms a query.
 */
int hz_threshold_find(const struct hz_rankings *rankings, double false_alarm_rate, float *threshold);

/**
 * Gives every instance of every entry in a photo, with one winner for each place, the most similar first. It looks at the photo
 * in full detail. Free them with hz_objects_free.
 *
 * Unless allow_partial is 0, a call that is interrupted (see hz_interrupt_set) succeeds with what it has so far.
 */
int hz_gallery_locate(const struct hz_gallery *gallery,
                      const void *query,
                      int allow_partial,
                      struct hz_objects **out);

/**
 * NULL is ignored.
 */
void hz_objects_free(struct hz_objects *objects);

/**
 * Verifies one pair of entries. Free the result with hz_pair_free.
 */
int hz_pair_verify(const void *handle, const void *query, const void *gallery, struct hz_pair **out);

/**
 * NULL is ignored.
 */
void hz_pair_free(struct hz_pair *pair);

/**
 * Gives all verified pairs of a gallery's entries, and their groups; unless mirrored is 0, mirrored copies too. It changes nothing.
 * Free them with hz_links_free.
 */
int hz_gallery_pairs(const struct hz_gallery *gallery,
                     int mirrored,
                     struct hz_links **out);

/**
 * NULL is ignored.
 */
void hz_links_free(struct hz_links *links);

/**
 * Makes a PCA of a mean of inputs values and a matrix of outputs packed rows. Free it with hz_pca_free.
 */
int hz_pca_create(const float *mean, const float *rows, int inputs, int outputs, struct hz_pca **out);

/**
 * Fits a PCA to count packed rows of inputs values. Free it with hz_pca_free.
 *
 * Each of the outputs components is divided by (its variance + shrinkage * their mean variance) ^ whitening,
 * so whitening is 0 for plain PCA and 0.5 to whiten. Components that the rows do not span are 0.
 */
int hz_pca_fit(const float *rows,
               int count,
               int inputs,
               int outputs,
               double whitening,
               double shrinkage,
               struct hz_pca **out);

/**
 * Reads DELF's .datum files. With NULL for variances_path nothing is whitened; with 0 for outputs, every
 * row of the projection is kept. Free it with hz_pca_free.
 */
int hz_pca_import(const char *mean_path,
                  const char *projection_path,
                  const char *variances_path,
                  int outputs,
                  struct hz_pca **out);

/**
 * Projects count packed rows into count rows of the PCA's outputs. Unless normalize is 0, each is scaled to
 * length 1 before and after, as DELF and a handle do it.
 */
int hz_pca_apply(const struct hz_pca *pca, const float *rows, int count, int normalize, float *projected);

/**
 * Fills info.
 */
int hz_pca_inspect(const struct hz_pca *pca, struct hz_pca_info *info);

/**
 * Writes a file for the configuration's `codebook`, with a PCA for local descriptors, one for the global
 * descriptor, or both. A failure leaves an older file as it was.
 */
int hz_pca_save(const struct hz_pca *local, const struct hz_pca *global, const char *path);

/**
 * Reads such a file. local and global may be NULL, and receive NULL for a PCA that the file lacks.
 */
int hz_pca_load(const char *path, struct hz_pca **local, struct hz_pca **global);

/**
 * NULL is ignored.
 */
void hz_pca_free(struct hz_pca *pca);

/**
 * Draws two entries side by side, with their inliers and the outline of each in the other. An entry
 * without pixels shows its keypoints. Free the result with hz_picture_free.
 */
int hz_pair_draw(const void *handle, const void *query, const void *gallery, struct hz_picture **out);

/**
 * NULL is ignored.
 */
void hz_picture_free(struct hz_picture *picture);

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
 * 1 if the result, hit or pair that has this similarity and so many inliers is verified: the same object. Otherwise 0,
 * as under shortlist = 0, where a similarity is only a score.
 */
int hz_is_verified(float similarity,
                   int inliers);

/**
 * Ranks the gallery for each query.
 *
 * An entry is the path of an image or features file, a pointer to an hz_image, or an hz_features*, and
 * kinds may be mixed. pSimilarity[q] and pIndex[q] are the caller's rows of nTopK elements, filled best
 * first; slots past the gallery's size hold index -1 and similarity 0. A similarity above 0.6 means
 * verified: the same object, unless the configuration has shortlist = 0. nTopK never changes who is verified.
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

/**
 * Gives one row of length 1: the maps pooled as the handle's [pooling] says. Free it with hz_matrix_free.
 *
 * maps points to scale_count * layer_count maps, scale after scale; layers are joined and scales summed. R-MAC may
 * take boxes in place of its grid, each x1, y1, x2, y2 as shares of the map, and an activation map of any size as
 * its mask; otherwise those are NULL.
 */
int hz_maps_pool(const void *handle,
                 const struct hz_map *const *maps,
                 int scale_count,
                 int layer_count,
                 const float *boxes,
                 int box_count,
                 const struct hz_map *mask,
                 struct hz_matrix **out);

/**
 * Learns what the handle's [summary] asks for from count entries, and writes a file for the configuration's
 * `codebook`. labels is NULL, or has a number for each entry, negative for none. A failure leaves an older file as it was.
 */
int hz_codebook_learn(const void *handle,
                      const void *const *batch,
                      const int *labels,
                      int count,
                      const char *path);

/**
 * Gives the words of the handle's aggregation. A row has a word's centre and then, for "bof", its IDF or, for
 * "fisher", its variances and its weight. Free it with hz_matrix_free.
 */
int hz_vocabulary_get(const void *handle, struct hz_matrix **out);

/**
 * hz_extract, under a regional aggregation, with a detector's boxes: x1, y1, x2, y2 in the image's pixels.
 */
int hz_regions_extract(const void *handle,
                       const void *image,
                       const float *boxes,
                       int box_count,
                       struct hz_features **out);

/**
 * Fits a supervised whitening to count packed rows: from a label for each, negative for none, or with NULL for
 * labels, from pairs of indices of rows that belong together. Free it with hz_pca_free.
 */
int hz_pca_supervise(const float *vectors,
                     int count,
                     int inputs,
                     int outputs,
                     const int *labels,
                     const int *pairs,
                     int pair_count,
                     double shrinkage,
                     struct hz_pca **out);

/**
 * Gives a row for each query with one hit: the best verified entry with the label that [vote] chooses. For an unknown
 * query its id is NULL, and if all are unknown, the rows are empty. Free them with hz_hits_free.
 *
 * confidences and credibilities may be NULL; otherwise each receives a value from 0 to 1 for each query.
 */
int hz_gallery_recognize(const struct hz_gallery *gallery,
                         const void *const *queries,
                         int query_count,
                         float *confidences,
                         float *credibilities,
                         struct hz_hits **out);

/**
 * Gives the entries as hz_gallery_list does, and for each a row of 6 values: 1 if it is outside the main component of
 * its label, else 0; the place in that list of a copy of it under another label, or -1; x1, y1, x2, y2 of its
 * object, or NaN. It changes nothing. Free them with hz_hits_free and hz_matrix_free.
 */
int hz_gallery_assess(const struct hz_gallery *gallery,
                      struct hz_hits **list,
                      struct hz_matrix **out);

/**
 * Writes each class's share of the votes of count neighbours, weighted as the handle's [vote] says. Labels count
 * from 0. probabilities has a row of class_count for each neighbour, and may be NULL for the method "uniform".
 */
int hz_neighbours_vote(const void *handle,
                       const int *neighbour_labels,
                       const float *probabilities,
                       int count,
                       int class_count,
                       float *shares);

/**
 * Writes deep kNN's credibility of each class, for a query whose neighbours, over all layers, have these count labels.
 * calibration has, for each of some images that are held out, how many of its neighbours disagree with its label.
 */
int hz_credibility_compute(const int *neighbour_labels,
                           int count,
                           const int *calibration,
                           int calibration_count,
                           int class_count,
                           float *credibilities);

/**
 * NULL is ignored.
 */
void hz_matrix_free(struct hz_matrix *matrix);

/**
 * Gives the centres of k-means on count packed vectors, a row each. summary.seed seeds it. Free them with hz_matrix_free.
 */
int hz_kmeans_fit(const void *handle,
                  const float *vectors,
                  int count,
                  int dimensions,
                  int clusters,
                  struct hz_matrix **out);

/**
 * The same for a mixture of Gaussians. A row has one's means, then its variances, then its weight.
 */
int hz_mixture_fit(const void *handle,
                   const float *vectors,
                   int count,
                   int dimensions,
                   int clusters,
                   struct hz_matrix **out);

/**
 * The same for a product quantiser. Each of its 256 rows has one centroid of every subspace.
 */
int hz_quantizer_fit(const void *handle,
                     const float *vectors,
                     int count,
                     int dimensions,
                     int subspaces,
                     struct hz_matrix **out);

/**
 * Writes a code of subspaces bytes for each of count vectors.
 */
int hz_quantizer_encode(const void *handle,
                        const float *centroids,
                        int dimensions,
                        int subspaces,
                        const float *vectors,
                        int count,
                        uint8_t *codes);

/**
 * Writes query_count * top_k results: for each query, the nearest of code_count codes. A score is 1 less half
 * the squared distance from the query to the code's centroids, which for vectors of length 1 is the cosine.
 */
int hz_quantizer_search(const void *handle,
                        const float *centroids,
                        int dimensions,
                        int subspaces,
                        const float *queries,
                        int query_count,
                        const uint8_t *codes,
                        int code_count,
                        int top_k,
                        struct hz_result *results);

/**
 * Writes query_count * top_k results: for each query, the gallery's vectors of the highest cosine, which is the score.
 */
int hz_vectors_search(const void *handle,
                      const float *queries,
                      int query_count,
                      const float *gallery,
                      int gallery_count,
                      int dimensions,
                      int top_k,
                      struct hz_result *results);

/**
 * Makes a tracker of a gallery's entries. Free it with hz_tracker_free.
 */
int hz_tracker_create(const struct hz_gallery *gallery, struct hz_tracker **out);

/**
 * Takes in the next frame, which is any entry and was taken so many seconds after any start. Gives the objects that are in view, were
 * a moment ago, or have now gone. Free them with hz_objects_free. After an error the tracker can go on with the next frame.
 */
int hz_tracker_update(struct hz_tracker *tracker,
                      const void *frame,
                      double seconds,
                      struct hz_objects **out);

/**
 * Ends the video, and gives the objects that were left, all gone. The next frame begins another.
 */
int hz_tracker_finish(struct hz_tracker *tracker, struct hz_objects **out);

/**
 * NULL is ignored.
 */
void hz_tracker_free(struct hz_tracker *tracker);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HZ_RERANK_H */
