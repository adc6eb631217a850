#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "dodiff/shape.hpp"

namespace dodiff {

// Bounds the memory of all the tensors that one file does not store in full, whose sizes its length does not vouch for.
class ExpansionBudget {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{256} << 20U;

  // Counts a tensor that is about to be made, less the bytes of it that the file stores. If it does not fit, `take`
  // throws and `try_take` returns false.
  void take(const TensorType& type, std::size_t stored_bytes = 0);
  bool try_take(const TensorType& type, std::size_t stored_bytes = 0);
  // Counts a tensor that is read from a data file, once that file has been read twice over. Tied weights may share
  // bytes.
  void take_from_file(const TensorType& type, const std::string& path, std::uint64_t file_bytes);

 private:
  std::map<std::string, std::uint64_t> bytes_read_;
  std::size_t taken_ = 0;
};

}  // namespace dodiff
