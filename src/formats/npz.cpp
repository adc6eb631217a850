// A zip archive of npy files. minizip reads bytes in memory here, so that files are opened in one place.
#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <memory>

#include "dodiff/data.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "formats/zip_writer.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kArrayEnding = ".npy";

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
            .zwrite_file = nullptr,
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

// Unpacks the open member until `bytes` has `size` of them, or to its end.
void unpack(unzFile archive, std::string& bytes, std::size_t size) {
  std::array<char, 1 << 12> block{};
  while (bytes.size() < size) {
    const int count = unzReadCurrentFile(archive, block.data(), block.size());
    check(count, "it is damaged or encrypted");
    if (count == 0) return;
    bytes.append(block.data(), count);
  }
}

// The size that the archive claims is not trusted with memory, but an array that disagrees with it is not unpacked
// to its end. Nor is one that is skipped.
void read_member(unzFile archive, std::string_view member, std::uint64_t claimed, bool wants_texts, Arrays& arrays) {
  const bool is_named_as_array = FilePath(member).has_extension(kArrayEnding);
  const std::string name(member.substr(0, member.size() - (is_named_as_array ? kArrayEnding.size() : 0)));
  if (arrays.numbers.contains(name) || arrays.texts.contains(name))
    fail("the archive has two arrays named \"{}\"", name);
  check(unzOpenCurrentFile(archive), "it cannot be unpacked");
  std::string bytes;
  unpack(archive, bytes, 2 * kMostNpyHeaderBytes);
  InputFile start = InputFile::of_bytes(bytes);
  const NpyHeader header = is_named_as_array || bytes.starts_with(kNpySignature)
                               ? read_npy_header(start)
                               : NpyHeader{.unreadable = "it is not an npy file"};
  const std::uint64_t header_bytes = bytes.size() - start.remaining();
  const bool is_read = header.unreadable.empty() && (header.text_kind == 0 || wants_texts);
  if (is_read) {
    header.require_bytes(claimed - header_bytes);
    unpack(archive, bytes, -1);
  }
  check(unzCloseCurrentFile(archive), "its checksum is wrong");
  if (!is_read) {
    arrays.skipped.emplace(name, header.unreadable);
    return;
  }
  InputFile file = InputFile::of_bytes(std::move(bytes));
  file.skip(header_bytes, "the header");
  if (header.text_kind == 0) {
    arrays.numbers.emplace(name, read_npy_numbers(file, header));
  } else if (std::optional<TextArray> texts = read_npy_texts(file, header)) {
    arrays.texts.emplace(name, std::move(*texts));
  } else {
    arrays.skipped.emplace(name, kNotUnicode);
  }
}

Arrays read_npz(const std::string& path, bool wants_texts) {
  constexpr std::string_view kDamaged = "its list of contents is damaged";
  MemoryFile file{.bytes = read_file(path)};
  if (!file.bytes.starts_with("PK")) reject_format(file.bytes, "an npz file");
  Arrays arrays;
  // minizip opens no archive that is empty, which is only its end record.
  if (file.bytes.size() == 22 && file.bytes.starts_with("PK\x05\x06")) return arrays;
  zlib_filefunc64_def functions = file.functions();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  if (!archive) fail("it is truncated or damaged: its list of contents cannot be read");
  unz_global_info64 whole{};
  check(unzGetGlobalInfo64(archive.get(), &whole), kDamaged);
  std::string buffer(1U << 16U, '\0');
  std::uint64_t count = 0;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get()), ++count) {
    // minizip takes a count of 65,535 to mean "or more", and goes on until it meets something else.
    if (status == UNZ_BADZIPFILE && count > 0 && count >= whole.number_entry) break;
    check(status, kDamaged);
    unz_file_info64 facts{};
    check(unzGetCurrentFileInfo64(archive.get(), &facts, buffer.data(), buffer.size(), nullptr, 0, nullptr, 0),
          kDamaged);
    const std::string_view name(buffer.data(), facts.size_filename);
    // Archivers add folders, and macOS adds attributes.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    naming_file(name, [&] { read_member(archive.get(), name, facts.uncompressed_size, wants_texts, arrays); });
  }
  // Such as a workbook, or a PyTorch checkpoint.
  if (arrays.numbers.empty() && arrays.texts.empty() && !arrays.skipped.empty()) {
    const auto& [name, cause] = *arrays.skipped.begin();
    fail("it has no array of numbers; {}: {}", name, cause.empty() ? "it holds strings" : cause);
  }
  return arrays;
}

}  // namespace

NamedTensors load_npz(const FilePath& path) {
  return naming_file(path, [&] { return read_npz(path.string(), false).numbers; });
}

Arrays load_arrays(const FilePath& path) {
  return naming_file(path, [&] {
    InputFile file(path.string());
    if (file.head().starts_with("PK\x03\x04") || file.head().starts_with("PK\x05\x06"))
      return read_npz(path.string(), true);
    Arrays arrays;
    if (!file.head().starts_with(kNpySignature)) {
      if (file.head().size() <= 8 || file.head()[8] != '{')
        reject_format(file.head(), "an npy, npz or safetensors file");
      arrays.numbers = read_safetensors(file, InputFile::Mapping::none);
      return arrays;
    }
    const NpyHeader header = read_npy_header(file);
    if (!header.unreadable.empty()) fail("{}", header.unreadable);
    if (header.text_kind == 0) {
      arrays.numbers.emplace("", read_npy_numbers(file, header));
    } else if (std::optional<TextArray> texts = read_npy_texts(file, header)) {
      arrays.texts.emplace("", std::move(*texts));
    } else {
      fail(kNotUnicode);
    }
    return arrays;
  });
}

void save_npz(const NamedTensors& tensors, const FilePath& path) {
  naming_file(path, [&] {
    ZipWriter archive;
    for (const auto& [name, tensor] : tensors)
      archive.add(name + std::string(kArrayEnding), npy_header(tensor), bytes_of(tensor));
    write_file(path.string(), archive.finish());
  });
}

}  // namespace dodiff
