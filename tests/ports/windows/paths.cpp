// Paths and file stamps under the code page 936, in a folder with a.jpg and b.jpg, which are of one length and have settled.
#include <windows.h>

#include <cstdio>
#include <fstream>
#include <hz_rerank.hpp>

#define CHECK(condition) \
  if (!(condition)) return std::fprintf(stderr, "line %d\n", __LINE__), 1

static std::string error_of(const hz::Handle& handle, const char* path) {
  hz_features* features = nullptr;
  return hz_extract(handle.get(), path, &features) == HZ_OK ? "" : hz_last_error();
}

static HANDLE open_to_write(const char* path) {
  return CreateFileA(path, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
}

int main() {
  CHECK(GetACP() == 936);
  const hz::Handle handle("threads = 1");
  const auto shows_a = [&](const char* path) { return handle.rerank({"a.jpg"}, {path})[0][0].similarity > HZ_VERIFIED_ABOVE; };

  // U+7167 U+7247 in UTF-8 and in GBK. The GBK of the folder U+76EE U+5F55 is valid UTF-8 too.
  CHECK(CopyFileW(L"a.jpg", L"\u7167\u7247.jpg", TRUE) && CreateDirectoryW(L"\u76EE\u5F55", nullptr));
  CHECK(shows_a("\xE7\x85\xA7\xE7\x89\x87.jpg") && shows_a("\xD5\xD5\xC6\xAC.jpg"));
  handle.extract("a.jpg").save("\xC4\xBF\xC2\xBC\\a.features");
  CHECK(GetFileAttributesW(L"\u76EE\u5F55\\a.features") != INVALID_FILE_ATTRIBUTES);
  CHECK(shows_a("\xC4\xBF\xC2\xBC\\a.features"));
  hz::Gallery::open_or_create("\xD5\xD5\xC6\xAC.hz").add("a", "a.jpg");
  CHECK(hz::Gallery::open("\xE7\x85\xA7\xE7\x89\x87.hz").size() == 1);
  CHECK(error_of(handle, "\xFF\xD8\xFF\xE0").find("hz_image") != std::string::npos);
  CHECK(error_of(handle, ".").find("a folder") != std::string::npos);

  // An unchanged file is not read again. The caller counts the bytes that are read between the two lines.
  CHECK(!shows_a("b.jpg"));
  const hz::Features query = handle.extract("a.jpg");
  WIN32_FILE_ATTRIBUTE_DATA before;
  CHECK(GetFileAttributesExA("b.jpg", GetFileExInfoStandard, &before));
  std::puts("settled");
  std::fflush(stdout);
  std::getchar();
  for (int call = 0; call < 20; call++) handle.rerank({query}, {"b.jpg"});
  std::puts("called");
  std::fflush(stdout);
  std::getchar();

  // A file that is overwritten in place is read again, though its length and its time of writing stay.
  std::fstream("b.jpg", std::ios::in | std::ios::out | std::ios::binary) << std::ifstream("a.jpg", std::ios::binary).rdbuf();
  const HANDLE file = open_to_write("b.jpg");
  CHECK(SetFileTime(file, nullptr, nullptr, &before.ftLastWriteTime) && CloseHandle(file));
  CHECK(shows_a("b.jpg"));
  return 0;
}
