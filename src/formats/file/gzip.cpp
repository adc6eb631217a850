#include "formats/file/gzip.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"

namespace dodiff {
namespace {

// zlib counts the bytes of one call in an int.
constexpr std::size_t kZlibBlock = 1 << 20;

}  // namespace

ZippedFile::ZippedFile(const std::string& path) : file_(nullptr, gzclose) {
  const int number = ::fcntl(open_for_reading(path)->number(), F_DUPFD_CLOEXEC, 0);
  if (number < 0) fail_with_errno("open it");
  file_.reset(gzdopen(number, "rb"));
  if (file_) return;
  ::close(number);
  throw std::bad_alloc();
}

void ZippedFile::append_to(std::string& bytes, std::size_t count) {
  while (count > 0 && gzeof(file_.get()) == 0) {
    const std::size_t start = bytes.size();
    bytes.resize(start + std::min(count, kZlibBlock));
    const int received = gzread(file_.get(), &bytes[start], static_cast<unsigned>(bytes.size() - start));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail_with_errno("read it");
    if (status == Z_BUF_ERROR) fail("it is truncated: its gzip stream has no end");
    if (received < 0 || status != Z_OK) fail("it is damaged: its gzip stream cannot be read");
    bytes.resize(start + static_cast<std::size_t>(received));
    count -= static_cast<std::size_t>(received);
  }
}

std::string ZippedFile::read_some(std::size_t count) {
  std::string bytes;
  append_to(bytes, count);
  return bytes;
}

std::string ZippedFile::read(std::size_t count, std::string_view what) {
  std::string bytes = read_some(count);
  if (bytes.size() < count) reject_truncated(what, count, bytes.size());
  return bytes;
}

std::string gzipped(std::string_view bytes) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  std::string packed;
  std::array<Bytef, 1 << 14> block{};
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
      stream.avail_in = std::min(bytes.size(), kZlibBlock);
      bytes.remove_prefix(stream.avail_in);
    }
    stream.next_out = block.data();
    stream.avail_out = block.size();
    status = deflate(&stream, bytes.empty() ? Z_FINISH : Z_NO_FLUSH);
    if (status < 0) fail("it cannot be packed (zlib's error {})", status);
    packed.append(block.data(), stream.next_out);
  }
  return packed;
}

}  // namespace dodiff
