#pragma once

#include <vector>

#include "ops/table/op_trial.hpp"

namespace dodiff::testing {

// A row's node, as the rules in its op's record see it.
class RowNode {
 public:
  explicit RowNode(const Row& row) : op_(op_named(row.op)), attributes_(declared_attributes(row)) {
    for (const Tensor& input : row.inputs) facts_.push_back({.type = input.type()});
    for (const Facts& input : facts_) inputs_.push_back(&input);
  }
  RowNode(const RowNode&) = delete;
  RowNode& operator=(const RowNode&) = delete;

  // The result refers to this object.
  InferContext context() const { return {OpContext(op_, attributes_), inputs_}; }

 private:
  const OpDef& op_;
  std::vector<Attribute> attributes_;
  std::vector<Facts> facts_;
  std::vector<const Facts*> inputs_;
};

}  // namespace dodiff::testing
