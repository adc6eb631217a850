// A signature, a version, a header that is a Python dictionary, and the elements.
#include "formats/tensors/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/sizes.hpp"
#include "formats/file/text.hpp"
#include "interpreter/run_op.hpp"

namespace dodiff {
namespace {

// In the order of DType.
constexpr auto kTypeCodes =
    std::to_array<std::string_view>({"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "", "f4", "f8"});

// The header with no spaces and one kind of quote, so that each field has one spelling.
std::string read_dictionary(InputFile& file) {
  if (!file.head().starts_with(kNpySignature)) reject_format(file.head(), "an npy file");
  const int version =
      static_cast<std::uint8_t>(file.read(kNpySignature.size() + 2, "the version")[kNpySignature.size()]);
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

std::string why_unreadable(std::string_view description) {
  if (description.ends_with('O')) {
    return "it holds Python objects, which are never unpickled; convert them with astype(str) or astype(float)";
  }
  return message("its element type '{}' is not supported; bool, integers and reals of up to 64 bits are", description);
}

// The length of the strings of a type such as "U12", or 0.
std::int64_t string_length(std::string_view code) {
  std::int64_t length = 0;
  if (!code.starts_with('U') && !code.starts_with('S')) return 0;
  const char* const end = code.data() + code.size();
  return std::from_chars(code.data() + 1, end, length).ptr == end ? length : 0;
}

}  // namespace

void NpyHeader::require_bytes(std::uint64_t bytes) const {
  if (nominal_bytes(type) > bytes) reject_truncated(to_string(type), nominal_bytes(type), bytes);
  if (nominal_bytes(type) < bytes) fail("{} bytes follow its {}", bytes - nominal_bytes(type), type);
}

NpyHeader read_npy_header(InputFile& file) {
  const std::string header = read_dictionary(file);
  if (header.find("'descr':[") != std::string::npos) {
    return {.unreadable = "it holds records; save each field as an array of its own"};
  }
  const std::string_view description = field(header, "'descr':'", "'");
  const std::string_view code = description.substr(std::min(description.find_first_not_of("<>|="), description.size()));
  const auto found = std::ranges::find(kTypeCodes, code);
  const std::int64_t length = string_length(code);
  if (length <= 0 && (code.empty() || found == kTypeCodes.end())) return {.unreadable = why_unreadable(description)};
  const std::string_view order = field(header, "'fortran_order':", ",}");
  if (order != "True" && order != "False") fail("its fortran_order is {}, not True or False", order);

  Sizes shape = read_shape_tuple(field(header, "'shape':(", ")"));
  if (length > 0) shape.push_back(length);
  const DType dtype = length <= 0 ? static_cast<DType>(found - kTypeCodes.begin()) : code[0] == 'U' ? uint32 : uint8;
  return {.text_kind = length > 0 ? code[0] : '\0',
          .type = {dtype, shape},
          .big_endian = description.starts_with('>'),
          .fortran_order = order == "True"};
}

Tensor read_npy_numbers(InputFile& file, const NpyHeader& header) {
  header.require_bytes(file.remaining());
  const Sizes shape = header.type.shape.sizes();
  // The characters of a string stay together in either order.
  Sizes axes = iota(std::ssize(shape));
  if (header.fortran_order) std::reverse(axes.begin(), axes.end() - (header.text_kind == 0 ? 0 : 1));
  const Tensor tensor = file.read_tensor(header.type.dtype, permuted(shape, axes), "the elements");
  if (header.big_endian) swap_bytes(tensor);
  return header.fortran_order ? run_op_on_one_thread("transpose", {tensor}, {{"axes", axes}})[0] : tensor;
}

std::optional<TextArray> read_npy_texts(InputFile& file, const NpyHeader& header) {
  const Tensor units = read_npy_numbers(file, header);
  TextArray array{.shape = units.shape(), .values = {}};
  const std::size_t width = array.shape.back() * size_of(units.dtype());
  array.shape.pop_back();
  for (std::string_view rest = bytes_of(units); !rest.empty(); rest.remove_prefix(width)) {
    std::string& text = array.values.emplace_back(header.text_kind == 'S' ? rest.substr(0, width) : "");
    for (std::size_t at = 0; header.text_kind == 'U' && at < width; at += 4) {
      if (!append_utf8(text, static_cast<char32_t>(little_endian(rest.substr(at, 4))))) return std::nullopt;
    }
    // NumPy pads a string with zeros.
    text.resize(text.find_last_not_of('\0') + 1);
    if (!is_utf8(text)) return std::nullopt;
  }
  return array;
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
  constexpr std::size_t kPrefix = kNpySignature.size() + 4;
  header.resize(aligned(kPrefix + header.size() + 1) - kPrefix, ' ');
  header.back() = '\n';
  return std::string(kNpySignature) + little_endian_bytes(1, 2) + little_endian_bytes(header.size(), 2) + header;
}

Tensor load_npy(const FilePath& path) {
  return naming_file(path, [&] {
    InputFile file(path.string());
    const NpyHeader header = read_npy_header(file);
    if (!header.unreadable.empty()) fail("{}", header.unreadable);
    if (header.text_kind != 0) fail("it holds strings, not numbers");
    return read_npy_numbers(file, header);
  });
}

void save_npy(const Tensor& tensor, const FilePath& path) {
  naming_file(path, [&] { write_file(path.string(), {npy_header(tensor), bytes_of(tensor)}); });
}

}  // namespace dodiff
