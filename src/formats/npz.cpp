// A zip archive of npy files. minizip works on bytes in memory here, so that files are read and written in one place.
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <array>
#include <memory>

#include "dodiff/data.hpp"
#include "formats/npy.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kArrayEnding = ".npy";
// minizip counts the bytes of one call in an int.
constexpr std::size_t kBlockBytes = std::size_t{1} << 20U;

// A file for minizip. No exception may pass through its C frames.
struct MemoryFile {
  std::string bytes;
  std::size_t at = 0;

  static MemoryFile& of(void* stream) { return *static_cast<MemoryFile*>(stream); }

  static uLong read(void*, void* stream, void* target, uLong count) {
    MemoryFile& file = of(stream);
    count = file.bytes.copy(static_cast<char*>(target), count, file.at);
    file.at += count;
    return count;
  }
  static uLong write(void*, void* stream, const void* source, uLong count) try {
    MemoryFile& file = of(stream);
    file.bytes.replace(file.at, count, static_cast<const char*>(source), count);
    file.at += count;
    return count;
  } catch (const std::bad_alloc&) {
    return 0;
  }
  static long seek(void*, void* stream, ZPOS64_T offset, int origin) {
    MemoryFile& file = of(stream);
    offset += origin == ZLIB_FILEFUNC_SEEK_CUR ? file.at : origin == ZLIB_FILEFUNC_SEEK_END ? file.bytes.size() : 0;
    if (offset > file.bytes.size()) return -1;
    file.at = offset;
    return 0;
  }

  zlib_filefunc64_def functions() {
    const auto succeed = [](void*, void*) { return 0; };
    return {.zopen64_file = [](void* self, const void*, int) { return self; },
            .zread_file = read,
            .zwrite_file = write,
            .ztell64_file = [](void*, void* stream) -> ZPOS64_T { return of(stream).at; },
            .zseek64_file = seek,
            .zclose_file = succeed,
            .zerror_file = succeed,
            .opaque = this};
  }
};

void check(int status, std::string_view failure) {
  if (status < 0) fail("{} (minizip's error {})", failure, status);
}

// The size that the archive claims is not trusted with memory, but an array that disagrees with it is not unpacked
// to its end.
std::string read_member(unzFile archive, std::uint64_t claimed) {
  check(unzOpenCurrentFile(archive), "it cannot be unpacked");
  std::string bytes;
  bool checked = false;
  std::array<char, 1 << 14> block{};
  while (const int count = unzReadCurrentFile(archive, block.data(), block.size())) {
    check(count, "it is damaged or encrypted");
    bytes.append(block.data(), count);
    if (!checked && bytes.size() > 2 * kMostNpyHeaderBytes) {
      check_npy_size(bytes, claimed);
      checked = true;
    }
  }
  check(unzCloseCurrentFile(archive), "its checksum is wrong");
  return bytes;
}

}  // namespace

NamedTensors load_npz(const FilePath& path) {
  return naming_file(path, [&] {
    MemoryFile file{.bytes = read_file(path.string())};
    if (!file.bytes.starts_with("PK")) reject_format(file.bytes, "an npz file");
    NamedTensors tensors;
    // minizip opens no archive that is empty, which is only its end record.
    if (file.bytes.size() == 22 && file.bytes.starts_with("PK\x05\x06")) return tensors;
    zlib_filefunc64_def functions = file.functions();
    const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
    if (!archive) fail("it is truncated or damaged: its list of contents cannot be read");
    for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
         status = unzGoToNextFile(archive.get())) {
      check(status, "its list of contents is damaged");
      unz_file_info64 facts{};
      std::string name(1U << 16U, '\0');
      check(unzGetCurrentFileInfo64(archive.get(), &facts, name.data(), name.size(), nullptr, 0, nullptr, 0),
            "its list of contents is damaged");
      name.resize(facts.size_filename);
      // Archivers add folders, and macOS adds attributes.
      if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
      const Tensor tensor = naming_file(name, [&] {
        InputFile member = InputFile::of_bytes(read_member(archive.get(), facts.uncompressed_size));
        return read_npy(member);
      });
      if (name.ends_with(kArrayEnding)) name.resize(name.size() - kArrayEnding.size());
      if (!tensors.emplace(name, tensor).second) fail("it has two arrays named \"{}\"", name);
    }
    return tensors;
  });
}

void save_npz(const NamedTensors& tensors, const FilePath& path) {
  naming_file(path, [&] {
    constexpr std::string_view kFailure = "it cannot be packed";
    constexpr uLong kUtf8Names = 1U << 11U;
    MemoryFile file;
    zlib_filefunc64_def functions = file.functions();
    const auto close = [](zipFile archive) { return zipClose(archive, nullptr); };
    std::unique_ptr<void, decltype(close)> archive(zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions));
    if (!archive) fail(kFailure);
    for (const auto& [name, tensor] : tensors) {
      const std::string member = name + std::string(kArrayEnding);
      if (member.size() > 0xffff || name.find('\0') != std::string::npos) fail("a zip archive cannot hold such a name");
      const std::string header = npy_header(tensor);
      zip_fileinfo facts{};
      facts.tmz_date.tm_mday = 1;
      check(zipOpenNewFileInZip4_64(archive.get(), member.c_str(), &facts, nullptr, 0, nullptr, 0, nullptr, 0, 0, 0, 0,
                                    0, 0, nullptr, 0, 0, kUtf8Names, 1),
            kFailure);
      for (const std::string_view part : {std::string_view(header), bytes_of(tensor)}) {
        for (std::size_t at = 0; at < part.size(); at += kBlockBytes) {
          check(zipWriteInFileInZip(archive.get(), &part[at], std::min(kBlockBytes, part.size() - at)), kFailure);
        }
      }
      check(zipCloseFileInZip(archive.get()), kFailure);
    }
    check(close(archive.release()), kFailure);
    write_file(path.string(), {file.bytes});
  });
}

}  // namespace dodiff
