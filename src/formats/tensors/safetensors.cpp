// The length of a JSON header, the header, and then the tensors' bytes with no gaps.
#include "formats/tensors/safetensors.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/sizes.hpp"
#include "formats/file/file.hpp"
#include "formats/file/json.hpp"
#include "formats/file/json_numbers.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kMetadata = "__metadata__";
// In the order of DType.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"});

struct Entry {
  std::string name;
  DType dtype;
  Sizes shape;
  std::int64_t begin;
  std::int64_t end;
};

Entry read_entry(const Json& member) {
  const std::string& type_name = member.at("dtype").text();
  const auto found = std::ranges::find(kTypeNames, type_name);
  if (found == kTypeNames.end()) fail("its element type {} is not supported", type_name);
  const auto dtype = static_cast<DType>(found - kTypeNames.begin());

  Sizes shape;
  for (const Json& size : member.at("shape").list()) shape.push_back(integer_of(size));
  const std::vector<Json>& offsets = member.at("data_offsets").list();
  if (offsets.size() != 2) fail("it needs two data_offsets");
  const std::int64_t begin = integer_of(offsets[0]);
  const std::int64_t end = integer_of(offsets[1]);
  const TensorType type{dtype, shape};
  if (begin < 0 || end < begin || std::cmp_not_equal(end - begin, nominal_bytes(type))) {
    fail("{} has {} bytes, but its data_offsets are [{}, {}]", type, nominal_bytes(type), begin, end);
  }
  return {.name = member.key, .dtype = dtype, .shape = shape, .begin = begin, .end = end};
}

void check_header_length(std::uint64_t bytes) {
  constexpr std::uint64_t kMostBytes = 100'000'000;  // as in the format's own implementation
  if (bytes > kMostBytes) fail("its header has {} bytes; the most is {}", bytes, kMostBytes);
}

std::vector<Entry> read_header(InputFile& file) {
  const std::string& head = file.head();
  if (head.size() < 9 || head[8] != '{' || head[7] != 0) reject_format(head, "a safetensors file");
  const std::uint64_t length = little_endian(file.read(8, "the length"));
  if (length <= file.remaining()) check_header_length(length);
  const Json header = Json::parse(file.read(length, "the header"));
  std::vector<Entry> entries;
  for (const Json& member : header.members()) {
    if (member.key == kMetadata) continue;
    try {
      entries.push_back(read_entry(member));
    } catch (const Error&) {
      rethrow_within(message("tensor \"{}\"", member.key));
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });
  return entries;
}

// The entries must fill the rest of the file, which is checked before any of it is read.
void check_offsets(const std::vector<Entry>& entries, std::uint64_t bytes) {
  std::int64_t position = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != position) {
      fail("tensor \"{}\" starts at byte {}, but those before it end at {}", entry.name, entry.begin, position);
    }
    if (std::cmp_greater(entry.end, bytes)) {
      reject_truncated(message("tensor \"{}\"", entry.name), entry.end - entry.begin, bytes - position);
    }
    position = entry.end;
  }
  if (std::cmp_less(position, bytes)) fail("{} bytes follow its last tensor", bytes - position);
}

}  // namespace

NamedTensors read_safetensors(InputFile& file, InputFile::Mapping mapping) {
  const std::vector<Entry> entries = read_header(file);
  check_offsets(entries, file.remaining());
  file.map(mapping);
  NamedTensors tensors;
  for (const Entry& entry : entries)
    tensors.emplace(entry.name, file.read_tensor(entry.dtype, entry.shape, entry.name));
  return tensors;
}

NamedTensors read_safetensors(const FilePath& path, InputFile::Mapping mapping) {
  return naming_file(path, [&] {
    InputFile file(path.string());
    return read_safetensors(file, mapping);
  });
}

NamedTensors load_safetensors(const FilePath& path) { return read_safetensors(path, InputFile::Mapping::none); }

NamedTensors map_safetensors(const FilePath& path) { return read_safetensors(path, InputFile::Mapping::writable); }

SafetensorsBytes::SafetensorsBytes(const NamedTensors& tensors) : parts_(1) {
  if (tensors.contains(kMetadata)) fail("the format reserves the name \"{}\"", kMetadata);
  std::vector<std::string> entries;
  std::uint64_t position = 0;
  // The widest elements come first, so that every tensor is aligned for a reader that maps the file.
  for (std::size_t width = 8; width > 0; width /= 2) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype()) != width) continue;
      entries.push_back(message(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_string(name),
                                kTypeNames.at(static_cast<std::size_t>(tensor.dtype())), tensor.shape(), position,
                                position + tensor.byte_count()));
      parts_.push_back(bytes_of(tensor));
      position += tensor.byte_count();
    }
  }
  header_ = "{" + join(entries, ",") + "}";
  // The first tensor starts on a cache line.
  header_.resize(aligned(8 + header_.size()) - 8, ' ');
  check_header_length(header_.size());
  header_.insert(0, little_endian_bytes(header_.size(), 8));
  parts_.front() = header_;
}

void save_safetensors(const NamedTensors& tensors, const FilePath& path) {
  naming_file(path, [&] { write_file(path.string(), SafetensorsBytes(tensors).parts()); });
}

}  // namespace dodiff
