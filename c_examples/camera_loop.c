/* Tracks objects before a fixed camera, with the firmware core alone.
 * Usage: camera_loop EXPORT WIDTH HEIGHT < frames.nv12
 * The first frame shows the empty scene. EXPORT comes from `hz export`, and is searched where it is mapped. */
#include <stdio.h>
#include <stdlib.h>

#include "firmware.h"

/* A frame that takes longer is given up, so that the loop keeps pace with the camera. */
#ifndef SECONDS_A_FRAME
#define SECONDS_A_FRAME 10.0
#endif
#define FRAMES_A_SECOND 25.0

/* Prints a line for each object that appears or goes, with its top left corner, and frees the list. */
static void report(hz_objects* found) {
  for (int index = 0; index < found->count; index++) {
    const hz_object* object = &found->objects[index];
    const hz_track* track = &found->tracks[index];
    if (track->state == HZ_TRACK_APPEARED || track->state == HZ_TRACK_GONE) {
      printf("%s %d at %.0f,%.0f %.6f %s\n", track->state == HZ_TRACK_GONE ? "gone" : "appeared", (int)track->number,
             object->outline[0], object->outline[1], object->similarity, object->id);
    }
  }
  fflush(stdout);
  hz_objects_free(found);
}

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
  hz_tracker* tracker = NULL;
  hz_objects* found = NULL;
  check(hz_tracker_create(gallery, &tracker));
  check(hz_interrupt_set(SECONDS_A_FRAME, NULL));
  for (long number = 0; read_frame(pixels, size); number++) {
    if (number == 0) {
      check(hz_camera_set(handle, &frame, NULL));
      continue;
    }
    const int status = hz_tracker_update(tracker, &frame, number / FRAMES_A_SECOND, &found);
    if (status == HZ_ERROR_INTERRUPTED) {
      printf("late %ld\n", number);
    } else {
      check(status);
      report(found);
    }
  }
  check(hz_tracker_finish(tracker, &found));
  report(found);
  hz_tracker_free(tracker);
  hz_destroy(handle);
  hz_gallery_close(gallery);
  free(pixels);
  return 0;
}
