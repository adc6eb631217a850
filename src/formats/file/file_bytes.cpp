#include "formats/file/file_bytes.hpp"

#include <utility>

#include "formats/file/file.hpp"

namespace dodiff {

void FileBytes::append(const Tensor& tensor) {
  // Less than this is not worth a write of its own.
  constexpr std::size_t kLeastHeldBytes = 4096;
  if (tensor.byte_count() < kLeastHeldBytes) {
    tail_ += bytes_of(tensor);
    return;
  }
  size_before_tail_ += tail_.size() + tensor.byte_count();
  pieces_.push_back({.bytes = std::exchange(tail_, {}), .following = tensor});
}

void FileBytes::append(const FileBytes& other) {
  for (const Piece& piece : other.pieces_) {
    tail_ += piece.bytes;
    append(piece.following);
  }
  tail_ += other.tail_;
}

std::vector<std::string_view> FileBytes::parts() const {
  std::vector<std::string_view> parts;
  parts.reserve((2 * pieces_.size()) + 1);
  for (const Piece& piece : pieces_) parts.insert(parts.end(), {piece.bytes, bytes_of(piece.following)});
  parts.emplace_back(tail_);
  return parts;
}

}  // namespace dodiff
