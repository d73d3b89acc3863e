/* Eight threads share a handle and a gallery for many mixed calls:  soak CALLS FILE
 * Every answer must be the one that a single thread got. Prints the resident kilobytes after each quarter. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hz_rerank.h"

enum { THREADS = 8, IMAGES = 6, KINDS = 8, SIDE = 96 };

static void* handle;
static hz_gallery *gallery, *stored;
static uint8_t pixels[IMAGES][SIDE * SIDE];
static hz_image images[IMAGES];
static const void *frames[IMAGES], *features[IMAGES];
static const char* ids[IMAGES] = {"a", "b", "c", "d", "e", "f"};
static uint64_t expected[KINDS][IMAGES];
static long calls_each;

static void check(int status) {
  if (status != HZ_OK) exit(fprintf(stderr, "%s\n", hz_last_error()));
}

static uint64_t hashed(uint64_t hash, const void* bytes, size_t size) {
  for (size_t at = 0; at < size; at++) hash = (hash ^ ((const uint8_t*)bytes)[at]) * 0x100000001B3u;
  return hash;
}

static uint64_t of_hits(hz_hits* found) {
  uint64_t hash = 1;
  for (const hz_hit* hit = found->hits; hit < found->hits + found->count; hit++)
    hash = hashed(hashed(hash, hit->id, 1), &hit->similarity, sizeof hit->similarity);
  hz_hits_free(found);
  return hash;
}

/* A hash of the answer to one kind of call. */
static uint64_t answer(int kind, int image) {
  hz_result results[IMAGES];
  hz_features* made;
  hz_features_info info = HZ_FEATURES_INFO_INIT;
  hz_pair* pair;
  hz_hits* found;
  uint64_t hash;
  switch (kind) {
    case 0:
    case 1:
      check(hz_rerank(handle, features + image, 1, kind ? frames : features, IMAGES, IMAGES, results));
      return hashed(1, results, sizeof results);
    case 2:
      check(hz_pair_verify(handle, features[image], features[image ^ 1], &pair));
      hash = hashed(1, pair->transform, sizeof pair->transform);
      hz_pair_free(pair);
      return hash;
    case 3:
      check(hz_extract(handle, frames[image], &made));
      check(hz_features_inspect(made, &info));
      hash = hashed(1, info.descriptors, 32 * (size_t)info.count);
      hz_features_free(made);
      return hash;
    case 4:
    case 5:
      check(hz_gallery_search(kind == 4 ? gallery : stored, features + image, 1, 2, &found));
      return of_hits(found);
    case 6:
      /* An entry gives way to itself, which changes no search. */
      check(hz_gallery_replace(gallery, ids[image], NULL, features[image]));
      return 1;
    default:
      hash = (uint64_t)hz_extract(handle, ids[image], &made);
      return hashed(hash, hz_last_error(), strlen(hz_last_error()));
  }
}

static void* work(void* state) {
  for (long call = 0; call < calls_each; call++) {
    const unsigned drawn = (*(unsigned*)state = *(unsigned*)state * 1664525u + 1013904223u) >> 16;
    int kind = drawn % KINDS, image = drawn / KINDS % IMAGES;
    if (answer(kind, image) != expected[kind][image]) exit(fprintf(stderr, "call %d on image %d differs\n", kind, image));
  }
  return NULL;
}

int main(int count, char** arguments) {
  const char* config = "extract = { max_features = 60, working_pixels = 9216 }";
  unsigned states[THREADS] = {1, 2, 3, 4, 5, 6, 7, 8};
  if (count != 3) return 2;
  calls_each = atol(arguments[1]) / THREADS / 4;
  check(hz_create(config, &handle));
  check(hz_gallery_create(config, &gallery));
  check(hz_gallery_open(arguments[2], config, 1, &stored));
  for (int image = 0; image < IMAGES; image++) {
    hz_image frame = HZ_IMAGE_INIT;
    /* Blocks of grey, each pattern twice with a shift. */
    for (int at = 0; at < SIDE * SIDE; at++) {
      int block[3] = {(at % SIDE + 7 * (image & 1)) / 5, at / SIDE / 5, image / 2};
      pixels[image][at] = (uint8_t)((hashed(1, block, sizeof block) * 0x9E3779B97F4A7C15u) >> 56);
    }
    frame.format = HZ_FORMAT_GRAY8;
    frame.width = frame.height = SIDE;
    frame.planes[0] = pixels[image];
    images[image] = frame;
    frames[image] = images + image;
  }
  check(hz_batch_extract(handle, frames, IMAGES, (hz_features**)features));
  check(hz_gallery_batch_add(gallery, ids, NULL, features, IMAGES, 0));
  check(hz_gallery_batch_add(stored, ids, NULL, features, IMAGES, 1));
  for (int at = 0; at < KINDS * IMAGES; at++) expected[at / IMAGES][at % IMAGES] = answer(at / IMAGES, at % IMAGES);
  if (expected[2][0] == expected[2][2]) return fprintf(stderr, "the pairs have no transforms to compare\n");

  for (int quarter = 0; quarter < 4; quarter++) {
    pthread_t threads[THREADS];
    long pages = 0;
    FILE* memory;
    for (int at = 0; at < THREADS; at++) pthread_create(threads + at, NULL, work, states + at);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
    if ((memory = fopen("/proc/self/statm", "r")) && fscanf(memory, "%*d %ld", &pages) == 1) printf("%ld\n", 4 * pages);
    if (memory) fclose(memory);
  }
  for (int image = 0; image < IMAGES; image++) hz_features_free((hz_features*)features[image]);
  hz_gallery_close(gallery);
  hz_gallery_close(stored);
  hz_destroy(handle);
  return 0;
}
