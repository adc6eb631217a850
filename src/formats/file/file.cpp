#include "formats/file/file.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error_parts.hpp"
#include "base/sizes.hpp"
#include "formats/file/descriptor.hpp"

namespace dodiff {

Error in_file(const FilePath& path, const Error& error) {
  ErrorParts parts(error);
  if (parts.kind == ErrorKind::invalid_argument || parts.kind == ErrorKind::not_yet_known) parts.kind = ErrorKind::file;
  parts.before = message("{}: {}", printable(path.string()), printable(parts.before));
  parts.cause = printable(parts.cause);
  parts.after = printable(parts.after);
  return parts.joined();
}

std::string_view format_of(std::string_view head) {
  using namespace std::string_view_literals;
  static constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"version https://git-lfs", "a Git LFS pointer: fetch the real file with `git lfs pull`"},
      {"\x93NUMPY", "an npy file"},
      {"PK\x03\x04", "a zip archive, such as an npz file or a PyTorch checkpoint"},
      {"\x1f\x8b", "gzipped"},
      {"\x89HDF", "an HDF5 file"},
      {"GGUF", "a GGUF file"},
      {"\x80\x02", "a Python pickle, such as an old PyTorch checkpoint"},
      {"\x80\x04", "a Python pickle"},
      {"\xff\xfe", "UTF-16 text: save it as UTF-8"},
      {"\xfe\xff", "UTF-16 text: save it as UTF-8"},
      {"```", "Markdown: remove the lines of backticks"},
      {"<", "HTML or XML"},
  });
  if (head.empty()) return "empty";
  if (head.size() > 8 && head.substr(5, 4) == "\0\0\0{"sv) return "a safetensors file";
  if (head.size() > 8 && head.substr(4, 4) == "TFL3") return "a TensorFlow Lite model";
  if (head.size() > 8 && head.substr(4, 4) == "ORTM") return "in ONNX Runtime's own format";
  for (const auto& [signature, format] : kSignatures) {
    if (head.starts_with(signature)) return format;
  }
  return head.starts_with('{') ? "JSON" : "";
}

InputFile::InputFile(const std::string& path) : file_(open_for_reading(path)) {
  const std::optional<std::uint64_t> size = file_->size();
  if (!size) fail("it is not a regular file");
  start(*size);
}

InputFile InputFile::of_bytes(std::string bytes) {
  InputFile file;
  file.bytes_ = std::move(bytes);
  file.start(file.bytes_.size());
  return file;
}

void InputFile::start(std::uint64_t size) {
  size_ = size;
  head_ = read(std::min<std::uint64_t>(size, 64), "the start");
  position_ = 0;
}

void InputFile::map(Mapping mapping) {
  if (!file_ || mapping == Mapping::none) return;
  std::error_code error;
  mapping_ = file_->map(size_, mapping == Mapping::writable, error);
  // Any other error means that the file system cannot map.
  if (error == std::errc::not_enough_memory) fail("out of memory: cannot map its {} bytes", size_);
}

std::string InputFile::read(std::uint64_t count, std::string_view what) {
  require(count, what);
  std::string bytes(sum_of_bytes({count}), '\0');
  read_into(bytes.data(), count);
  return bytes;
}

Tensor InputFile::read_tensor(DType dtype, const Sizes& shape, std::string_view what) {
  const std::uint64_t bytes = nominal_bytes({dtype, shape});
  require(bytes, what);
  if (mapping_ && dtype != boolean && position_ % size_of(dtype) == 0) {
    void* const elements = static_cast<char*>(mapping_.get()) + std::exchange(position_, position_ + bytes);
    return Tensor::borrow(dtype, shape, elements, mapping_);
  }
  Tensor tensor = Tensor::empty(dtype, shape);
  read_into(tensor.bytes(), tensor.byte_count());
  // A bool must hold 0 or 1, and a file may have any byte.
  return dtype == boolean ? Tensor::borrow(uint8, shape, tensor.bytes()).cast(boolean) : tensor;
}

void InputFile::skip(std::uint64_t count, std::string_view what) {
  require(count, what);
  position_ += count;
}

void InputFile::require(std::uint64_t count, std::string_view what) const {
  if (count > remaining()) reject_truncated(what, count, remaining());
}

void InputFile::read_into(void* target, std::uint64_t count) {
  if (file_) {
    file_->read_at(position_, target, count);
  } else {
    bytes_.copy(static_cast<char*>(target), count, position_);
  }
  position_ += count;
}

std::string read_file(const std::string& path) { return open_for_reading(path)->read_rest(); }

void reject_format(std::string_view head, std::string_view wanted) {
  const std::string_view format = format_of(head);
  if (format.empty()) fail("it is not {}", wanted);
  fail("it is not {}; it is {}", wanted, format);
}

void reject_truncated(std::string_view what, std::uint64_t needed, std::uint64_t left) {
  fail("it is truncated: {} needs {} bytes, and {} are left", what, needed, left);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.bytes()), tensor.byte_count()};
}

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) value |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
  return value;
}

std::string little_endian_bytes(std::uint64_t value, std::size_t count) {
  return {std::bit_cast<std::array<char, 8>>(value).data(), count};
}

void swap_bytes(const Tensor& tensor) {
  const std::size_t width = size_of(tensor.dtype());
  const std::size_t count = tensor.byte_count();
  auto* const bytes = static_cast<char*>(tensor.bytes());
  for (std::size_t at = 0; width > 1 && at < count; at += width) std::reverse(bytes + at, bytes + at + width);
}

}  // namespace dodiff
