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
#include "dodiff/variable.hpp"

namespace dodiff {

struct OpDef;

/// A cheap handle to one use of an op in a graph.
class Node {
 public:
  const OpDef& op() const;
  /// Its first output's name.
  std::string name() const;
  Variables inputs() const;
  Variables outputs() const;
  /// Every attribute, defaults included.
  Attributes attributes() const;
  /// The line of the caller that added it. A derivative op has the line of its forward op.
  SourceLocation location() const;
  /// For a derivative op, the node whose doDiff added it.
  std::optional<Node> origin() const;

  /// Adds a node with the same op, inputs and attributes.
  Node copy() const;
  /// Makes it read `replacement`, and infers what follows from it again. Throws, and changes nothing, if that
  /// makes a cycle or a node that is wrong.
  void replace_input(std::size_t index, const Variable& replacement) const;

  bool operator==(const Node& other) const { return graph_ == other.graph_ && id_ == other.id_; }

 private:
  friend struct Access;
  Node() = default;
  std::shared_ptr<GraphData> graph_;
  std::uint32_t id_ = 0;
  std::uint32_t generation_ = 0;
};

/// While it lives, new names in its graph start with its name and a slash.
class [[nodiscard]] NameScope {
 public:
  NameScope(const Graph& graph, std::string_view name);
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;
  ~NameScope();

 private:
  std::shared_ptr<GraphData> graph_;
  std::size_t outer_length_;
};

/// Facts about a model that are saved with it but compute nothing, such as the names of its classes. Each value is a
/// string or a list of strings.
using MetadataValue = std::variant<std::string, std::vector<std::string>>;
using Metadata = std::map<std::string, MetadataValue, std::less<>>;

/// A handle to a growing set of variables and nodes; copies share them. One thread at a time may use a graph.
/// A call that throws leaves it as it was.
class Graph {
 public:
  Graph();

  /// A name must be new; an empty one is made up. Values are copied.
  Variable placeholder(std::string_view name, DType dtype, Shape shape) const;
  Variable parameter(std::string_view name, Tensor value) const;
  Variable state(std::string_view name, Tensor value) const;
  Variable constant(std::string_view name, Tensor value) const;
  Variable constant(Tensor value) const { return constant({}, std::move(value)); }

  /// Opens a scope inside those that are open.
  NameScope scope(std::string_view name) const { return {*this, name}; }

  /// Look-up by full name. Throws, with the nearest name, if there is none.
  Variable operator[](std::string_view name) const;
  bool contains(std::string_view name) const;

  /// In the order in which they were added.
  Variables variables() const;
  Variables variables(VariableKind kind) const;
  Variables placeholders() const { return variables(VariableKind::placeholder); }
  Variables parameters() const { return variables(VariableKind::parameter); }
  /// Every node, after those that it reads.
  std::vector<Node> nodes() const;

  /// Those set, else those compiled, else the results that nothing reads.
  Variables outputs() const;
  /// What files and the command take as the graph's results.
  void set_outputs(const Variables& outputs) const;

  /// Graph files and ONNX files keep the metadata, and so does `copy`.
  Metadata metadata() const;
  void set_metadata(Metadata metadata) const;

  /// Restarts the graph's random draws from this seed. A new graph has seed 0.
  void set_seed(std::uint64_t seed) const;

  /// Checks the graph's own invariants, inferring every node again. Throws at the first that is broken.
  void verify() const;

  bool operator==(const Graph&) const = default;

 private:
  friend struct Access;
  explicit Graph(std::shared_ptr<GraphData> data) : data_(std::move(data)) {}
  std::shared_ptr<GraphData> data_;
};

/// `variables` and every variable from which they are computed, each after those that it reads.
Variables dependencies(const Variables& variables);

/// Adds a node of a registered op to `graph`, and returns its outputs.
Variables add_node(const Graph& graph, std::string_view op, const Variables& inputs, const Attributes& attributes = {},
                   SourceLocation where = SourceLocation::current());

/// Adds a node of a registered op to its inputs' graph, and returns its first output.
Variable apply_op(std::string_view op, const Variables& inputs, const Attributes& attributes = {},
                  SourceLocation where = SourceLocation::current());

}  // namespace dodiff
