#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "dodiff/error.hpp"
#include "dodiff/tensor.hpp"
#include "formats/import/expansion.hpp"

namespace dodiff::onnx {

// A tensor that a file holds. One that cannot be read is an error only if it is needed.
struct StoredTensor {
  std::string name{};
  Tensor value{};
  std::optional<Error> problem{};
  // From a Constant node rather than an initializer.
  bool literal = false;

  // Throws the problem, if there is one.
  const Tensor& get() const;
};

// A StringStringEntryProto.
std::pair<std::string, std::string> read_entry(std::string_view bytes);

// Each reads one message: a TensorProto, or a SparseTensorProto, which it makes dense. External data must lie inside
// the folder of the model at `model_path`.
StoredTensor read_tensor(std::string_view bytes, const std::string& model_path, ExpansionBudget& budget);
StoredTensor read_sparse_tensor(std::string_view bytes, const std::string& model_path, ExpansionBudget& budget);
// For a TensorProto that is a file of its own.
StoredTensor read_tensor(std::string_view bytes, const std::string& model_path);

}  // namespace dodiff::onnx
