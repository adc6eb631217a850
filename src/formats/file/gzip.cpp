#include "formats/file/gzip.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <utility>

#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"

namespace dodiff {
namespace {

// zlib counts the bytes of one call in an int.
constexpr std::size_t kZlibBlock = 1 << 20;
constexpr int kGzipWindow = MAX_WBITS + 16;

}  // namespace

ZippedFile::ZippedFile(const std::string& path) : file_(open_for_reading(path)) {
  if (!is_at_stream()) return;
  stream_ = std::shared_ptr<z_stream>(new z_stream{}, [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  if (inflateInit2(stream_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
}

bool ZippedFile::is_at_stream() {
  constexpr std::string_view kSignature = "\x1f\x8b";
  if (input_.size() - taken_ < kSignature.size()) read_block();
  return std::string_view(input_).substr(taken_).starts_with(kSignature);
}

void ZippedFile::read_block() {
  constexpr std::size_t kBlock = 1 << 16;
  if (is_all_read_) return;
  const std::size_t kept = input_.erase(0, std::exchange(taken_, 0)).size();
  input_.resize(kept + kBlock);
  input_.resize(kept + file_->read(&input_[kept], kBlock));
  is_all_read_ = input_.size() < kept + kBlock;
}

std::size_t ZippedFile::copy_into(char* target, std::size_t count) {
  const std::size_t copied = input_.copy(target, count, taken_);
  taken_ += copied;
  if (is_all_read_) return copied;
  const std::size_t done = copied + file_->read(target + copied, count - copied);
  is_all_read_ = done < count;
  return done;
}

std::size_t ZippedFile::inflate_into(char* target, std::size_t count) {
  stream_->next_out = reinterpret_cast<Bytef*>(target);
  stream_->avail_out = static_cast<uInt>(count);
  while (stream_->avail_out > 0 && !is_all_inflated_) {
    if (taken_ == input_.size()) read_block();
    stream_->next_in = reinterpret_cast<Bytef*>(&input_[taken_]);
    stream_->avail_in = static_cast<uInt>(input_.size() - taken_);
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    taken_ = input_.size() - stream_->avail_in;
    if (status == Z_OK) continue;
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR) fail("it is truncated: its gzip stream has no end");
    if (status != Z_STREAM_END) fail("it is damaged: its gzip stream cannot be read");
    // As gzip does, it joins the streams that follow each other, and ignores any padding after the last.
    is_all_inflated_ = !is_at_stream();
    inflateReset(stream_.get());
  }
  return count - stream_->avail_out;
}

void ZippedFile::append_to(std::string& bytes, std::size_t count) {
  while (count > 0) {
    const std::size_t start = bytes.size();
    const std::size_t wanted = std::min(count, kZlibBlock);
    bytes.resize(start + wanted);
    const std::size_t received = stream_ ? inflate_into(&bytes[start], wanted) : copy_into(&bytes[start], wanted);
    bytes.resize(start + received);
    count = received < wanted ? 0 : count - received;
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
