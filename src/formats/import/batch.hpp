#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dodiff/interchange.hpp"

namespace dodiff {

// An input of a model, as the file declares it.
struct DeclaredInput {
  std::string name;
  TensorType type;
};

// Gives a model's inputs their types under the import options, and frees it of a batch size that is baked in.
class BatchLift {
 public:
  BatchLift(const std::vector<DeclaredInput>& inputs, const ImportOptions& options);

  // The placeholder's. Throws if the options' type contradicts the file's.
  TensorType type_of(const DeclaredInput& input) const;

  // Whether `size` is the lifted batch size, and `literal` the number that the file has in its place.
  bool stands_for(std::int64_t literal, Dim size) const { return baked_ == literal && size == batch_; }

  // The shape that the file's literal `target` means for a reshape of `input`: with -1 on the axis that holds the
  // batch. Throws if that axis cannot be told.
  Sizes reshaped(const Shape& input, Sizes target) const;

 private:
  const ImportOptions* options_;
  Dim batch_ = "batch";
  std::optional<std::int64_t> baked_;
};

}  // namespace dodiff
