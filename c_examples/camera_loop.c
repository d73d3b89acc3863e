/* Recognises objects before a fixed camera, with the firmware core alone.
 * Usage: camera_loop EXPORT WIDTH HEIGHT < frames.nv12
 * The first frame shows the empty scene. EXPORT comes from `hz export`, and is searched where it is mapped. */
#include <stdio.h>
#include <stdlib.h>

#include "firmware.h"

/* A frame that takes longer is given up, so that the loop keeps pace with the camera. */
#define SECONDS_A_FRAME 10.0

int main(int argc, char** argv) {
  if (argc != 4) return usage("camera_loop EXPORT WIDTH HEIGHT < frames.nv12");
  hz_image frame = HZ_IMAGE_INIT;
  frame.format = HZ_FORMAT_NV12;
  frame.width = atoi(argv[2]);
  frame.height = atoi(argv[3]);
  const size_t luma = (size_t)frame.width * frame.height, size = luma + luma / 2;
  unsigned char* pixels = malloc(size);
  if (pixels == NULL || size == 0) return usage("WIDTH and HEIGHT are those of a frame");
  frame.planes[0] = pixels;
  frame.planes[1] = pixels + luma;

  hz_gallery* gallery = load_export(argv[1]);
  void* handle = NULL;
  check(hz_gallery_handle(gallery, &handle));
  check(hz_interrupt_set(SECONDS_A_FRAME, NULL));
  for (long number = 0; fread(pixels, 1, size, stdin) == size; number++) {
    if (number == 0) {
      check(hz_camera_set(handle, &frame, NULL));
    } else {
      report(gallery, &frame, number);
    }
  }
  hz_destroy(handle);
  hz_gallery_close(gallery);
  free(pixels);
  return 0;
}
