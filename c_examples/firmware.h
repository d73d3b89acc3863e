/* What the two firmware examples share. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hz_rerank.h"

static inline int usage(const char* text) {
  fprintf(stderr, "usage: %s\n", text);
  return 2;
}

static inline void check(int status) {
  if (status == HZ_OK) return;
  fprintf(stderr, "%s\n", hz_last_error());
  exit(1);
}

/* A mapped file stands in for flash. It stays mapped for as long as the program runs. */
static inline hz_gallery* load_export(const char* path) {
  struct stat about;
  const int file = open(path, O_RDONLY);
  const void* bytes = file < 0 || fstat(file, &about) ? MAP_FAILED : mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED) {
    perror(path);
    exit(1);
  }
  close(file);
  hz_gallery* gallery = NULL;
  check(hz_gallery_load(bytes, about.st_size, "threads = 1", &gallery));
  return gallery;
}
