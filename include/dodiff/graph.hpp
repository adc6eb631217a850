#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dodiff/attribute.hpp"
#include "dodiff/compiler.h"
#include "dodiff/variable.hpp"

/// @file
/// @ingroup graphs
/// The computation graph and its nodes.

namespace dodiff {

struct OpDef;

/// A lightweight handle to a node, which is one use of an op in a graph.
class Node {
 public:
  /// Returns the node's op.
  DODIFF_API const OpDef& op() const;
  /// Returns the node's name, which is the name of its first output.
  DODIFF_API std::string name() const;
  /// Returns the variables that the node reads.
  DODIFF_API Variables inputs() const;
  /// Returns the variables that the node computes.
  DODIFF_API Variables outputs() const;
  /// Returns all attributes, including those that have their default values.
  DODIFF_API Attributes attributes() const;
  /// Returns the source line that added the node. A derivative node has the line of its forward node.
  DODIFF_API SourceLocation location() const;
  /// For a derivative node, returns the forward node whose OpDef::doDiff rule added it.
  DODIFF_API std::optional<Node> origin() const;

  /// Adds a new node with the same op, inputs and attributes, and returns it.
  DODIFF_API Node copy() const;
  /// Replaces one input, and infers the types of the dependent nodes again. If that would create a cycle or an invalid
  /// node, it throws and changes nothing.
  DODIFF_API void replace_input(std::size_t index, const Variable& replacement) const;

  /// Returns whether both handles refer to the same node.
  bool operator==(const Node& other) const { return graph_ == other.graph_ && id_ == other.id_; }

 private:
  friend struct Access;
  Node() = default;
  std::shared_ptr<GraphData> graph_;
  std::uint32_t id_ = 0;
  std::uint32_t generation_ = 0;
};

/// Adds a prefix to names. While the scope exists, each new name in its graph starts with the scope's name and a slash.
class [[nodiscard]] NameScope {
 public:
  /// Opens the scope. The destructor closes it.
  DODIFF_API NameScope(const Graph& graph, std::string_view name);
  /// A scope cannot be copied.
  NameScope(const NameScope&) = delete;
  /// A scope cannot be assigned.
  NameScope& operator=(const NameScope&) = delete;
  DODIFF_API ~NameScope();

 private:
  std::shared_ptr<GraphData> graph_;
  std::size_t outer_length_;
};

/// One value of a graph's Metadata: a string or a list of strings.
using MetadataValue = std::variant<std::string, std::vector<std::string>>;
/// Information that is saved with a model but is not used in computation, such as the names of its classes.
using Metadata = std::map<std::string, MetadataValue, std::less<>>;

/// A handle to a computation graph. Copies of the handle refer to the same graph. Only one thread at a time may use a
/// graph. A call that throws leaves the graph unchanged.
///
/// The name of a new variable must be unused. If you pass an empty name, a name is generated.
class Graph {
 public:
  /// Creates an empty graph.
  DODIFF_API Graph();

  /// Adds an input, whose value you feed on each run.
  DODIFF_API Variable placeholder(std::string_view name, DType dtype, Shape shape) const;
  /// Adds a trainable variable that starts with a copy of `value`.
  DODIFF_API Variable parameter(std::string_view name, Tensor value) const;
  /// Adds a variable that can be updated but is not trained. It starts with a copy of `value`.
  DODIFF_API Variable state(std::string_view name, Tensor value) const;
  /// Adds a constant that holds a copy of `value`.
  DODIFF_API Variable constant(std::string_view name, Tensor value) const;
  /// Adds a constant with a generated name.
  Variable constant(Tensor value) const { return constant({}, std::move(value)); }

  /// @{
  /// Adds a variable of rank 0 with the element type of `number`: `1.0` gives float64, and `1.0F` gives float32.
  template <Element T>
  Variable parameter(std::string_view name, T number) const {
    return parameter(name, Tensor::scalar(number));
  }
  template <Element T>
  Variable state(std::string_view name, T number) const {
    return state(name, Tensor::scalar(number));
  }
  template <Element T>
  Variable constant(std::string_view name, T number) const {
    return constant(name, Tensor::scalar(number));
  }
  template <Element T>
  Variable constant(T number) const {
    return constant(Tensor::scalar(number));
  }
  /// @}

  /// Opens a name scope, nested inside the scopes that are already open.
  NameScope scope(std::string_view name) const { return {*this, name}; }

  /// Returns the variable with this full name. If there is none, it throws and suggests the closest name.
  DODIFF_API Variable operator[](std::string_view name) const;
  /// Returns whether a variable has this full name.
  DODIFF_API bool contains(std::string_view name) const;

  /// Returns all variables, in the order in which they were added.
  DODIFF_API Variables variables() const;
  /// Returns the variables of one kind, in the order in which they were added.
  DODIFF_API Variables variables(VariableKind kind) const;
  /// Returns the placeholders, in the order in which they were added.
  Variables placeholders() const { return variables(VariableKind::placeholder); }
  /// Returns the parameters, in the order in which they were added.
  Variables parameters() const { return variables(VariableKind::parameter); }
  /// Returns all nodes in topological order: each node comes after the nodes that it reads.
  DODIFF_API std::vector<Node> nodes() const;

  /// Returns the outputs that set_outputs() chose. If none were set, it returns the outputs of all functions compiled
  /// from the graph. If there are none of those either, it returns the results that no node reads.
  DODIFF_API Variables outputs() const;
  /// Sets the variables that saved files and the `dodiff` command treat as the graph's outputs.
  DODIFF_API void set_outputs(const Variables& outputs) const;

  /// Returns the metadata. Graph files, ONNX files and `copy` preserve it.
  DODIFF_API Metadata metadata() const;
  /// Replaces the metadata.
  DODIFF_API void set_metadata(Metadata metadata) const;

  /// Restarts the graph's random numbers from this seed. A new graph has seed 0.
  DODIFF_API void set_seed(std::uint64_t seed) const;

  /// Checks that the graph is consistent, and infers the types of every node again. Throws at the first problem.
  DODIFF_API void verify() const;

  /// Returns whether both handles refer to the same graph.
  bool operator==(const Graph&) const = default;

 private:
  friend struct Access;
  explicit Graph(std::shared_ptr<GraphData> data) : data_(std::move(data)) {}
  std::shared_ptr<GraphData> data_;
};

/// Returns `variables` and every variable that they depend on, in topological order.
DODIFF_API Variables dependencies(const Variables& variables);

/// Adds a node of a registered op to `graph`, and returns its outputs.
DODIFF_API Variables add_node(const Graph& graph, std::string_view op, const Variables& inputs,
                              const Attributes& attributes = {}, SourceLocation where = SourceLocation::current());

/// Adds a node of a registered op to the graph of its inputs, and returns its first output. If all inputs are literals,
/// it computes the result at once, and returns it as a literal.
DODIFF_API Variable apply_op(std::string_view op, const Variables& inputs, const Attributes& attributes = {},
                             SourceLocation where = SourceLocation::current());

}  // namespace dodiff
