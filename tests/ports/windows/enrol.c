/* Prints a gallery's ids, and then enrols an image under new ones until it is killed:  enrol GALLERY IMAGE [PREFIX]
 * Each new id is printed once its call has returned. Without a prefix, nothing is enrolled, and the image must be found. */
#include <stdio.h>
#include <stdlib.h>

#include "hz_rerank.h"

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, hz_last_error()), exit(1)))

int main(int argc, char** argv) {
  hz_gallery* gallery = NULL;
  void* handle = NULL;
  hz_features* features = NULL;
  hz_hits* hits = NULL;
  CHECK(argc >= 3 && hz_gallery_open(argv[1], "profile = 'compact'\nthreads = 1", 1, &gallery) == HZ_OK);
  CHECK(hz_gallery_handle(gallery, &handle) == HZ_OK && hz_extract(handle, argv[2], &features) == HZ_OK);
  CHECK(hz_gallery_list(gallery, &hits) == HZ_OK);
  for (int index = 0; index < hits->count; index++) puts(hits->hits[index].id);
  for (int number = 0; argc > 3; number++) {
    char id[64];
    snprintf(id, sizeof id, "%s-%d", argv[3], number);
    CHECK(hz_gallery_add(gallery, id, NULL, features) == HZ_OK);
    puts(id);
    fflush(stdout);
  }
  const void* query = features;
  CHECK(hz_gallery_search(gallery, &query, 1, 1, &hits) == HZ_OK);
  CHECK(hz_is_verified(hits->hits[0].similarity, hits->hits[0].inliers));
  return 0;
}
