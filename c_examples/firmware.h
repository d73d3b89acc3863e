/* What the two firmware examples share. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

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

/* Reads a frame from the standard input, and says whether there was one. */
static inline int read_frame(void* frame, size_t size) {
#ifdef _WIN32
  _setmode(_fileno(stdin), _O_BINARY);
#endif
  return fread(frame, size, 1, stdin) == 1;
}

/* A mapped file stands in for flash. It stays mapped for as long as the program runs. NULL if it cannot be mapped. */
static inline const void* map_file(const char* path, size_t* size) {
#ifdef _WIN32
  const HANDLE file = CreateFileA(path, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
  LARGE_INTEGER length;
  if (file == INVALID_HANDLE_VALUE || !GetFileSizeEx(file, &length)) return NULL;
  *size = (size_t)length.QuadPart;
  return MapViewOfFile(CreateFileMappingA(file, NULL, PAGE_READONLY, 0, 0, NULL), FILE_MAP_READ, 0, 0, 0);
#else
  struct stat about;
  const int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &about)) return NULL;
  *size = about.st_size;
  const void* bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  return bytes == MAP_FAILED ? NULL : bytes;
#endif
}

static inline hz_gallery* load_export(const char* path) {
  size_t size = 0;
  const void* bytes = map_file(path, &size);
  if (bytes == NULL) {
    fprintf(stderr, "%s is missing, empty or cannot be read\n", path);
    exit(1);
  }
  hz_gallery* gallery = NULL;
  check(hz_gallery_load(bytes, size, "threads = 1", &gallery));
  return gallery;
}
