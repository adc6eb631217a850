#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "dodiff/graph.hpp"

namespace dodiff {

/// A value for a placeholder, or one that stands in for any other variable.
struct Feed {
  Variable variable;
  Tensor value;
};
using Feeds = std::vector<Feed>;

/// Sees each node's operands as it runs, inside branches and loops too. It clones a tensor that it keeps.
using NodeListener =
    std::function<void(const Node& node, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs)>;

struct EvalOptions {
  /// As CompileOptions::threads.
  int threads = 0;
  /// Throws if a NaN or an infinity reaches a result or an update, and names the node where it arose, that node's
  /// inputs and its source line. One that is masked or vanishes on the way is no error.
  bool check_finite = false;
  NodeListener listener{};
};

/// Computes variables node by node, with no plan. The graph remembers results (up to 256 MB), so a later call
/// runs only what is new, or what depends on a changed feed, a changed parameter or a random draw.
std::vector<Tensor> eval(const Variables& variables, const Feeds& feeds = {}, const EvalOptions& options = {});
std::vector<Tensor> eval(std::initializer_list<Variable> variables, const Feeds& feeds = {},
                         const EvalOptions& options = {});
Tensor eval(const Variable& variable, const Feeds& feeds = {}, const EvalOptions& options = {});

/// Runs a registered op on tensors.
std::vector<Tensor> run_op(std::string_view op, const std::vector<Tensor>& inputs, const Attributes& attributes = {});

/// Runs a registered op into the caller's tensors, which must have the results' types. An output may be the same
/// tensor as an input if the op has Trait::in_place; any other overlap is an error.
void run_op_into(std::string_view op, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                 const Attributes& attributes = {});

}  // namespace dodiff
