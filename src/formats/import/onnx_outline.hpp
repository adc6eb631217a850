#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff {

class Descriptor;

// An ONNX file without the elements of its large tensors. Those are read later, straight into their tensors, so that
// a model is never in memory twice.
class OnnxOutline {
 public:
  // In a TensorProto of the outline, this field stands for elements that were left out, and holds their number for
  // read_elements. It is the highest field that protocol buffers allow, which ONNX does not use.
  static constexpr std::uint32_t kElementsField = (1U << 29U) - 1;

  // It reads from the descriptor's start. Whatever is damaged stays as it is, for the parser to report. So does all of
  // a file that is not regular.
  explicit OnnxOutline(std::shared_ptr<const Descriptor> file);

  // A ModelProto.
  const std::string& bytes() const { return bytes_; }
  // Reads those elements. Throws if they do not fit the type, or have been read before.
  Tensor read_elements(std::int64_t number, const TensorType& type);
  // The locations of the external data of every tensor, also of one that an import would pass over.
  std::set<std::string> external_files() const;

 private:
  class Builder;
  struct LeftOut {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    bool is_read = false;
  };

  std::shared_ptr<const Descriptor> file_;
  std::vector<LeftOut> left_out_;
  std::string bytes_;
};

}  // namespace dodiff
