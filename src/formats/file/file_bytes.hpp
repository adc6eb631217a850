#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff {

// The contents of a file that is about to be written. The elements of large tensors are held, not copied.
class FileBytes {
 public:
  // The last bytes, to which you may append.
  std::string& tail() { return tail_; }
  void append(const Tensor& tensor);
  void append(const FileBytes& other);

  std::size_t size() const { return size_before_tail_ + tail_.size(); }
  // Views, which are valid until this changes.
  std::vector<std::string_view> parts() const;

 private:
  struct Piece {
    std::string bytes;
    Tensor following;
  };

  std::vector<Piece> pieces_;
  std::size_t size_before_tail_ = 0;
  std::string tail_;
};

}  // namespace dodiff
