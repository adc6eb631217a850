#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "dodiff/shape.hpp"
#include "dodiff/tensor.hpp"

namespace dodiff {

class Graph;
class Node;
struct GraphData;

enum class VariableKind : std::uint8_t {
  placeholder,  ///< fed on each run
  parameter,    ///< stored, and trained
  state,        ///< stored and updated, but not trained: moments, counters, running statistics
  constant,
  result,  ///< computed by a node
};

/// "placeholder", "parameter", "state", "constant" or "result".
std::string_view to_string(VariableKind kind);

/// A cheap handle to one value of a graph. It keeps the graph alive. It has no value while the graph is built, so it
/// cannot be a C++ condition: use `where` or `cond`.
class Variable {
 public:
  /// No variable: only assignment, defined() and is_same() may be used.
  Variable() = default;
  /// False for a default-constructed handle.
  bool defined() const { return graph_ != nullptr; }
  /// Whether both handles name one variable. `a == b` compares their elements.
  bool is_same(const Variable& other) const { return graph_ == other.graph_ && id_ == other.id_; }

  Graph graph() const;
  /// Unique among the graph's variables.
  std::uint32_t id() const { return id_; }
  /// The full name, with its scopes.
  std::string name() const;
  VariableKind kind() const;
  TensorType type() const;
  DType dtype() const;
  Shape shape() const;
  /// Throws NotYetKnown if the shape has no rank yet.
  int rank() const;
  /// The node that computes it. Throws unless it is a result.
  Node node() const;

  /// Renames it, inside the open name scopes, and returns it. Throws if the name is taken.
  Variable named(std::string_view name) const;

  /// A copy of the value of a parameter, state or constant.
  Tensor value() const;
  /// Stores a copy of `value`, of the same type and shape, in a parameter or state. Later calls of functions see it.
  void set_value(const Tensor& value) const;

 private:
  friend struct Access;
  std::shared_ptr<GraphData> graph_;
  std::uint32_t id_ = 0;
  std::uint32_t generation_ = 0;
};

/// `"x" float32[batch, 3]`.
std::string to_string(const Variable& variable);

/// A place in the caller's source.
struct SourceLocation {
  const char* file = nullptr;
  int line = 0;

#ifdef DODIFF_BUILDING_LIBRARY
  // Nodes that the library adds belong to the line of its caller.
  static constexpr SourceLocation current(const char* file = nullptr, int line = 0) { return {file, line}; }
#else
  static constexpr SourceLocation current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
#endif
};

/// An op's argument: a Variable, which also notes the caller's line for the nodes that the call adds.
class Input : public Variable {
 public:
  Input(const Variable& variable, SourceLocation where = SourceLocation::current());
};

/// An op's argument that may also be a plain number, which takes the type of the other arguments.
class Operand {
 public:
  Operand(const Variable& variable, SourceLocation where = SourceLocation::current());
  template <Number T>
  Operand(T number) : number_(Tensor::scalar(number)) {}

  /// The variable, or no variable for a number.
  const Variable& variable() const { return variable_; }
  /// The variable, or the number as a constant with the graph and type of `like`. Throws if an integer type
  /// cannot hold the number.
  Variable beside(const Variable& like) const;

 private:
  Variable variable_;
  Tensor number_;
};

}  // namespace dodiff
