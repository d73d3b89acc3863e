// The header is valid C++11, its initialisers make structs that the library accepts, and the given
// signature of the re-rank call is unchanged. Exits with the line of the first check that fails.
#include <cstring>
#include <type_traits>
#include <vector>

#include "hz_rerank.h"

#define CHECK(condition) \
  if (!(condition)) return __LINE__

static_assert(std::is_same<decltype(hz_reRank_By_Geometric_Verification),
                           int(const void*, const char**, const int, const char**, const int, const int, float**,
                               int**)>::value,
              "existing callers rely on this signature");

int main() {
  void* handle = nullptr;
  CHECK(hz_create("", &handle) == HZ_OK && std::strlen(hz_version()) >= 5);

  std::vector<unsigned char> pixels(160 * 120);
  for (size_t i = 0; i < pixels.size(); i++) pixels[i] = static_cast<unsigned char>((i / 4 % 40 + i / 640 * 41) * 2654435761u % 251);
  hz_image image = HZ_IMAGE_INIT;
  image.format = HZ_FORMAT_GRAY8;
  image.width = 160;
  image.height = 120;
  image.planes[0] = pixels.data();
  hz_features* features = nullptr;
  hz_features_info info = HZ_FEATURES_INFO_INIT;
  CHECK(hz_extract(handle, &image, &features) == HZ_OK && hz_features_inspect(features, &info) == HZ_OK);
  CHECK(info.count > 0 && info.descriptor_length == 32 && info.extent[2] == 160);
  hz_features_free(features);

  const float source[] = {0, 0, 10, 0, 0, 10}, target[] = {5, 7, 15, 7, 5, 17};
  hz_arrays arrays = HZ_ARRAYS_INIT;
  arrays.count = 3;
  arrays.points = source;
  arrays.descriptor_length = 2;
  arrays.descriptors = target;
  CHECK(hz_features_create(&arrays, &features) == HZ_OK);
  hz_features_free(features);

  hz_map map = HZ_MAP_INIT;
  map.channels = 2;
  map.height = 1;
  map.width = 3;
  map.data = target;
  hz_level level = HZ_LEVEL_INIT;
  level.input_width = 96;
  level.input_height = 32;
  level.local = &map;
  CHECK(hz_maps_extract(handle, &level, 1, 96, 32, &features) == HZ_OK && hz_features_inspect(features, &info) == HZ_OK);
  CHECK(info.count == 3 && info.keypoints[0] == 64 && info.global_length == 2);
  hz_features_free(features);

  hz_rankings rankings = HZ_RANKINGS_INIT;
  hz_figures figures;
  CHECK(hz_rankings_evaluate(&rankings, HZ_VERIFIED_ABOVE, &figures, nullptr) == HZ_OK && figures.top1 == 0);

  hz_fit_options options = HZ_FIT_OPTIONS_INIT;
  options.model = HZ_MODEL_SIMILARITY;
  hz_fit fit;
  CHECK(hz_points_fit(source, target, 3, &options, &fit, nullptr) == HZ_OK);
  CHECK(fit.inliers == 3 && fit.transform[2] > 4.999 && fit.transform[2] < 5.001);
  hz_destroy(handle);
  return 0;
}
