/* Recognises objects from the feature maps that an accelerator leaves, with the firmware core alone.
 * Usage: npu_loop ENROLLED < maps.int8
 * The first ENROLLED maps are objects to learn, and the rest are frames to recognise. Each is what a network
 * with DELG's receptive field gives for a 1920 x 1080 frame in a letterbox of 640 x 640. */
#include <stdio.h>
#include <stdlib.h>

#include "firmware.h"

enum { SIDE = 640, CELLS = 20, CHANNELS = 256 };

static signed char npu_output[CELLS][CELLS][CHANNELS];

/* Prints the frame's number and, if something is recognised, its similarity and id. */
static void report(const hz_gallery* gallery, const void* entry, long number) {
  hz_hits* found = NULL;
  const int status = hz_gallery_search(gallery, &entry, 1, 1, &found);
  if (status != HZ_ERROR_INTERRUPTED) check(status);
  if (status == HZ_OK && found->count > 0 && hz_is_verified(found->hits[0].similarity, found->hits[0].inliers)) {
    printf("%ld %.6f %s\n", number, found->hits[0].similarity, found->hits[0].id);
  } else {
    printf("%ld %s\n", number, status == HZ_OK ? "nothing" : "late");
  }
  fflush(stdout);
  hz_hits_free(found);
}

int main(int argc, char** argv) {
  if (argc != 2) return usage("npu_loop ENROLLED < maps.int8");
  hz_map map = HZ_MAP_INIT;
  map.value_type = HZ_TYPE_I8;
  map.layout = HZ_LAYOUT_HWC;
  map.height = map.width = CELLS;
  map.channels = CHANNELS;
  map.data = npu_output;
  map.scale = 0.05f;

  hz_level level = HZ_LEVEL_INIT;
  level.input_width = level.input_height = SIDE;
  level.content[2] = SIDE;
  level.content[3] = SIDE * 1080 / 1920;
  level.content[1] = (SIDE - level.content[3]) / 2;
  level.local = &map;

  hz_gallery* gallery = NULL;
  void* handle = NULL;
  check(hz_gallery_create("profile = 'delg'\nthreads = 1", &gallery));
  check(hz_gallery_handle(gallery, &handle));
  for (long number = 0; read_frame(npu_output, sizeof npu_output); number++) {
    hz_features* features = NULL;
    check(hz_maps_extract(handle, &level, 1, 1920, 1080, &features));
    if (number < atol(argv[1])) {
      char id[32];
      snprintf(id, sizeof id, "object-%ld", number);
      check(hz_gallery_add(gallery, id, NULL, features));
    } else {
      report(gallery, features, number);
    }
    hz_features_free(features);
  }
  hz_destroy(handle);
  hz_gallery_close(gallery);
  return 0;
}
