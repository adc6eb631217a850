#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup running
/// Runs a graph or a single op directly, without compiling it.

namespace dodiff {

/// The value of a placeholder for one run. It can also override the value of any other variable.
struct Feed {
  /// The variable to feed.
  Variable variable;
  /// The value to use for it.
  Tensor value;
};
/// A list of feeds, such as `{{x, images}, {y, labels}}`.
using Feeds = std::vector<Feed>;

/// A callback that receives the inputs and outputs of each node that runs, also inside branches and loops. To keep a
/// tensor after the call, clone it.
using NodeListener =
    std::function<void(const Node& node, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs)>;

/// Options for eval().
struct EvalOptions {
  /// The number of threads. See CompileOptions::threads.
  int threads = 0;
  /// Throws if a NaN or an infinity reaches a result or an update. The message names the node that produced it, with
  /// the node's inputs and source line. A value that is masked out or disappears on the way is not an error.
  bool check_finite = false;
  /// Called for each node that runs. See NodeListener.
  NodeListener listener{};
};

/// @{
/// Computes the variables node by node, without compiling. The graph caches up to 256 MB of results. A later call runs
/// only the nodes that are new or that depend on a changed feed, a changed parameter or a random op.
DODIFF_API std::vector<Tensor> eval(const Variables& variables, const Feeds& feeds = {},
                                    const EvalOptions& options = {});
DODIFF_API std::vector<Tensor> eval(std::initializer_list<Variable> variables, const Feeds& feeds = {},
                                    const EvalOptions& options = {});
DODIFF_API Tensor eval(const Variable& variable, const Feeds& feeds = {}, const EvalOptions& options = {});
/// @}

/// Runs a registered op on tensors, and returns its results.
DODIFF_API std::vector<Tensor> run_op(std::string_view op, const std::vector<Tensor>& inputs,
                                      const Attributes& attributes = {});

/// Runs a registered op and writes its results into `outputs`, which must have the results' types and shapes. An output
/// may be the same tensor as an input if the op has Trait::in_place. Any other overlap is an error.
DODIFF_API void run_op_into(std::string_view op, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                            const Attributes& attributes = {});

}  // namespace dodiff
