#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "dodiff/shape.hpp"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup graphs
/// Variables, which are the values of a graph, and the argument types that accept them.

namespace dodiff {

class Graph;
class Node;
struct GraphData;

/// The role of a variable in its graph.
enum class VariableKind : std::uint8_t {
  placeholder,  ///< An input that you feed on each run.
  parameter,    ///< A stored value that is trained.
  state,        ///< A stored value that is updated but not trained, such as a counter or a running statistic.
  constant,     ///< A stored value that is neither trained nor updated.
  result,       ///< A value that a node computes.
};

/// Returns "placeholder", "parameter", "state", "constant" or "result".
std::string_view to_string(VariableKind kind);

/// A lightweight handle to one value in a graph. The handle keeps the graph alive.
///
/// A variable has no value while you build the graph, so you cannot use it as a C++ condition. Use where() or cond()
/// instead.
class Variable {
 public:
  /// Creates an undefined handle. You may only assign to it, or call defined() or is_same().
  Variable() = default;
  /// Returns false for a default-constructed handle.
  bool defined() const { return graph_ != nullptr; }
  /// Returns whether both handles refer to the same variable. In contrast, `a == b` adds a node that compares elements.
  bool is_same(const Variable& other) const { return graph_ == other.graph_ && id_ == other.id_; }

  /// Returns the graph that the variable belongs to.
  Graph graph() const;
  /// Returns a number that is unique among the graph's variables.
  std::uint32_t id() const { return id_; }
  /// Returns the full name, including its scopes.
  std::string name() const;
  /// Returns the variable's role, such as placeholder or parameter.
  VariableKind kind() const;
  /// Returns the element type and the shape.
  TensorType type() const;
  /// Returns the element type.
  DType dtype() const;
  /// Returns the shape, which may have named or unknown sizes.
  Shape shape() const;
  /// Returns the number of axes. Throws NotYetKnown if it is known only at run time.
  int rank() const;
  /// Returns the node that computes the variable. Throws unless its kind is VariableKind::result.
  Node node() const;

  /// Renames the variable, inside the open name scopes, and returns it. Throws if the name is already used.
  Variable named(std::string_view name) const;

  /// Returns a copy of the value of a parameter, state variable or constant.
  Tensor value() const;
  /// Copies `value` into a parameter or state variable. The type and shape must match. Compiled functions use the new
  /// value from their next call.
  void set_value(const Tensor& value) const;

 private:
  friend struct Access;
  std::shared_ptr<GraphData> graph_;
  std::uint32_t id_ = 0;
  std::uint32_t generation_ = 0;
};

/// Formats the variable's name and type, such as `"x" float32[batch, 3]`.
std::string to_string(const Variable& variable);

/// A line in your source code. Nodes record it for error messages.
struct SourceLocation {
  /// The file's name, or null if it is unknown.
  const char* file = nullptr;
  /// The line number.
  int line = 0;

#ifdef DODIFF_BUILDING_LIBRARY
  // A node that the library adds records the line of the user's call, not a line in the library.
  static constexpr SourceLocation current(const char* file = nullptr, int line = 0) { return {file, line}; }
#else
  /// As a default argument, returns the location of the call.
  static constexpr SourceLocation current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
#endif
};

/// An op argument that must be a Variable. It also records the caller's source line for the nodes that the call adds.
class Input : public Variable {
 public:
  /// Wraps `variable`. The conversion is implicit, so you can pass a Variable directly.
  Input(const Variable& variable, SourceLocation where = SourceLocation::current());
};

/// An op argument that may be a Variable or a plain number. A number takes the type of the other arguments.
class Operand {
 public:
  /// Wraps a variable, and records the caller's source line.
  Operand(const Variable& variable, SourceLocation where = SourceLocation::current());
  /// Wraps a plain number.
  template <Number T>
  Operand(T number) : number_(Tensor::scalar(number)) {}

  /// Returns the variable, or an undefined Variable if the operand is a number.
  const Variable& variable() const { return variable_; }
  /// Returns the variable. If the operand is a number, it returns a constant with the graph and element type of `like`.
  /// Throws if that is an integer type that cannot hold the number.
  Variable beside(const Variable& like) const;

 private:
  Variable variable_;
  Tensor number_;
};

}  // namespace dodiff
