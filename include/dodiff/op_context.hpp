#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/attribute.hpp"
#include "dodiff/compiler.h"
#include "dodiff/error.hpp"
#include "dodiff/graph.hpp"
#include "dodiff/kernel.hpp"

/// @file
/// @ingroup extending
/// The context objects that the rules of an OpDef receive.
///
/// A context is valid only while the rule runs, so a kernel must capture copies of the values that it needs.

namespace dodiff {

/// The information about a value that is available before it is computed.
struct Facts {
  /// The element type and shape.
  TensorType type{};
  /// The value itself if it is a constant, and an undefined tensor otherwise.
  Tensor value{};
  /// The elements, if the value is a short integer tensor of rank 0 or 1 that holds sizes, such as a result of
  /// shape_of().
  std::optional<Dims> contents{};
};

/// Gives a rule access to the op and the attributes of its node.
class OpContext {
 public:
  /// Creates a context. It does not copy its arguments.
  OpContext(const OpDef& op, std::span<const Attribute> attributes) : op_(&op), attributes_(attributes) {}

  /// Returns the node's op.
  const OpDef& op() const { return *op_; }
  /// Returns an attribute, to inspect or to pass to another op. It may hold a variable.
  DODIFF_API const Attribute& attribute(std::string_view name) const;
  /// Returns an attribute's value. Throws NotYetKnown if the value comes from a variable.
  template <class T>
  const T& attribute(std::string_view name) const {
    return attribute(name).as<T>();
  }
  /// Returns all attributes, for example to pass them to a related op.
  DODIFF_API Attributes attributes() const;

 protected:
  /// Returns `index`. Throws unless it is less than `count`, the number of the node's inputs or outputs.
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

/// The argument of a shape rule. The rule runs when a node is added, and again when the shapes are concrete.
class InferContext : public OpContext {
 public:
  /// Creates a context. `names` are the inputs' names, for describe().
  InferContext(const OpContext& node, std::span<const Facts* const> inputs,
               std::span<const std::string_view> names = {})
      : OpContext(node), inputs_(inputs), names_(names) {}

  /// Returns the number of inputs.
  std::size_t input_count() const { return inputs_.size(); }
  /// Returns everything that is known about an input.
  const Facts& facts(std::size_t input) const { return *inputs_[checked("input", input, input_count())]; }
  /// Returns the element type and shape of an input.
  const TensorType& type(std::size_t input) const { return facts(input).type; }
  /// Returns the element type of an input.
  DType dtype(std::size_t input) const { return type(input).dtype; }
  /// Returns the shape of an input.
  const Shape& shape(std::size_t input) const { return type(input).shape; }
  /// Describes an input for an error message, such as `"x" float32[batch, 3]`.
  DODIFF_API std::string describe(std::size_t input) const;

  /// Returns an attribute that holds one or more integers. If it comes from a variable, some of the integers may be
  /// named or unknown sizes. Throws NotYetKnown if even the number of integers is unknown.
  DODIFF_API Dims dims(std::string_view attribute) const;

  /// Returns the name of an input's variable, or an empty string if it has none.
  std::string_view name(std::size_t input) const { return input < names_.size() ? names_[input] : std::string_view(); }

 private:
  std::span<const Facts* const> inputs_;
  std::span<const std::string_view> names_;
};

/// Describes how to compute an op in parts. Each part reads a range along one axis of some inputs, and writes the same
/// range along one axis of some outputs.
struct AxisMap {
  /// Use this instead of an axis for an input that every part reads in full.
  static constexpr std::int64_t kWhole = -1;
  /// Use this instead of an axis for an output that is the sum of the parts' results.
  static constexpr std::int64_t kSummed = -2;

  /// The split axis of each input, counted from the front, or kWhole.
  Sizes inputs{};
  /// The split axis of each output, counted from the front, or kSummed.
  Sizes outputs{};
  /// The name of the attribute that holds the first output's shape, if there is one. In each part, the attribute is set
  /// to that part's shape.
  std::string_view shape_attribute{};
};

/// The argument of OpDef::map_axis. It names the input and the axis to split.
class AxisContext : public InferContext {
 public:
  /// Creates a context for splitting `axis` of `input`.
  AxisContext(const InferContext& node, std::span<const TensorType> outputs, std::size_t input, std::int64_t axis)
      : InferContext(node), outputs_(outputs), input_(input), axis_(axis) {}

  /// Returns the index of the input to split.
  std::size_t input() const { return input_; }
  /// Returns the axis to split, counted from the front.
  std::int64_t axis() const { return axis_; }
  /// Returns the shape of an output.
  const Shape& output_shape(std::size_t output = 0) const {
    return outputs_[checked("output", output, outputs_.size())].shape;
  }

  /// Returns the map that splits every input and output along this same axis.
  DODIFF_API AxisMap same_axis() const;
  /// Returns the map for an op that broadcasts its operands, which aligns them at their last axes.
  DODIFF_API AxisMap broadcasting() const;

 private:
  std::span<const TensorType> outputs_;
  std::size_t input_;
  std::int64_t axis_;
};

/// The positions of a tensor's elements in a buffer.
struct Layout {
  /// The stride of each axis, in elements. A stride may be 0 or negative.
  Sizes strides{};
  /// The position of the first element, in elements.
  std::int64_t offset = 0;
};

/// Turns subgraphs into kernels. The compiler and the interpreter each implement it.
class SubgraphBinder {
 public:
  /// Returns a kernel that runs the subgraph. The kernel throws if the subgraph's results do not have the types
  /// `outputs`.
  virtual Kernel bind(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                      const std::vector<TensorType>& outputs) const = 0;

 protected:
  ~SubgraphBinder() = default;
};

/// The argument of the rules that create kernels. All shapes and attributes are concrete, and have passed the shape
/// rule.
class KernelContext : public InferContext {
 public:
  /// Creates a context. Without `strides`, all inputs are row-major.
  KernelContext(const InferContext& node, std::span<const TensorType> outputs, const SubgraphBinder& binder,
                std::span<const Sizes> strides = {})
      : InferContext(node), outputs_(outputs), binder_(&binder), strides_(strides) {}

  /// Returns the sizes of an input.
  Sizes sizes(std::size_t input) const { return shape(input).sizes(); }
  /// Returns the strides of an input, in elements. They are row-major, unless the op has Trait::strided.
  DODIFF_API Sizes strides(std::size_t input) const;

  /// Returns the number of outputs.
  std::size_t output_count() const { return outputs_.size(); }
  /// Returns the element type and shape of an output.
  const TensorType& output_type(std::size_t output = 0) const {
    return outputs_[checked("output", output, output_count())];
  }
  /// Returns the sizes of an output.
  Sizes output_sizes(std::size_t output = 0) const { return output_type(output).shape.sizes(); }

  /// Returns the object that turns the op's subgraphs into kernels.
  const SubgraphBinder& binder() const { return *binder_; }

 private:
  std::span<const TensorType> outputs_;
  const SubgraphBinder* binder_;
  std::span<const Sizes> strides_;
};

/// The argument of a rule that adds nodes, such as OpDef::decompose.
class BuildContext : public OpContext {
 public:
  /// Creates a context. It does not copy `inputs`.
  BuildContext(const OpContext& node, Graph graph, const Variables& inputs)
      : OpContext(node), graph_(std::move(graph)), inputs_(&inputs) {}

  /// Returns the graph to add nodes to.
  const Graph& graph() const { return graph_; }
  /// Returns the node's inputs.
  const Variables& inputs() const { return *inputs_; }
  /// Returns one of the node's inputs.
  const Variable& input(std::size_t index) const { return inputs()[checked("input", index, inputs().size())]; }

 private:
  Graph graph_;
  const Variables* inputs_;
};

/// The result of a gradient rule: one gradient for each input. An undefined Variable means zero, and so does an entry
/// that is missing at the end. A gradient may have the broadcast shape, because the differentiator sums it to the
/// input's shape.
using Gradients = std::vector<Variable>;

/// The argument of a gradient rule, OpDef::doDiff.
class DiffContext : public BuildContext {
 public:
  using BuildContext::BuildContext;

  /// Returns an output of the node that is being differentiated.
  virtual Variable output(std::size_t index = 0) const = 0;
  /// Returns the incoming gradient of an output. It is all zeros if has_gradient() is false.
  virtual Variable gradient(std::size_t index = 0) const = 0;
  /// Returns whether any gradient flows into this output.
  virtual bool has_gradient(std::size_t index) const = 0;
  /// Returns whether the gradient of this input is needed. Nodes that compute an unneeded gradient are removed.
  virtual bool wants(std::size_t input) const = 0;

  /// Differentiates nodes that the rule has added. It returns the gradients of `xs`, given the `cotangents` of `ys`. A
  /// zero gradient is an undefined Variable. The `xs` are treated as independent, even if one is computed from another.
  virtual Gradients backpropagate(const Variables& ys, const Variables& xs, const Variables& cotangents) const = 0;

 protected:
  ~DiffContext() = default;
};

/// A value inside vmap. It either has an extra first axis for the batch, or is shared by all samples.
struct Batched {
  /// Wraps a variable. By default it has the batch axis.
  Batched(Variable value, bool has_batch_axis = true) : variable(std::move(value)), batched(has_batch_axis) {}
  /// The value.
  Variable variable;
  /// Whether `variable` has the batch axis.
  bool batched;
};

/// The argument of a batching rule, OpDef::batch. At least one input is batched. The attributes are those of the
/// original node.
class BatchContext : public BuildContext {
 public:
  using BuildContext::BuildContext;

  /// Returns whether `input(index)` has the batch axis.
  virtual bool batched(std::size_t index) const = 0;
  /// Returns `input(index)` with the batch axis. An input without that axis is broadcast.
  virtual Variable batched_input(std::size_t index) const = 0;
  /// Returns the batch size, as `int64[1]`.
  virtual Variable size() const = 0;
  /// Returns the batch size followed by `sizes`, for use as an attribute.
  virtual Integers with_batch(const Integers& sizes) const = 0;
  /// Applies `function` to each sample of the batched arguments.
  virtual std::vector<Batched> vmap(const GraphFunction& function, const std::vector<Batched>& arguments) const = 0;

 protected:
  ~BatchContext() = default;
};

}  // namespace dodiff
