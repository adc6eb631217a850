#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/eval.hpp"
#include "dodiff/graph.hpp"
#include "dodiff/profile.hpp"

namespace dodiff {

/// A parameter or state, and the value that it has after each call.
struct Update {
  Variable target;
  Variable value;
};
using Updates = std::vector<Update>;

struct CompileOptions {
  /// False runs the graph node by node, as do `check_finite` and `listener`.
  bool optimize = true;
  /// 1 starts no thread. 0 takes OMP_NUM_THREADS, or else as many as affinity and a container's CPU quota allow.
  int threads = 0;
  /// Lets a function that updates parameters treat subnormal numbers as zero, which is much faster.
  bool flush_subnormals = true;
  /// Past this many bytes of plans, the least recently used are dropped; sooner, if none is ever needed again.
  std::size_t cache_bytes = std::size_t{1} << 30;
  /// See EvalOptions.
  bool check_finite = false;
  NodeListener listener{};
};

/// The outputs of one call. They own their memory, which the function reuses once they are gone.
class Results {
 public:
  std::size_t size() const { return tensors_->size(); }
  /// Throws if the index is out of range.
  const Tensor& operator[](std::size_t index) const&;
  Tensor operator[](std::size_t index) const&& { return (*this)[index]; }
  auto begin() const { return tensors_->begin(); }
  auto end() const { return tensors_->end(); }
  operator std::vector<Tensor>() const { return *tensors_; }

 private:
  friend class Function;
  explicit Results(std::shared_ptr<const std::vector<Tensor>> tensors) : tensors_(std::move(tensors)) {}
  std::shared_ptr<const std::vector<Tensor>> tensors_;
};

/// A compiled piece of graph. It plans once for each set of input shapes, shares parameters and state with its
/// graph, and is not changed by later edits. Any number of threads may call it. A call that throws updates nothing.
/// A call throws if a parameter that it updates has been frozen, or a constant that it reads has been thawed.
class Function {
 public:
  /// Takes a tensor for each input, in order. Throws unless each has its variable's type and fits its shape.
  template <std::convertible_to<Tensor>... Tensors>
  Results operator()(const Tensors&... inputs) const {
    return (*this)(std::span<const Tensor>(std::array<Tensor, sizeof...(inputs)>{inputs...}));
  }
  Results operator()(std::span<const Tensor> inputs) const;

  /// Writes into the caller's tensors, which must have the outputs' types and overlap nothing else. After an
  /// error their contents are unspecified.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

  /// The bytes that a call on inputs of these types needs for intermediates, outputs and scratch. Where a size
  /// depends on data, only what comes before it is counted.
  std::size_t peak_memory(const std::vector<TensorType>& inputs) const;
  /// The plan for inputs of these types, one step a line, showing what was fused. `with_buffers` adds each step's
  /// attributes and the places of its operands.
  std::string describe_plan(const std::vector<TensorType>& inputs, Flag with_buffers = false) const;
  /// The graph for inputs of these types, one node a line, as one of the compiler_passes() leaves it. By default it is
  /// the graph after the last pass.
  std::string describe_graph(const std::vector<TensorType>& inputs, std::string_view after_pass = {}) const;
  /// Makes `calls` ordinary calls, updates included, and times each step.
  Profile profile(std::span<const Tensor> inputs, int calls = 10) const;

 private:
  class Implementation;
  friend Function compile(const Variables&, const Variables&, const Updates&, const CompileOptions&);
  explicit Function(std::shared_ptr<Implementation> implementation);
  std::shared_ptr<Implementation> implementation_;
};

/// A function from `inputs`, which may be any variables, to `outputs`. Everything that a call reads has its value
/// from before the call; `updates` are applied together at its end. If they come from an optimiser, or change a
/// parameter by a derivative, the function is a training step: its updates and outputs share one forward pass in
/// training mode.
Function compile(const Variables& inputs, const Variables& outputs, const Updates& updates = {},
                 const CompileOptions& options = {});

/// The names of the compiler's passes, in the order in which they run.
std::vector<std::string> compiler_passes();

}  // namespace dodiff
