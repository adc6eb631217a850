#pragma once

#include <cstdint>
#include <map>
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
  Sizes reshaped(const Shape& input, Sizes target);

  // Whether the size is a multiple of the lifted batch size.
  bool holds_batch(Dim size) const;
  // Each throws if a shape shows that the model does not treat its samples alike and apart: that of any tensor, and
  // that of one of the model's outputs.
  void require_samples_apart(const Shape& shape) const;
  void require_batch_kept(const std::string& name, const Shape& shape) const;

 private:
  const ImportOptions* options_;
  Dim batch_ = "batch";
  std::optional<std::int64_t> baked_;
  // For an axis of this many times the batch size, the size of its part that varies more slowly than the batch; or 0
  // where reshapes have not agreed on that.
  std::map<std::int64_t, std::int64_t> slower_parts_{{1, 1}};
};

}  // namespace dodiff
