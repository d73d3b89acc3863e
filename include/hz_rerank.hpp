// hz-rerank for C++11: ownership, exceptions and cv::Mat entries over hz_rerank.h. docs/cpp.md is the manual.
#ifndef HZ_RERANK_HPP
#define HZ_RERANK_HPP

#include <array>
#include <climits>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "hz_rerank.h"

namespace hz {

// A call failed; what() names the cause.
class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  // One of HZ_ERROR_*.
  int code() const noexcept { return code_; }

 private:
  int code_;
};

// Turns the status of any call of hz_rerank.h into an exception.
inline void check(int status) {
  if (status != HZ_OK) throw Error(status, hz_last_error());
}

namespace detail {

// What a call gives through its last argument, freed by `release`.
template <class T, class Call, class... Arguments>
std::shared_ptr<T> made(void (*release)(T*), Call call, Arguments... arguments) {
  T* object = nullptr;
  check(call(arguments..., &object));
  return std::shared_ptr<T>(object, release);
}

inline int count(size_t size) {
  if (size > INT_MAX) throw Error(HZ_ERROR_LIMIT, "a count does not fit in an int");
  return static_cast<int>(size);
}

inline const char* text(const std::string& value) {
  if (value.find('\0') == std::string::npos) return value.c_str();
  throw Error(HZ_ERROR_ARGUMENT, "a path, id or configuration holds a NUL; pass a file's bytes by Entry::encoded");
}

inline std::string bytes(const hz_data& data) { return data.size ? std::string(static_cast<const char*>(data.bytes), data.size) : ""; }

template <class Call, class T>
std::vector<unsigned char> serialized(Call call, const T* object) {
  size_t size = 0;
  check(call(object, nullptr, 0, &size));
  std::vector<unsigned char> bytes(size);
  check(call(object, bytes.data(), bytes.size(), &size));
  bytes.resize(size);
  return bytes;
}

}  // namespace detail

// One image's features. They never change, and copies share them.
class Features {
 public:
  explicit Features(std::shared_ptr<hz_features> features) : features_(std::move(features)) {}
  explicit Features(const hz_arrays& arrays) : features_(detail::made(hz_features_free, hz_features_create, &arrays)) {}
  static Features load(const void* bytes, size_t size) {
    return Features(detail::made(hz_features_free, hz_features_load, bytes, size));
  }

  hz_features_info info() const {
    hz_features_info view = HZ_FEATURES_INFO_INIT;
    check(hz_features_inspect(get(), &view));
    return view;
  }
  void save(const std::string& path) const { check(hz_features_save(get(), detail::text(path))); }
  std::vector<unsigned char> serialize() const { return detail::serialized(hz_features_serialize, get()); }
  const hz_features* get() const noexcept { return features_.get(); }

 private:
  friend class Entry;
  std::shared_ptr<hz_features> features_;
};

// A query or gallery image. Pixels are read in place, so they must not change during a call.
class Entry {
 public:
  Entry(const std::string& path) {
    const auto copy = std::make_shared<std::string>(path);
    entry_ = std::shared_ptr<const void>(copy, detail::text(*copy));
  }
  Entry(const char* path) : Entry(std::string(path ? path : "")) {}
  Entry(const Features& features) : entry_(features.features_) {}
  Entry(const hz_image& image) : entry_(std::make_shared<hz_image>(image)) {}

  // A cv::Mat of 8-bit grey, BGR or BGRA, or of the HZ_FORMAT_* that is named. Its rows may have gaps, as those
  // of a region do. The entry shares the Mat's pixels. Being a template, this needs none of OpenCV's headers.
  template <class Mat, class = decltype(std::declval<const Mat&>().elemSize1())>
  Entry(const Mat& mat, int format = -1) {
    const int channels = mat.channels(), usual[] = {-1, HZ_FORMAT_GRAY8, HZ_FORMAT_YUYV, HZ_FORMAT_BGR, HZ_FORMAT_BGRA};
    if (mat.empty()) throw Error(HZ_ERROR_ARGUMENT, "the Mat is empty; did cv::imread fail?");
    if (mat.dims != 2 || mat.depth() != 0 || channels > 4) throw Error(HZ_ERROR_ARGUMENT, "the Mat must be CV_8UC1 to CV_8UC4");
    const bool swapped = (channels == 3 && format == HZ_FORMAT_RGB) || (channels == 4 && format == HZ_FORMAT_RGBA);
    if (format != -1 && format != usual[channels] && !swapped) {
      throw Error(HZ_ERROR_ARGUMENT, "the format does not fit the Mat's channels; pass planar YUV in an hz_image");
    }
    hz_image image = HZ_IMAGE_INIT;
    image.format = swapped ? format : usual[channels];
    image.width = mat.cols;
    image.height = mat.rows;
    image.planes[0] = mat.data;
    image.strides[0] = mat.step[0];
    const auto both = std::make_shared<std::pair<hz_image, Mat>>(image, mat);
    entry_ = std::shared_ptr<const void>(both, &both->first);
  }

  // The bytes of an image or features file, which must outlive the entry.
  static Entry encoded(const void* bytes, size_t size) {
    hz_image image = HZ_IMAGE_INIT;
    image.encoded = bytes;
    image.encoded_size = size;
    return image;
  }

  const void* get() const noexcept { return entry_.get(); }

 private:
  std::shared_ptr<const void> entry_;
};

// A list in braces, or a vector of whatever makes an Entry.
class Entries {
 public:
  Entries(std::initializer_list<Entry> entries) { take(entries); }
  template <class T>
  Entries(const std::vector<T>& entries) {
    take(entries);
  }

  const void* const* get() const noexcept { return pointers_.data(); }
  int count() const { return detail::count(pointers_.size()); }

 private:
  template <class Range>
  void take(const Range& entries) {
    kept_.reserve(entries.size());
    for (const auto& entry : entries) kept_.emplace_back(entry);
    for (const Entry& entry : kept_) pointers_.push_back(entry.get());
  }

  std::vector<Entry> kept_;
  std::vector<const void*> pointers_;
};

// Any number of threads may share a handle, and copies share it too.
class Handle {
 public:
  explicit Handle(const std::string& config_toml = "") : handle_(detail::made(hz_destroy, hz_create, detail::text(config_toml))) {}

  Features extract(const Entry& entry) const { return Features(detail::made(hz_features_free, hz_extract, get(), entry.get())); }

  std::vector<Features> extract_all(const Entries& entries) const {
    std::vector<hz_features*> given(entries.count());
    std::vector<Features> features;
    features.reserve(given.size());
    check(hz_batch_extract(get(), entries.get(), entries.count(), given.data()));
    for (hz_features* each : given) features.emplace_back(std::shared_ptr<hz_features>(each, hz_features_free));
    return features;
  }

  Features extract_maps(const std::vector<hz_level>& levels, int width, int height) const {
    return Features(detail::made(hz_features_free, hz_maps_extract, get(), levels.data(), detail::count(levels.size()), width, height));
  }

  // The entry's built-in features, with the global descriptor and the tokens that your own network gave for its image.
  Features attach(const Entry& entry, const Features& network) const {
    return Features(detail::made(hz_features_free, hz_features_attach, get(), entry.get(), network.get()));
  }

  // For each query, the best top_k of the gallery or as many as it has, best first.
  std::vector<std::vector<hz_result>> rerank(const Entries& queries, const Entries& gallery, int top_k = INT_MAX) const {
    top_k = top_k < gallery.count() ? top_k : gallery.count();
    const size_t length = top_k < 0 ? 0 : top_k;
    std::vector<hz_result> flat(length * queries.count());
    check(hz_rerank(get(), queries.get(), queries.count(), gallery.get(), gallery.count(), top_k, flat.data()));
    std::vector<std::vector<hz_result>> rows;
    for (int row = 0; row < queries.count(); row++) rows.emplace_back(flat.begin() + row * length, flat.begin() + (row + 1) * length);
    return rows;
  }

  // The whole ranking of your own candidates: best first, or with one score each.
  std::vector<hz_result> rerank_shortlist(const Entry& query, const Entries& candidates, const std::vector<float>& scores = {}) const {
    std::vector<hz_result> results(candidates.count());
    if (!scores.empty() && scores.size() != results.size()) throw Error(HZ_ERROR_ARGUMENT, "each candidate needs one score");
    check(hz_shortlist_rerank(get(), query.get(), candidates.get(), candidates.count(), scores.empty() ? nullptr : scores.data(),
                              nullptr, 0, candidates.count(), results.data()));
    return results;
  }

  std::shared_ptr<const hz_pair> verify(const Entry& query, const Entry& gallery) const {
    return detail::made(hz_pair_free, hz_pair_verify, get(), query.get(), gallery.get());
  }
  std::shared_ptr<const hz_picture> draw(const Entry& query, const Entry& gallery) const {
    return detail::made(hz_picture_free, hz_pair_draw, get(), query.get(), gallery.get());
  }
  void set_background(const Entry& background) const { check(hz_camera_set(get(), background.get(), nullptr)); }
  const void* get() const noexcept { return handle_.get(); }

 private:
  friend class Gallery;
  Handle(const hz_gallery* gallery, int) : handle_(detail::made(hz_destroy, hz_gallery_handle, gallery)) {}
  std::shared_ptr<void> handle_;
};

struct Point {
  float x, y;
};

// An entry's corners in the query, clockwise from its top left.
using Outline = std::array<Point, 4>;

namespace detail {
inline Outline outline(const float* at) { return {{{at[0], at[1]}, {at[2], at[3]}, {at[4], at[5]}, {at[6], at[7]}}}; }
}  // namespace detail

struct Hit {
  std::string id;
  std::string label;  // Empty for none.
  float similarity;
  float score;
  int inliers;
  Outline outline;  // NaN without inliers.
  std::string data;

  bool verified() const noexcept { return hz_is_verified(similarity, inliers) != 0; }
};

// One verified instance of a gallery's entry.
struct Object {
  explicit Object(const hz_object& own)
      : id(own.id), label(own.label ? own.label : ""), data(detail::bytes(own.data)), similarity(own.similarity),
        inliers(own.inliers), outline(detail::outline(own.outline)) {
    for (size_t at = 0; at < transform.size(); at++) transform[at] = own.transform[at];
  }

  std::string id, label, data;
  float similarity;
  int inliers;
  Outline outline;
  std::array<double, 9> transform;  // From the query's pixels to the entry's, by rows.
};

struct Located {
  std::vector<Object> objects;
  bool partial;
};

// An object in one frame, with the fields of its hz_track.
struct Track : Object, hz_track {
  Track(const hz_object& object, const hz_track& track) : Object(object), hz_track(track) {}
};

struct Link {
  std::string a, b;  // Ids. Of a crop, a is the whole.
  float similarity;
  int kind;  // One of HZ_KIND_*.
  bool mirrored;
};

struct Pairing {
  std::vector<Link> pairs;
  std::vector<std::vector<std::string>> groups;
};

// Any number of threads may share a gallery, and copies share it too.
class Gallery {
 public:
  static Gallery in_memory(const std::string& config_toml = "") { return make(hz_gallery_create, detail::text(config_toml)); }
  static Gallery open(const std::string& path, const std::string& config_toml = "") {
    return make(hz_gallery_open, detail::text(path), detail::text(config_toml), 0);
  }
  static Gallery open_or_create(const std::string& path, const std::string& config_toml = "") {
    return make(hz_gallery_open, detail::text(path), detail::text(config_toml), 1);
  }
  // The bytes of an export must outlive the gallery.
  static Gallery load(const void* bytes, size_t size, const std::string& config_toml = "") {
    return make(hz_gallery_load, bytes, size, detail::text(config_toml));
  }

  void add(const std::string& id, const Entry& entry, const std::string& label = "") const {
    check(hz_gallery_add(get(), detail::text(id), optional(label), entry.get()));
  }
  void replace(const std::string& id, const Entry& entry, const std::string& label = "") const {
    check(hz_gallery_replace(get(), detail::text(id), optional(label), entry.get()));
  }
  // Adds or replaces an entry, with bytes of your own that come back with its hits.
  void put(const std::string& id, const Entry& entry, const std::string& data, const std::string& label = "") const {
    const char *id_text = detail::text(id), *label_text = optional(label);
    const void* batch = entry.get();
    const hz_data span = {data.data(), data.size()};
    check(hz_gallery_put(get(), &id_text, &label_text, &batch, &span, 1, 1));
  }
  // All or none; there is a label for each id, or for none.
  void add_all(const std::vector<std::string>& ids, const Entries& entries, const std::vector<std::string>& labels = {},
               bool replacing = false) const {
    if (detail::count(ids.size()) != entries.count() || (!labels.empty() && labels.size() != ids.size())) {
      throw Error(HZ_ERROR_ARGUMENT, "ids, entries and labels differ in number");
    }
    std::vector<const char*> id_texts, label_texts(ids.size());
    for (const std::string& id : ids) id_texts.push_back(detail::text(id));
    for (size_t index = 0; index < labels.size(); index++) label_texts[index] = optional(labels[index]);
    check(hz_gallery_batch_add(get(), id_texts.data(), label_texts.data(), entries.get(), entries.count(), replacing));
  }
  // Whether it was there.
  bool remove(const std::string& id) const {
    const char* text = detail::text(id);
    int removed = 0;
    check(hz_gallery_remove(get(), &text, 1, &removed));
    return removed > 0;
  }

  int size() const {
    int count = 0;
    check(hz_gallery_count(get(), &count));
    return count;
  }
  std::vector<Hit> list() const { return rows(*detail::made(hz_hits_free, hz_gallery_list, get()))[0]; }
  std::vector<Hit> search(const Entry& query, int top_k = 10) const { return search_all({query}, top_k)[0]; }
  std::vector<std::vector<Hit>> search_all(const Entries& queries, int top_k = 10) const {
    return rows(*detail::made(hz_hits_free, hz_gallery_search, get(), queries.get(), queries.count(), top_k));
  }
  // Every instance of every entry in a photo. With allow_partial, a call that is interrupted gives what it has.
  Located locate(const Entry& query, bool allow_partial = false) const {
    const auto found = detail::made(hz_objects_free, hz_gallery_locate, get(), query.get(), allow_partial ? 1 : 0);
    return {std::vector<Object>(found->objects, found->objects + found->count), found->partial != 0};
  }
  // All verified pairs of entries, and their groups.
  Pairing pairs(bool mirrored = false) const {
    const auto found = detail::made(hz_links_free, hz_gallery_pairs, get(), mirrored ? 1 : 0);
    Pairing all;
    for (const hz_link* link = found->links; link != found->links + found->count; link++) {
      all.pairs.push_back({found->ids[link->a], found->ids[link->b], link->similarity, link->kind, link->mirrored != 0});
    }
    all.groups.resize(found->group_count);
    for (int entry = 0; entry < found->entry_count; entry++) {
      if (found->groups[entry] >= 0) all.groups[found->groups[entry]].push_back(found->ids[entry]);
    }
    return all;
  }
  Features features(const std::string& id) const {
    return Features(detail::made(hz_features_free, hz_gallery_features, get(), detail::text(id)));
  }
  // Gives the space of removed entries back to the file system.
  void vacuum() const { check(hz_gallery_vacuum(get())); }
  Handle handle() const { return Handle(get(), 0); }
  void save(const std::string& path) const { check(hz_gallery_save(get(), detail::text(path))); }
  std::vector<unsigned char> serialize() const { return detail::serialized(hz_gallery_serialize, get()); }
  const hz_gallery* get() const noexcept { return gallery_.get(); }

 private:
  Gallery() = default;
  template <class Call, class... Arguments>
  static Gallery make(Call call, Arguments... arguments) {
    Gallery gallery;
    gallery.gallery_ = detail::made(hz_gallery_close, call, arguments...);
    return gallery;
  }
  static const char* optional(const std::string& label) { return label.empty() ? nullptr : detail::text(label); }
  static std::vector<std::vector<Hit>> rows(const hz_hits& found) {
    std::vector<std::vector<Hit>> all(found.rows);
    for (size_t at = 0; at < all.size() * found.count; at++) {
      const hz_hit& hit = found.hits[at];
      if (!hit.id) continue;
      all[at / found.count].push_back({hit.id, hit.label ? hit.label : "", hit.similarity, hit.score, hit.inliers,
                                       detail::outline(found.outlines + 8 * at), detail::bytes(found.data[at])});
    }
    return all;
  }

  std::shared_ptr<hz_gallery> gallery_;
};

// Follows a gallery's entries through the frames of one video. Copies share it.
class Tracker {
 public:
  explicit Tracker(const Gallery& gallery) : tracker_(detail::made(hz_tracker_free, hz_tracker_create, gallery.get())) {}

  // Takes in the next frame, and gives the objects that are in view, were a moment ago, or have now gone.
  std::vector<Track> update(const Entry& frame, double seconds) {
    return tracks(*detail::made(hz_objects_free, hz_tracker_update, get(), frame.get(), seconds));
  }
  // Ends the video, and gives the objects that were left, all gone.
  std::vector<Track> finish() { return tracks(*detail::made(hz_objects_free, hz_tracker_finish, get())); }
  hz_tracker* get() const noexcept { return tracker_.get(); }

 private:
  static std::vector<Track> tracks(const hz_objects& found) {
    std::vector<Track> all;
    for (int at = 0; at < found.count; at++) all.emplace_back(found.objects[at], found.tracks[at]);
    return all;
  }

  std::shared_ptr<hz_tracker> tracker_;
};

}  // namespace hz

#endif  // HZ_RERANK_HPP
