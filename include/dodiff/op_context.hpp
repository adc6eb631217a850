#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/attribute.hpp"
#include "dodiff/error.hpp"
#include "dodiff/graph.hpp"
#include "dodiff/kernel.hpp"

// What the rules of an op record are given. A context is valid only during the rule's call, so a kernel captures the
// values that it needs.
namespace dodiff {

/// What is known of a value before it is computed.
struct Facts {
  TensorType type{};
  /// The value itself, for a constant.
  Tensor value{};
  /// The elements of a short integer tensor of rank 0 or 1 that is made of sizes, such as shape_of's result.
  std::optional<Dims> contents{};
};

/// The attributes of the node that a rule is about.
class OpContext {
 public:
  OpContext(const OpDef& op, std::span<const Attribute> attributes) : op_(&op), attributes_(attributes) {}

  const OpDef& op() const { return *op_; }
  /// The attribute as it is, to inspect or to pass on. It may be a variable.
  const Attribute& attribute(std::string_view name) const;
  /// Its value. Throws NotYetKnown if it comes from a variable.
  template <class T>
  const T& attribute(std::string_view name) const {
    return attribute(name).as<T>();
  }
  /// All of them, to pass on to a related op.
  Attributes attributes() const;

 protected:
  /// Throws unless `index` is one of the node's `count` inputs or outputs.
  static std::size_t checked(const char* role, std::size_t index, std::size_t count) {
    if (index >= count) refuse(role, index);
    return index;
  }

 private:
  [[noreturn]] static void refuse(const char* role, std::size_t index) {
    throw Error(std::string("the node has no ") + role + " " + std::to_string(index));
  }

  const OpDef* op_;
  std::span<const Attribute> attributes_;
};

/// Given to a shape rule: when a node is added, and again on concrete shapes.
class InferContext : public OpContext {
 public:
  InferContext(const OpContext& node, std::span<const Facts* const> inputs,
               std::span<const std::string_view> names = {})
      : OpContext(node), inputs_(inputs), names_(names) {}

  std::size_t input_count() const { return inputs_.size(); }
  const Facts& facts(std::size_t input) const { return *inputs_[checked("input", input, input_count())]; }
  const TensorType& type(std::size_t input) const { return facts(input).type; }
  DType dtype(std::size_t input) const { return type(input).dtype; }
  const Shape& shape(std::size_t input) const { return type(input).shape; }
  /// `"x" float32[batch, 3]`, for a message.
  std::string describe(std::size_t input) const;

  /// An attribute of one or more integers, as far as it is known where it comes from a variable. Throws
  /// NotYetKnown if not even their number is.
  Dims dims(std::string_view attribute) const;

  /// Returns the name of an input's variable, or an empty string if it has none.
  std::string_view name(std::size_t input) const { return input < names_.size() ? names_[input] : std::string_view(); }

 private:
  std::span<const Facts* const> inputs_;
  std::span<const std::string_view> names_;
};

/// How an op is computed in parts. Each part takes the same range of one axis of some inputs, and gives that range of
/// one axis of some outputs.
struct AxisMap {
  /// In place of an axis: an input that every part reads whole.
  static constexpr std::int64_t kWhole = -1;
  /// In place of an axis: an output that is the sum of the parts' results.
  static constexpr std::int64_t kSummed = -2;

  /// The axis of each input and of each output, counted from the front.
  Sizes inputs{};
  Sizes outputs{};
  /// The attribute that holds the first output's shape, if there is one. Each part gets its own shape there.
  std::string_view shape_attribute{};
};

/// Given to OpDef::map_axis: a node, and the axis of one input that is split.
class AxisContext : public InferContext {
 public:
  AxisContext(const InferContext& node, std::span<const TensorType> outputs, std::size_t input, std::int64_t axis)
      : InferContext(node), outputs_(outputs), input_(input), axis_(axis) {}

  std::size_t input() const { return input_; }
  /// Counted from the front.
  std::int64_t axis() const { return axis_; }
  const Shape& output_shape(std::size_t output = 0) const {
    return outputs_[checked("output", output, outputs_.size())].shape;
  }

  /// The map in which every input and output is split along this same axis.
  AxisMap same_axis() const;
  /// The map of an op whose operands are broadcast against each other, and so line up from their last axes.
  AxisMap broadcasting() const;

 private:
  std::span<const TensorType> outputs_;
  std::size_t input_;
  std::int64_t axis_;
};

/// Where a tensor's elements lie in a buffer, counted in elements. A stride may be 0 or negative.
struct Layout {
  Sizes strides{};
  std::int64_t offset = 0;
};

/// Turns subgraphs into kernels: a plan's compiler, or the interpreter.
class SubgraphBinder {
 public:
  /// The kernel throws unless the subgraph's results have the types `outputs`.
  virtual Kernel bind(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                      const std::vector<TensorType>& outputs) const = 0;

 protected:
  ~SubgraphBinder() = default;
};

/// Given to the rules that make a kernel. Every shape and attribute is concrete, and has passed the shape rule.
class KernelContext : public InferContext {
 public:
  KernelContext(const InferContext& node, std::span<const TensorType> outputs, const SubgraphBinder& binder,
                std::span<const Sizes> strides = {})
      : InferContext(node), outputs_(outputs), binder_(&binder), strides_(strides) {}

  Sizes sizes(std::size_t input) const { return shape(input).sizes(); }
  /// In elements. Row-major, unless the op has Trait::strided.
  Sizes strides(std::size_t input) const;

  std::size_t output_count() const { return outputs_.size(); }
  const TensorType& output_type(std::size_t output = 0) const {
    return outputs_[checked("output", output, output_count())];
  }
  Sizes output_sizes(std::size_t output = 0) const { return output_type(output).shape.sizes(); }

  /// For an op that holds subgraphs.
  const SubgraphBinder& binder() const { return *binder_; }

 private:
  std::span<const TensorType> outputs_;
  const SubgraphBinder* binder_;
  std::span<const Sizes> strides_;
};

/// Given to a rule that adds nodes, such as a decomposition.
class BuildContext : public OpContext {
 public:
  BuildContext(const OpContext& node, Graph graph, const Variables& inputs)
      : OpContext(node), graph_(std::move(graph)), inputs_(&inputs) {}

  const Graph& graph() const { return graph_; }
  const Variables& inputs() const { return *inputs_; }
  const Variable& input(std::size_t index) const { return inputs()[checked("input", index, inputs().size())]; }

 private:
  Graph graph_;
  const Variables* inputs_;
};

/// One for each input. No variable, or a list that ends early, means zero. A gradient may have the broadcast
/// shape: the differentiator sums it down to its input's.
using Gradients = std::vector<Variable>;

/// Given to doDiff.
class DiffContext : public BuildContext {
 public:
  using BuildContext::BuildContext;

  /// A result of the node that is differentiated.
  virtual Variable output(std::size_t index = 0) const = 0;
  /// The gradient at an output: zeros, unless has_gradient(index).
  virtual Variable gradient(std::size_t index = 0) const = 0;
  virtual bool has_gradient(std::size_t index) const = 0;
  /// Whether an input's gradient is needed. Nodes added for one that is not are dropped.
  virtual bool wants(std::size_t input) const = 0;

  /// The gradients of `xs` under `cotangents` at `ys`, among nodes that the rule added; no variable where it is
  /// zero. The `xs` count as independent, even if one is computed from another.
  virtual Gradients backpropagate(const Variables& ys, const Variables& xs, const Variables& cotangents) const = 0;

 protected:
  ~DiffContext() = default;
};

/// A value under vmap: with one more axis in front, or the same for the whole batch.
struct Batched {
  Batched(Variable value, bool has_batch_axis = true) : variable(std::move(value)), batched(has_batch_axis) {}
  Variable variable;
  bool batched;
};

/// Given to a batching rule. At least one input is batched; the attributes are the original node's.
class BatchContext : public BuildContext {
 public:
  using BuildContext::BuildContext;

  /// Whether input(index) has the batch axis.
  virtual bool batched(std::size_t index) const = 0;
  /// input(index) with the batch axis, broadcast to it if need be.
  virtual Variable batched_input(std::size_t index) const = 0;
  /// The batch size, as int64[1].
  virtual Variable size() const = 0;
  /// The batch size and then `sizes`, as an attribute.
  virtual Integers with_batch(const Integers& sizes) const = 0;
  /// Maps `function` over the arguments that are batched.
  virtual std::vector<Batched> vmap(const GraphFunction& function, const std::vector<Batched>& arguments) const = 0;

 protected:
  ~BatchContext() = default;
};

}  // namespace dodiff
