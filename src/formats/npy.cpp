// A signature, a version, a header that is a Python dictionary, and the elements.
#include "formats/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/sizes.hpp"
#include "interpreter/run_op.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kSignature = "\x93NUMPY";
// In the order of DType.
constexpr auto kTypeCodes =
    std::to_array<std::string_view>({"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8"});

// The header with no spaces and one kind of quote, so that each field has one spelling.
std::string read_npy_header(InputFile& file) {
  if (!file.head().starts_with(kSignature)) reject_format(file.head(), "an npy file");
  const int version = static_cast<std::uint8_t>(file.read(kSignature.size() + 2, "the version")[kSignature.size()]);
  if (version < 1 || version > 3) fail("npy version {} is not supported; versions 1 to 3 are", version);
  const std::uint64_t length = little_endian(file.read(version == 1 ? 2 : 4, "the header's length"));
  if (length > kMostNpyHeaderBytes) fail("its header has {} bytes; the most is {}", length, kMostNpyHeaderBytes);
  std::string header = file.read(length, "the header");
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');
  return header;
}

// What stands between `opening` and the next of the characters `closing`.
std::string_view field(std::string_view header, std::string_view opening, std::string_view closing) {
  const std::size_t start = header.find(opening);
  const std::size_t end =
      start == std::string_view::npos ? start : header.find_first_of(closing, start + opening.size());
  if (end == std::string_view::npos) fail("its header has no {}", opening.substr(0, opening.find(':')));
  return header.substr(0, end).substr(start + opening.size());
}

DType read_dtype(std::string_view description) {
  const std::string_view code = description.substr(std::min(description.find_first_not_of("<>|="), description.size()));
  const auto* const found = std::ranges::find(kTypeCodes, code);
  if (code.empty() || found == kTypeCodes.end()) {
    fail("its element type '{}' is not supported; bool, integers and reals of up to 64 bits are", description);
  }
  return static_cast<DType>(found - kTypeCodes.begin());
}

Sizes read_shape_tuple(std::string_view tuple) {
  Sizes shape;
  for (std::string_view rest = tuple; !rest.empty();) {
    std::string digits(rest.substr(0, rest.find(',')));
    rest.remove_prefix(std::min(digits.size() + 1, rest.size()));
    if (digits.ends_with('L')) digits.pop_back();  // Python 2's long integers
    const char* const end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, shape.emplace_back());
    if (error != std::errc{} || stop != end) fail("its shape ({}) is not a list of sizes", tuple);
  }
  return shape;
}

struct NpyArray {
  TensorType type;
  bool big_endian;
  bool fortran_order;
};

NpyArray describe_array(InputFile& file) {
  const std::string header = read_npy_header(file);
  if (header.find("'descr':[") != std::string::npos) fail("it holds records; save each field as an array of its own");
  const std::string_view description = field(header, "'descr':'", "'");
  const DType dtype = read_dtype(description);
  const std::string_view order = field(header, "'fortran_order':", ",}");
  if (order != "True" && order != "False") fail("its fortran_order is {}, not True or False", order);
  return {.type = {dtype, read_shape_tuple(field(header, "'shape':(", ")"))},
          .big_endian = description.starts_with('>'),
          .fortran_order = order == "True"};
}

void require_elements(const TensorType& type, std::uint64_t bytes) {
  if (byte_count(type) > bytes) reject_truncated(to_string(type), byte_count(type), bytes);
  if (byte_count(type) < bytes) fail("{} bytes follow its {}", bytes - byte_count(type), type);
}

}  // namespace

Tensor read_npy(InputFile& file) {
  const NpyArray array = describe_array(file);
  require_elements(array.type, file.remaining());
  Sizes shape = array.type.shape.sizes();
  if (array.fortran_order) std::ranges::reverse(shape);
  const Tensor tensor = file.read_tensor(array.type.dtype, shape, "the elements");
  if (array.big_endian) swap_bytes(tensor);
  return array.fortran_order ? run_op_on_one_thread("transpose", {tensor})[0] : tensor;
}

void check_npy_size(const std::string& start, std::uint64_t size) {
  InputFile file = InputFile::of_bytes(start);
  const TensorType type = describe_array(file).type;
  require_elements(type, size - (start.size() - file.remaining()));
}

std::string npy_header(const Tensor& tensor) {
  const std::string_view code = kTypeCodes.at(static_cast<std::size_t>(tensor.dtype()));
  if (code.empty()) fail("npy has no {}; use safetensors", tensor.dtype());
  std::vector<std::string> sizes;
  for (const std::int64_t size : tensor.shape()) sizes.push_back(std::to_string(size));
  std::string header =
      message("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
              size_of(tensor.dtype()) == 1 ? "|" : "<", code, join(sizes), sizes.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  constexpr std::size_t kPrefix = kSignature.size() + 4;
  header.resize(aligned(kPrefix + header.size() + 1) - kPrefix, ' ');
  header.back() = '\n';
  return std::string(kSignature) + little_endian_bytes(1, 2) + little_endian_bytes(header.size(), 2) + header;
}

Tensor load_npy(const FilePath& path) {
  return naming_file(path, [&] {
    InputFile file(path.string());
    return read_npy(file);
  });
}

void save_npy(const Tensor& tensor, const FilePath& path) {
  naming_file(path, [&] { write_file(path.string(), {npy_header(tensor), bytes_of(tensor)}); });
}

}  // namespace dodiff
