#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "dodiff/error.hpp"
#include "dodiff/tensor.hpp"
#include "formats/import/expansion.hpp"
#include "formats/import/onnx_outline.hpp"

namespace dodiff::onnx {

// A tensor that a file holds. One that cannot be read is an error only if it is needed.
struct StoredTensor {
  std::string name{};
  Tensor value{};
  std::optional<Error> problem{};
  // From a Constant node rather than an initializer.
  bool literal = false;
  // The sizes of a tensor of 4-bit integers. `value` then holds its bytes: int8 if they are signed, and else uint8.
  std::optional<Sizes> nibbles{};

  // Throws the problem, if there is one.
  const Tensor& get() const;
};

// Where the elements of a model's tensors lie, if not in their messages.
struct TensorSources {
  // External data must lie inside the folder of the model at this path.
  std::string model_path{};
  // Null unless the messages are those of an outline.
  OnnxOutline* outline = nullptr;
  ExpansionBudget budget{};
};

// Each reads one message: a TensorProto, or a SparseTensorProto, which it makes dense.
StoredTensor read_tensor(std::string_view bytes, TensorSources& sources);
StoredTensor read_sparse_tensor(std::string_view bytes, TensorSources& sources);
// For a TensorProto that is a file of its own.
StoredTensor read_tensor(std::string_view bytes, const std::string& model_path);

}  // namespace dodiff::onnx
