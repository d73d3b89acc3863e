/* A caller that was built against the released header:  released_header IMAGE
 *
 * Each struct lies at the very end of a mapping, so reading or writing past it crashes. The structs are then cut
 * short, which is how that header's structs look to a library in which they have gained fields. */
#include <hz_rerank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, hz_last_error()), exit(1)))
/* A copy of a struct: whole, or only what comes before one of its fields. */
#define FENCED(type, value, field) \
  (type*)fenced(&(value), offsetof(type, struct_size), cut ? offsetof(type, field) : sizeof(type))

static void* fenced(const void* value, size_t size_offset, uint32_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  char* copy = memcpy(pages + page - size, value, size);
  memcpy(copy + size_offset, &size, sizeof size);
  return copy;
}

static int count_of(hz_features* features, int cut) {
  hz_features_info blank = HZ_FEATURES_INFO_INIT, *info = FENCED(hz_features_info, blank, strengths);
  CHECK(hz_features_inspect(features, info) == HZ_OK && info->keypoints);
  hz_features_free(features);
  return info->count;
}

int main(int argc, char** argv) {
  static char file[1 << 20];
  float points[] = {0, 0, 90, 5, 80, 70, 3, 60, 40, 30, 20, 50}, cells[2 * 3 * 4];
  for (int at = 0; at < 24; at++) cells[at] = (float)(1 + at % 5);
  FILE* stream = argc > 1 ? fopen(argv[1], "rb") : NULL;
  void* handle = NULL;
  hz_features* features = NULL;
  CHECK(stream && hz_create(NULL, &handle) == HZ_OK);
  hz_image image = HZ_IMAGE_INIT;
  image.encoded = file;
  image.encoded_size = fread(file, 1, sizeof file, stream);

  for (int cut = 0; cut < 2; cut++) {
    const void *query = FENCED(hz_image, image, quarter_turns), *gallery = argv[1];
    hz_result best;
    CHECK(hz_rerank(handle, &query, 1, &gallery, 1, 1, &best) == HZ_OK && best.similarity > HZ_VERIFIED_ABOVE);

    hz_arrays arrays = HZ_ARRAYS_INIT;
    arrays.count = 6;
    arrays.descriptors = arrays.points = points;
    arrays.descriptor_length = 2;
    CHECK(hz_features_create(FENCED(hz_arrays, arrays, scales), &features) == HZ_OK && count_of(features, cut) == 6);

    hz_map map = HZ_MAP_INIT;
    hz_level level = HZ_LEVEL_INIT;
    map.height = 2, map.width = 3, map.channels = 4, map.data = cells;
    level.input_width = 96, level.input_height = 64, level.local = FENCED(hz_map, map, channel_stride);
    CHECK(hz_maps_extract(handle, FENCED(hz_level, level, attention), 1, 96, 64, &features) == HZ_OK);
    CHECK(count_of(features, cut) == 6);

    hz_fit_options options = HZ_FIT_OPTIONS_INIT;
    hz_fit fit;
    CHECK(hz_points_fit(points, points, 6, FENCED(hz_fit_options, options, threshold_px), &fit, NULL) == HZ_OK);
    CHECK(fit.inliers == 6);
  }
  hz_destroy(handle);
  return fclose(stream);
}
