#pragma once

#include <memory>
#include <span>
#include <vector>

#include "dodiff/eval.hpp"
#include "graph/graph_data.hpp"
#include "interpreter/binding.hpp"
#include "runtime/buffer.hpp"
#include "runtime/team.hpp"

namespace dodiff {

class FiniteCheck;

// Runs nodes one at a time, binding each kernel anew. Every value is Facts that hold their tensor. A result may share
// its elements with an input, so nothing writes to a value once it is made.
class Interpreter final : public SubgraphBinder {
 public:
  using Values = std::vector<Facts>;

  explicit Interpreter(EvalOptions options = {}, bool flush_subnormals = false);

  // `op` has concrete inputs and attributes. Results go `into` those tensors, if any are given.
  Values run_op(const InferContext& op, std::span<const Tensor> into = {});
  // `inputs` stand for all of the node's. An error names the node.
  Values run_node(GraphData& graph, Id node, std::span<const Facts* const> inputs);
  // Frees each value after its last reader, and checks the results.
  Values run(const SubgraphData& function, Values arguments);
  // With check_finite, throws unless a result of the whole run is finite.
  void check_result(const VariableData& variable, const Tensor& value) const;

  Kernel bind(const Subgraph& subgraph, const std::vector<Facts>& inputs,
              const std::vector<TensorType>& outputs) const override;

 private:
  Values run_op(const InferContext& op, std::span<const TensorType> types, std::span<const Tensor> into);
  Values run_body(const SubgraphData& function, Values arguments);
  void watch(GraphData& graph, Id node, std::span<const Facts* const> inputs, const Values& outputs);
  Values run_expansion(Route route, const InferContext& op, std::span<const TensorType> types);
  void run_kernel(const Kernel& kernel, const InferContext& op, const Values& outputs);

  EvalOptions options_;
  bool flush_subnormals_;
  std::shared_ptr<FiniteCheck> finite_check_;  // shared with the interpreters of subgraphs
  int expansion_depth_ = 0;
  std::unique_ptr<runtime::Team> team_;  // made for the first parallel kernel
  runtime::Buffer workspace_;
};

// A tensor with the value's elements that the caller may keep and change.
Tensor release(Facts value);

// Copies the elements of `value` to `target`. Throws unless it has that type.
void copy_result(const Tensor& value, const TensorType& type, void* target);

}  // namespace dodiff
