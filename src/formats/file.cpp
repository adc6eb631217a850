#include "formats/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <random>
#include <sstream>
#include <system_error>
#include <utility>

#include "base/sizes.hpp"

namespace dodiff {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kTemporaryPrefix = ".dodiff-";

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail("cannot {}: {}", action, std::generic_category().message(errno));
}

std::ifstream open_for_reading(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail("it is a folder, not a file");
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail_with_errno("open it");
  return stream;
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  bool flush() const { return ::fsync(number_) == 0; }

  void write(const std::vector<std::string_view>& parts) const {
    for (std::string_view part : parts) {
      while (!part.empty()) {
        const auto written = ::write(number_, part.data(), part.size());
        if (written < 0 && errno != EINTR) fail_with_errno("write it");
        if (written > 0) part.remove_prefix(static_cast<std::size_t>(written));
      }
    }
  }

 private:
  int number_;
};

void replace_file(const fs::path& target, const std::vector<std::string_view>& parts) {
  std::error_code error;
  const fs::path temporary =
      target.parent_path() / message("{}{}-{}.tmp", kTemporaryPrefix, ::getpid(), std::random_device{}());
  const Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open()) fail_with_errno("write it");
  try {
    const fs::file_status earlier = fs::status(target, error);
    if (fs::exists(earlier)) fs::permissions(temporary, earlier.permissions(), error);
    file.write(parts);
    if (!file.flush()) fail_with_errno("write it");
    fs::rename(temporary, target, error);
    if (error) fail("cannot replace it: {}", error.message());
  } catch (...) {
    fs::remove(temporary, error);
    throw;
  }
  // Some file systems cannot flush a folder; the file is whole all the same.
  Descriptor(target.parent_path(), O_RDONLY).flush();
}

}  // namespace

std::string_view format_of(std::string_view head) {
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

InputFile::InputFile(const std::string& path)
    : source_(std::make_unique<std::filebuf>(std::move(*open_for_reading(path).rdbuf()))) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (error) fail("it is not a regular file");
  start(size);
}

InputFile::InputFile(std::unique_ptr<std::streambuf> source, std::uint64_t size) : source_(std::move(source)) {
  start(size);
}

InputFile InputFile::of_bytes(std::string bytes) {
  const std::size_t size = bytes.size();
  return {std::make_unique<std::stringbuf>(std::move(bytes), std::ios::in), size};
}

void InputFile::start(std::uint64_t size) {
  remaining_ = size;
  head_ = read(std::min<std::uint64_t>(size, 64), "the start");
  stream_.seekg(0);
  remaining_ = size;
}

std::string InputFile::read(std::uint64_t count, std::string_view what) {
  require(count, what);
  std::string bytes(count, '\0');
  read_into(bytes.data(), count);
  return bytes;
}

Tensor InputFile::read_tensor(DType dtype, const Sizes& shape, std::string_view what) {
  require(byte_count({dtype, shape}), what);
  Tensor tensor = Tensor::empty(dtype, shape);
  read_into(tensor.bytes(), tensor.byte_count());
  // A bool must hold 0 or 1, and a file may have any byte.
  return dtype == boolean ? Tensor::borrow(uint8, shape, tensor.bytes()).astype(boolean) : tensor;
}

void InputFile::skip(std::uint64_t count, std::string_view what) {
  require(count, what);
  stream_.seekg(static_cast<std::streamoff>(count), std::ios::cur);
  remaining_ -= count;
}

void InputFile::require(std::uint64_t count, std::string_view what) const {
  if (count > remaining_) reject_truncated(what, count, remaining_);
}

void InputFile::read_into(void* target, std::uint64_t count) {
  if (!stream_.read(static_cast<char*>(target), static_cast<std::streamsize>(count))) fail_with_errno("read it");
  remaining_ -= count;
}

std::string read_file(const std::string& path) {
  std::ifstream stream = open_for_reading(path);
  std::string text;
  std::array<char, 1 << 14> block{};
  while (stream.read(block.data(), block.size()).gcount() > 0) {
    text.append(block.data(), static_cast<std::size_t>(stream.gcount()));
  }
  if (stream.bad()) fail_with_errno("read it");
  return text;
}

void write_file(const std::string& path, const std::vector<std::string_view>& parts) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    // A pipe or a device is written to, never replaced.
    const Descriptor file(path, O_WRONLY);
    if (!file.is_open()) fail_with_errno("write it");
    file.write(parts);
    return;
  }
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error || !target.has_filename()) fail("cannot write it: {}", error ? error.message() : "that is no file's name");
  replace_file(target, parts);
}

void remove_abandoned_writes(const std::string& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(".tmp")) continue;
    pid_t writer = 0;
    std::from_chars(name.data() + kTemporaryPrefix.size(), name.data() + name.size(), writer);
    if (writer > 0 && ::getpgid(writer) < 0 && errno == ESRCH) fs::remove(entry->path(), error);
  }
}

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
