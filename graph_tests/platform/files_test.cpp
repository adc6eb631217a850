#include <filesystem>
#include <fstream>

#include "platform/file.hpp"
#include "platform/paths.hpp"
#include "platform/standard_path.hpp"
#include "support/catch.hpp"
#include "support/system.hpp"

namespace dodiff::platform {
namespace {

using namespace std::string_literals;
using testing::kIsWindows;
using testing::ScratchFolder;
using Names = std::vector<std::string>;

std::string read_some(const File& file, std::size_t count, std::optional<std::uint64_t> position = std::nullopt) {
  std::string bytes(count, '\0');
  std::error_code error;
  bytes.resize(file.read_bytes(bytes.data(), count, position, error));
  CHECK(!error);
  return bytes;
}

TEST_CASE("a file's bytes are never translated, and a read from a position does not move the next one") {
  const ScratchFolder folder;
  const std::string bytes = "a\r\nb\n\x1a\0c"s;
  CHECK(!File(folder.path("a"), File::Mode::create).write_bytes(bytes));
  CHECK(folder.read("a") == bytes);
  const File file(folder.path("a"), File::Mode::read);
  CHECK(file.size() == bytes.size());
  CHECK(read_some(file, 2) == bytes.substr(0, 2));
  CHECK(read_some(file, 100, 5) == bytes.substr(5));
  CHECK(read_some(file, 100) == bytes.substr(2));
  CHECK(read_some(file, 100).empty());
}

TEST_CASE("a file is read beyond 4 GiB") {
  const ScratchFolder folder;
  constexpr std::uint64_t kHole = std::uint64_t{5} << 30U;
  std::filesystem::resize_file(to_path(folder.write("a", "start")), kHole);
  const File file(folder.path("a"), File::Mode::update);
  CHECK(!file.write_bytes("end"));
  CHECK(file.size() == kHole + 3);
  CHECK(read_some(file, 10, kHole - 1) == "\0end"s);
  CHECK(file.clear());
  CHECK(!file.write_bytes("new"));
  CHECK(read_some(file, 10, 0) == "new");
}

TEST_CASE("errors have the same names on every system") {
  const ScratchFolder folder;
  CHECK(File(folder.path("absent"), File::Mode::read).error() == std::errc::no_such_file_or_directory);
  CHECK(File(folder.path("absent/a"), File::Mode::create).error() == std::errc::no_such_file_or_directory);
  CHECK(File(folder.write("a", ""), File::Mode::create).error() == std::errc::file_exists);
  CHECK(check_writable(folder.path("a")) == std::errc::not_a_directory);
  CHECK(check_writable(folder.path("absent")) == std::errc::no_such_file_or_directory);
  CHECK(!check_writable(folder.path()));
  CHECK(replace_file(folder.path("absent"), folder.path("a")) == std::errc::no_such_file_or_directory);
}

TEST_CASE("a path is of one kind") {
  const ScratchFolder folder;
  CHECK(kind_of(folder.write("a", "")) == FileKind::regular);
  CHECK(kind_of(folder.path()) == FileKind::folder);
  CHECK(kind_of(folder.path("absent")) == FileKind::missing);
  CHECK(kind_of("") == FileKind::missing);
  const std::string nowhere = kIsWindows ? "NUL" : "/dev/null";
  CHECK(kind_of(nowhere) == FileKind::stream);
  CHECK(!File(nowhere, File::Mode::write).write_bytes("text"));
  CHECK(!File(nowhere, File::Mode::read).size());
}

TEST_CASE("paths are split at the system's separators") {
  CHECK(path_beside("a/b.json", "c") == "a/c");
  CHECK(path_beside("b.json", "c") == "c");
  CHECK(path_beside("a\\b.json", "c") == (kIsWindows ? "a\\c" : "c"));
  CHECK(file_name("C:b.json") == (kIsWindows ? "b.json" : "C:b.json"));
  CHECK(path_inside("a", "b") == "a/b");
  CHECK(path_inside("a/", "b") == "a/b");
  CHECK(path_inside("", "b") == "b");
}

TEST_CASE("a name may be outside ASCII, and a path may be long") {
  const ScratchFolder folder;
  const std::string name = "ßя数😀";
  const std::filesystem::path standard = to_path(folder.path()) / u8"ßя数😀";
  std::ofstream(standard) << "text";
  CHECK(to_text(standard.filename()) == name);
  CHECK(names_in_folder(folder.path()) == Names{name});
  CHECK(file_name(resolved_path(folder.path("./" + name))) == name);

  // Windows' old limit is 260 characters.
  const std::string long_name(250, 'x');
  CHECK(!replace_file(folder.path(name), folder.path(long_name)));
  CHECK(read_some(File(resolved_path(folder.path(long_name)), File::Mode::read), 10) == "text");
  remove_file(folder.path(long_name));
  CHECK(folder.names().empty());
}

TEST_CASE("a file that is open or mapped can be replaced or removed, and its reader keeps it") {
  const ScratchFolder folder;
  const std::string path = folder.write("a", "old");
  {
    std::optional<File> reader(std::in_place, path, File::Mode::read);
    std::error_code error;
    const std::shared_ptr<void> pages = GENERATE(false, true) ? reader->map(3, true, error) : nullptr;
    CHECK(reader->is_at(path));
    if (pages) reader.reset();
    if (GENERATE(false, true)) {
      remove_file(path);
      CHECK(kind_of(path) == FileKind::missing);
    }
    CHECK(!replace_file(folder.write("b", "new"), path));
    CHECK(folder.read("a") == "new");
    CHECK((pages ? std::string(static_cast<const char*>(pages.get()), 3) : read_some(*reader, 3)) == "old");
    CHECK((pages || !reader->is_at(path)));
  }
  for (const std::string& name : folder.names()) CHECK((name == "a" || name.ends_with(kTemporaryEnding)));
}

TEST_CASE("on Windows, a file that another program holds, or that is read-only, stays as it is") {
  if (!kIsWindows) return;
  const ScratchFolder folder;
  const std::filesystem::path path = to_path(folder.write("a", "old"));
  {
    // The C library does not let others rename what it has opened.
    const std::ifstream holder(path);
    CHECK(replace_file(folder.write("b", "new"), folder.path("a")) == std::errc::device_or_resource_busy);
  }
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  CHECK(replace_file(folder.path("b"), folder.path("a")) == std::errc::permission_denied);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  CHECK(folder.read("a") == "old");
  CHECK(folder.names() == Names{"a", "b"});
}

TEST_CASE("a lock excludes other locks, but no reader") {
  const ScratchFolder folder;
  const File holder(folder.write("a", "text"), File::Mode::update);
  const File other(folder.path("a"), File::Mode::inspect);
  REQUIRE(holder.lock(File::Lock::exclusive));
  CHECK(!other.lock(File::Lock::shared_if_free));
  CHECK(read_some(other, 10) == "text");
  holder.lock(File::Lock::none);
  CHECK(other.lock(File::Lock::shared_if_free));
}

TEST_CASE("a folder has one holder, by whatever name") {
  const ScratchFolder folder;
  {
    const FolderClaim first(folder.path());
    CHECK(!first.error());
    CHECK(FolderClaim(folder.path(".")).error() == std::errc::device_or_resource_busy);
    CHECK(!FolderClaim(ScratchFolder().path()).error());
    CHECK(folder.names().empty());
  }
  CHECK(!FolderClaim(folder.path()).error());
  CHECK(FolderClaim(folder.path("absent")).error() == std::errc::no_such_file_or_directory);
}

}  // namespace
}  // namespace dodiff::platform
