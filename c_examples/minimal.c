/* Ranks gallery images for one query:  minimal QUERY GALLERY_IMAGE... */
#include <stdio.h>

#include "hz_rerank.h"

enum { TOP_K = 5 };

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s QUERY GALLERY_IMAGE...\n", argv[0]);
    return 2;
  }
  const char** query = (const char**)argv + 1;
  const char** gallery = (const char**)argv + 2;
  float similarity[TOP_K], *similarity_rows[] = {similarity};
  int index[TOP_K], *index_rows[] = {index};

  void* handle = NULL;
  int status = hz_create(NULL, &handle);
  if (status == HZ_OK) {
    status = hz_reRank_By_Geometric_Verification(handle, query, 1, gallery, argc - 2, TOP_K, similarity_rows,
                                                 index_rows);
  }
  hz_destroy(handle);
  if (status != HZ_OK) {
    fprintf(stderr, "%s\n", hz_last_error());
    return 1;
  }
  for (int k = 0; k < TOP_K && index[k] >= 0; k++) {
    printf("%.3f %-8s %s\n", similarity[k], similarity[k] > HZ_VERIFIED_ABOVE ? "verified" : "", gallery[index[k]]);
  }
  return 0;
}
