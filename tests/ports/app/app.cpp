// An application with its own OpenCV and SQLite, built against an installed hz-rerank.
// Usage: app QUERY MATCHING_IMAGE OTHER_IMAGE. Exits with the line of the first check that fails.
#include <sqlite3.h>

#include <cmath>
#include <cstdio>
#include <hz_rerank.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#define CHECK(condition) \
  if (!(condition)) return __LINE__

template <class Job>
static int code_of(Job job) {
  try {
    job();
  } catch (const hz::Error& error) {
    return error.code();
  }
  return HZ_OK;
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  const cv::Mat query = cv::imread(argv[1]), matching = cv::imread(argv[2]);
  const hz::Handle handle("threads = 2");
  const auto rows = handle.rerank({query}, {argv[3], matching});
  CHECK(rows.size() == 1 && rows[0].size() == 2 && rows[0][0].index == 1 && rows[0][0].similarity > HZ_VERIFIED_ABOVE);
  CHECK(handle.rerank_shortlist(query, std::vector<std::string>{argv[3], argv[2]})[0].index == 1);
  CHECK(handle.verify(query, matching)->inliers > 20 && handle.draw(query, matching)->png_size > 1000);

  // A region is read in place, and an entry keeps the pixels of a Mat that is gone.
  const cv::Mat region = query(cv::Rect(31, 17, 500, 400));
  cv::Mat rgb;
  cv::cvtColor(region, rgb, cv::COLOR_BGR2RGB);
  const hz::Entry orphan(region.clone());
  CHECK(!region.isContinuous() && static_cast<const hz_image*>(hz::Entry(region).get())->planes[0] == region.data);
  const std::vector<hz::Features> same = handle.extract_all({region, orphan, hz::Entry(rgb, HZ_FORMAT_RGB)});
  const std::vector<unsigned char> bytes = same[0].serialize();
  CHECK(same[0].info().count > 500 && same[1].serialize() == bytes && same[2].serialize() == bytes);
  CHECK(hz::Features::load(bytes.data(), bytes.size()).serialize() == bytes);
  const float whole[] = {3, 4};
  hz_arrays arrays = HZ_ARRAYS_INIT;
  arrays.global = whole;
  arrays.global_length = 2;
  CHECK(handle.attach(region, hz::Features(arrays)).info().global[1] == 4);

  CHECK(code_of([&] { handle.extract(cv::Mat()); }) == HZ_ERROR_ARGUMENT);
  CHECK(code_of([&] { handle.extract(cv::Mat::zeros(64, 64, CV_32F).operator cv::Mat()); }) == HZ_ERROR_ARGUMENT);
  CHECK(code_of([&] { handle.extract(hz::Entry(query, HZ_FORMAT_NV12)); }) == HZ_ERROR_ARGUMENT);
  CHECK(code_of([&] { handle.extract("missing.jpg"); }) == HZ_ERROR_IO);
  CHECK(code_of([&] { hz::Handle("thread = 1"); }) == HZ_ERROR_CONFIG);

  sqlite3* own = nullptr;
  CHECK(sqlite3_open("own.db", &own) == SQLITE_OK && std::string(sqlite3_libversion()) == SQLITE_VERSION);
  const hz::Gallery gallery = hz::Gallery::open_or_create("app.hz");
  gallery.add_all({"other", "wrong"}, {argv[3], argv[3]}, {}, true);
  gallery.replace("matching", matching, "label");
  CHECK(sqlite3_exec(own, "CREATE TABLE IF NOT EXISTS notes (text)", nullptr, nullptr, nullptr) == SQLITE_OK);
  CHECK(sqlite3_close(own) == SQLITE_OK && gallery.remove("wrong") && gallery.size() == 2 && gallery.list()[1].label == "label");
  const std::vector<unsigned char> image = gallery.serialize();
  const hz::Hit best = hz::Gallery::load(image.data(), image.size()).search(gallery.handle().extract(query))[0];
  CHECK(best.verified() && best.similarity == rows[0][0].similarity);

  gallery.put("copy", matching, std::string("a\0b", 3));
  const hz::Pairing pairing = gallery.pairs();
  CHECK(pairing.pairs.size() == 1 && pairing.pairs[0].kind == HZ_KIND_IDENTICAL && pairing.groups[0][1] == "copy");
  CHECK(gallery.remove("matching") && gallery.search(query)[0].data.size() == 3);
  const hz::Object object = gallery.locate(query).objects.at(0);
  CHECK(object.data[2] == 'b' && std::abs(object.outline[2].x - best.outline[2].x) < 8);
  hz::Tracker tracker(gallery);
  CHECK(tracker.update(query, 0).at(0).state == HZ_TRACK_APPEARED && tracker.update(query, 0.04).at(0).id == "copy");
  CHECK(tracker.finish().at(0).last_frame == 1 && gallery.remove("copy"));
  std::puts(best.id.c_str());
  return 0;
}
