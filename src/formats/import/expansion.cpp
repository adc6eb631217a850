#include "formats/import/expansion.hpp"

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {

bool ExpansionBudget::try_take(const TensorType& type, std::size_t stored_bytes) {
  const std::uint64_t bytes = nominal_bytes(type) - stored_bytes;
  if (bytes > kMostBytes - taken_) return false;
  taken_ += static_cast<std::size_t>(bytes);
  return true;
}

void ExpansionBudget::take(const TensorType& type, std::size_t stored_bytes) {
  if (try_take(type, stored_bytes)) return;
  fail(ErrorKind::unsupported,
       "{} takes {} bytes, but the tensors that are not stored in full may take {} together, and {} are left", type,
       nominal_bytes(type), kMostBytes, kMostBytes - taken_);
}

void ExpansionBudget::take_from_file(const TensorType& type, const std::string& path, std::uint64_t file_bytes) {
  // Reading refuses a tensor that is longer than its file.
  if (nominal_bytes(type) > file_bytes) return;
  bytes_read_[path] += nominal_bytes(type);
  if (bytes_read_[path] / 2 > file_bytes) take(type);
}

}  // namespace dodiff
