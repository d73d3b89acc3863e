// The retrieval test through the C ABI:  retrieval_demo GALLERY_DIR QUERY_DIR OUT_DIR [CONFIG_TOML_TEXT]
//
// An image's class is the name of its folder. Prints the figures, saves them as OUT_DIR/figures.json, and
// copies each query with its top 20 to a folder of its own under OUT_DIR.
#include <algorithm>
#include <cctype>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "hz_rerank.h"

namespace fs = std::filesystem;

namespace {

constexpr size_t kCopied = 20;
constexpr size_t kQueriesPerCall = 256;
// Marks a folder as this program's own, which a later run may replace.
constexpr char kMarker[] = ".hz-demo";
constexpr char kStaging[] = ".hz-new";

void check(int status) {
  if (status != HZ_OK) throw std::runtime_error(hz_last_error());
}

// As the library takes a path. On Windows, c_str() is a wide string, and string() cannot spell every name.
std::string utf8(const fs::path& path) {
  const auto text = path.u8string();
  return {text.begin(), text.end()};
}

template <class Job>
double seconds_of(Job job) {
  const auto start = std::chrono::steady_clock::now();
  job();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// A format is told by its content, so every file is tried but these; `hz eval` has the same list.
bool may_be_image(const fs::path& file) {
  static const std::set<std::string> others = {".aae", ".checkpoint", ".codebook", ".csv", ".db",
                                               ".delg_global", ".html", ".hz", ".ini",
                                               ".json", ".log", ".md", ".mov", ".mp4", ".pdf",
                                               ".toml", ".txt", ".xml", ".xmp", ".y4m", ".yaml", ".zip"};
  std::string extension = utf8(file.extension());
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return !others.count(extension) && file.filename() != "LICENSE" && file.filename() != "README";
}

// Adds images in the order of their names. It passes over hidden files, broken links, links to a folder that they
// lie in and, below a link, links to a folder that is `linked` already.
void find_images(const fs::path& folder, std::set<fs::path> ancestors, std::set<fs::path>& linked,
                 std::vector<fs::path>& images, bool below_link = false) {
  const fs::path real = fs::canonical(folder);
  const bool is_link = !ancestors.empty() && fs::is_symlink(folder);
  if (!ancestors.insert(real).second || (is_link && below_link && !linked.insert(real).second)) return;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    std::error_code broken;
    if (utf8(path.filename())[0] == '.') continue;
    if (fs::is_directory(path, broken)) find_images(path, ancestors, linked, images, below_link || is_link);
    if (fs::is_regular_file(path, broken) && may_be_image(path)) images.push_back(path);
  }
}

std::vector<fs::path> images_under(const fs::path& folder) {
  std::vector<fs::path> images;
  std::set<fs::path> linked;
  find_images(folder, {}, linked, images);
  if (images.empty()) throw std::runtime_error(utf8(folder) + " holds no images");
  return images;
}

// An image's class is the name of its folder or, if several of the gallery's folders have that name, its path.
class Classes {
 public:
  Classes(const fs::path& root, const std::vector<fs::path>& gallery) {
    for (const fs::path& image : gallery) folders_[name(image)].insert(below(root, image));
  }

  fs::path of(const fs::path& root, const fs::path& image) const {
    const auto namesakes = folders_.find(name(image));
    return namesakes != folders_.end() && namesakes->second.size() > 1 ? below(root, image) : name(image);
  }

 private:
  static fs::path name(const fs::path& image) { return fs::absolute(image).lexically_normal().parent_path().filename(); }
  static fs::path below(const fs::path& root, const fs::path& image) { return image.lexically_relative(root).parent_path(); }

  std::map<fs::path, std::set<fs::path>> folders_;
};

// Extracted features, which are entries like any other.
class Extracted {
 public:
  Extracted(const void* handle, const fs::path* paths, size_t count) : features_(count) {
    std::vector<std::string> names(count);
    std::transform(paths, paths + count, names.begin(), utf8);
    std::vector<const void*> batch;
    for (const std::string& name : names) batch.push_back(name.c_str());
    seconds = seconds_of([&] { check(hz_batch_extract(handle, batch.data(), size(), features_.data())); });
    for (hz_features* features : features_) entries.push_back(reinterpret_cast<const char*>(features));
  }
  Extracted(const Extracted&) = delete;
  Extracted& operator=(const Extracted&) = delete;
  ~Extracted() { std::for_each(features_.begin(), features_.end(), hz_features_free); }

  int size() const { return static_cast<int>(features_.size()); }

  std::vector<const char*> entries;
  double seconds = 0;

 private:
  std::vector<hz_features*> features_;
};

struct Ranking {
  std::vector<float> similarity;
  std::vector<int> index;
};

std::vector<Ranking> rank_whole_gallery(const void* handle, Extracted& queries, Extracted& gallery) {
  std::vector<Ranking> rankings(queries.size(), {std::vector<float>(gallery.size()), std::vector<int>(gallery.size())});
  std::vector<float*> similarity_rows;
  std::vector<int*> index_rows;
  for (Ranking& ranking : rankings) {
    similarity_rows.push_back(ranking.similarity.data());
    index_rows.push_back(ranking.index.data());
  }
  check(hz_reRank_By_Geometric_Verification(handle, queries.entries.data(), queries.size(), gallery.entries.data(),
                                            gallery.size(), gallery.size(), similarity_rows.data(), index_rows.data()));
  return rankings;
}

struct Figures {
  int queries = 0, top1 = 0, accepted = 0, false_alarms = 0;
  double average_precisions = 0, extraction = 0, shortlist = 0, verification = 0;

  // Counts one query and gives its average precision.
  double add(const Ranking& ranking, const fs::path& query_class, const std::vector<fs::path>& classes) {
    int positives = 0;
    double precisions = 0;
    for (size_t rank = 0; rank < ranking.index.size(); rank++) {
      const bool right = classes[ranking.index[rank]] == query_class;
      const bool verified = ranking.similarity[rank] > HZ_VERIFIED_ABOVE;
      if (right) precisions += ++positives / (rank + 1.0);
      top1 += rank == 0 && right;
      accepted += rank == 0 && right && verified;
      false_alarms += !right && verified;
    }
    queries++;
    average_precisions += precisions / std::max(positives, 1);
    return precisions / std::max(positives, 1);
  }

  void print(size_t gallery) const {
    std::printf("images        %zu in the gallery, %d queries\n", gallery, queries);
    std::printf("Rank-1        %.2f %% (%d)\n", 100.0 * top1 / queries, top1);
    std::printf("mAP           %.2f %%\n", 100.0 * average_precisions / queries);
    std::printf("accuracy      %.2f %% (%d accepted above 0.6)\n", 100.0 * accepted / queries, accepted);
    std::printf("false alarms  %.3f a query (%d)\n", 1.0 * false_alarms / queries, false_alarms);
    std::printf("seconds       extraction %.2f, shortlist %.2f, verification %.2f\n", extraction, shortlist, verification);
  }

  void write_json(std::ostream& out, size_t gallery) const {
    out.precision(17);
    out << "{\"gallery\": " << gallery << ", \"queries\": " << queries << ", \"top1\": " << top1
        << ", \"rank1\": " << 1.0 * top1 / queries << ", \"map\": " << average_precisions / queries
        << ", \"accepted\": " << accepted << ", \"accuracy\": " << 1.0 * accepted / queries
        << ", \"false_alarms\": " << false_alarms << ", \"false_alarm_rate\": " << 1.0 * false_alarms / queries
        << ", \"seconds\": {\"extraction\": " << extraction << ", \"shortlist\": " << shortlist
        << ", \"verification\": " << verification << "}}" << std::endl;
  }
};

std::ofstream create(const fs::path& path) {
  std::ofstream file(path);
  if (!file) throw std::runtime_error("cannot write " + utf8(path));
  file.exceptions(std::ios::failbit | std::ios::badbit);
  return file;
}

// Gives an empty folder for the new results. Those of an earlier run stay until `commit_output`.
fs::path prepare_output(const fs::path& out, const std::vector<fs::path>& inputs) {
  const std::string inside = utf8(fs::weakly_canonical(fs::absolute(out)) / "");
  for (const fs::path& input : inputs) {
    const std::string path = utf8(fs::canonical(input) / "");
    if (path.rfind(inside, 0) == 0 || inside.rfind(path, 0) == 0) {
      throw std::runtime_error(utf8(out) + " and " + utf8(input) + " lie one inside the other");
    }
  }
  if (fs::exists(out) && !fs::is_empty(out) && !fs::exists(out / kMarker)) {
    throw std::runtime_error(utf8(out) + " holds other files; name a new folder");
  }
  fs::remove_all(out / kStaging);
  fs::create_directories(out / kStaging);
  create(out / kMarker);
  return out / kStaging;
}

void commit_output(const fs::path& out) {
  for (const fs::path& old : std::set<fs::path>(fs::directory_iterator(out), {})) {
    if (old.filename() != kMarker && old.filename() != kStaging) fs::remove_all(old);
  }
  for (const fs::path& made : std::set<fs::path>(fs::directory_iterator(out / kStaging), {})) {
    fs::rename(made, out / made.filename());
  }
  fs::remove(out / kStaging);
}

void save_top(const fs::path& folder, const fs::path& query, double average_precision, const Ranking& ranking,
              const std::vector<fs::path>& gallery) {
  fs::create_directories(folder);
  fs::copy_file(query, folder / (fs::path("query") += query.extension()));
  std::ofstream list = create(folder / "results.txt");
  list << "query " << std::quoted(utf8(query)) << "\nAP " << average_precision << "\n";
  for (size_t rank = 0; rank < std::min(kCopied, gallery.size()); rank++) {
    const fs::path& image = gallery[ranking.index[rank]];
    char name[32];
    std::snprintf(name, sizeof name, "%02d_%.3f", static_cast<int>(rank + 1), ranking.similarity[rank]);
    fs::copy_file(image, folder / (fs::path(name) += image.extension()));
    list << rank + 1 << " " << ranking.similarity[rank] << " " << std::quoted(utf8(image)) << "\n";
  }
  list.close();
}

void run(const fs::path& gallery_dir, const fs::path& query_dir, const fs::path& out, const char* config) {
  void* created = nullptr;
  check(hz_create(config, &created));
  const std::unique_ptr<void, void (*)(void*)> handle(created, hz_destroy);
  const std::vector<fs::path> gallery_paths = images_under(gallery_dir), query_paths = images_under(query_dir);
  const Classes known(gallery_dir, gallery_paths);
  std::vector<fs::path> classes, inputs = {gallery_dir, query_dir};
  for (const fs::path& image : gallery_paths) classes.push_back(known.of(gallery_dir, image));
  for (const auto& images : {gallery_paths, query_paths}) inputs.insert(inputs.end(), images.begin(), images.end());
  const fs::path staging = prepare_output(out, inputs);

  Figures figures;
  Extracted gallery(handle.get(), gallery_paths.data(), gallery_paths.size());
  figures.extraction = gallery.seconds;
  double ranking_seconds = 0;
  for (size_t first = 0; first < query_paths.size(); first += kQueriesPerCall) {
    Extracted queries(handle.get(), &query_paths[first], std::min(kQueriesPerCall, query_paths.size() - first));
    figures.extraction += queries.seconds;
    std::vector<Ranking> rankings;
    ranking_seconds += seconds_of([&] { rankings = rank_whole_gallery(handle.get(), queries, gallery); });
    for (size_t q = 0; q < rankings.size(); q++) {
      const fs::path& query = query_paths[first + q];
      const double average_precision = figures.add(rankings[q], known.of(query_dir, query), classes);
      save_top(staging / query.lexically_relative(query_dir), query, average_precision, rankings[q], gallery_paths);
    }
  }

  // The stages of different queries run side by side, so they share the elapsed time by their work.
  double shortlist = 0, verification = 0;
  check(hz_time_get(handle.get(), &shortlist, &verification));
  figures.shortlist = ranking_seconds * shortlist / (shortlist + verification);
  figures.verification = ranking_seconds - figures.shortlist;
  std::ofstream json = create(staging / "figures.json");
  figures.write_json(json, gallery_paths.size());
  json.close();
  commit_output(out);
  figures.print(gallery_paths.size());
  std::printf("top %zu        %s\n", kCopied, utf8(out).c_str());
}

}  // namespace

#ifdef _WIN32
int wmain(int argc, wchar_t** argv) {  // MinGW needs -municode.
#else
int main(int argc, char** argv) {
#endif
  if (argc != 4 && argc != 5) {
    std::fprintf(stderr, "usage: retrieval_demo GALLERY_DIR QUERY_DIR OUT_DIR [CONFIG_TOML_TEXT]\n");
    return 2;
  }
  try {
    run(argv[1], argv[2], argv[3], argc == 5 ? utf8(argv[4]).c_str() : nullptr);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
