// A zip archive of npy files.
#include <algorithm>

#include "dodiff/data.hpp"
#include "formats/file/zip_reader.hpp"
#include "formats/file/zip_writer.hpp"
#include "formats/tensors/npy.hpp"
#include "formats/tensors/safetensors.hpp"
#include "platform/paths.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kArrayEnding = ".npy";

// An array that disagrees with the size that the archive claims is not unpacked to its end. Nor is one that is skipped.
void read_member(InputFile& archive, const ZipEntry& entry, bool wants_texts, Arrays& arrays) {
  const std::string_view member = entry.name;
  const bool is_named_as_array = FilePath(member).has_extension(kArrayEnding);
  const std::string name(member.substr(0, member.size() - (is_named_as_array ? kArrayEnding.size() : 0)));
  if (arrays.numbers.contains(name) || arrays.texts.contains(name))
    fail("the archive has two arrays named \"{}\"", name);
  ZipMember packed(archive, entry);
  std::string bytes;
  packed.unpack_to(bytes, 2 * kMostNpyHeaderBytes);
  InputFile start = InputFile::of_bytes(bytes);
  const NpyHeader header = is_named_as_array || bytes.starts_with(kNpySignature)
                               ? read_npy_header(start)
                               : NpyHeader{.unreadable = "it is not an npy file"};
  const std::uint64_t header_bytes = bytes.size() - start.remaining();
  if (!header.unreadable.empty() || (header.text_kind != 0 && !wants_texts)) {
    arrays.skipped.emplace(name, header.unreadable);
    return;
  }
  header.require_bytes(entry.size - std::min(header_bytes, entry.size));
  packed.unpack_all(bytes);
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

// A pipe is read whole, since an archive's list of contents is at its end.
InputFile open_arrays(const std::string& path) {
  return platform::is_regular_file(path) ? InputFile(path) : InputFile::of_bytes(read_file(path));
}

bool is_zip(const InputFile& file) {
  return file.head().starts_with("PK\x03\x04") || file.head().starts_with("PK\x05\x06");
}

Arrays read_npz(InputFile& archive, bool wants_texts) {
  Arrays arrays;
  for (const ZipEntry& entry : read_zip_contents(archive)) {
    // Archivers add folders, and macOS adds attributes.
    if (entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/")) continue;
    naming_file(entry.name, [&] { read_member(archive, entry, wants_texts, arrays); });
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
  return naming_file(path, [&] {
    InputFile file = open_arrays(path.string());
    if (!is_zip(file)) reject_format(file.head(), "an npz file");
    return read_npz(file, false).numbers;
  });
}

Arrays load_arrays(const FilePath& path) {
  return naming_file(path, [&] {
    InputFile file = open_arrays(path.string());
    if (is_zip(file)) return read_npz(file, true);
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
