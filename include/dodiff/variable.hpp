#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "dodiff/compiler.h"
#include "dodiff/shape.hpp"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup graphs
/// Variables, which are the values of a graph, and the argument types that accept them.

namespace dodiff {

class Graph;
class Input;
class Node;
struct GraphData;
struct Subscript;

/// The role of a variable in its graph.
enum class VariableKind : std::uint8_t {
  placeholder,  ///< An input that you feed on each run.
  parameter,    ///< A stored value that is trained.
  state,        ///< A stored value that is updated but not trained, such as a counter or a running statistic.
  constant,     ///< A stored value that is neither trained nor updated.
  result,       ///< A value that a node computes.
};

/// Returns "placeholder", "parameter", "state", "constant" or "result".
DODIFF_API std::string_view to_string(VariableKind kind);

/// A lightweight handle to one value in a graph. The handle keeps the graph alive.
///
/// A variable has no value while you build the graph, so you cannot use it as a C++ condition. Use where() or cond()
/// instead.
///
/// A variable that is made from a number is a *literal*. It has no graph and no element type. Each use of it adds a
/// constant with the graph and the type of the variables beside it, and leaves the literal unchanged. An op on literals
/// alone is computed at once in float64, and gives a literal.
class Variable {
 public:
  /// Creates an undefined handle. Like a value-initialised `double`, it counts as 0 in arithmetic, in stack() and in
  /// loops. As an optional argument, it means that the argument is left out.
  Variable() = default;
  /// Creates a literal. Only a bool needs an explicit conversion.
  template <class T>
    requires std::is_arithmetic_v<T>
  explicit(std::same_as<T, bool>) Variable(T number)
      : Variable(Scalar(static_cast<std::conditional_t<Number<T>, T, double>>(number))) {}
  /// Creates a literal from a Scalar.
  DODIFF_API explicit Variable(Scalar number);

  /// @{
  /// Handles can be copied and moved. You cannot assign to a temporary, because `x[i] = y` would not change `x`.
  Variable(const Variable&) = default;
  Variable(Variable&&) noexcept = default;
  Variable& operator=(const Variable&) & = default;
  Variable& operator=(Variable&&) & noexcept = default;
  ~Variable() = default;
  /// @}

  /// Returns false for a default-constructed handle.
  bool defined() const { return graph_ != nullptr || generation_ != 0; }
  /// Returns whether this is a literal. A literal is a constant of rank 0, and has no graph, name or element type.
  bool is_literal() const { return graph_ == nullptr && generation_ != 0; }
  /// Returns whether both handles refer to the same variable, or are literals of the same number. In contrast, `a == b`
  /// adds a node that compares elements.
  DODIFF_API bool is_same(const Variable& other) const;

  /// @{
  /// Returns `x[i]` or `x[{i, j}]`, as subscript() does. An index may be negative, an integer variable or a Slice.
  DODIFF_API Variable operator[](const Subscript& index) const;
  DODIFF_API Variable operator[](std::initializer_list<Subscript> indices) const;
  /// @}
#ifdef __cpp_multidimensional_subscript
  /// Returns `x[i, j]`, from C++23 on.
  template <class First, class Second, class... Rest>
  Variable operator[](const First& first, const Second& second, const Rest&... rest) const {
    return (*this)[{first, second, rest...}];
  }
#endif

  /// Returns the graph that the variable belongs to.
  DODIFF_API Graph graph() const;
  /// Returns a number that is unique among the graph's variables.
  std::uint32_t id() const { return id_; }
  /// Returns the full name, including its scopes.
  DODIFF_API std::string name() const;
  /// Returns the variable's role, such as placeholder or parameter.
  DODIFF_API VariableKind kind() const;
  /// Returns the element type and the shape.
  DODIFF_API TensorType type() const;
  /// Returns the element type.
  DODIFF_API DType dtype() const;
  /// Returns the shape, which may have named or unknown sizes.
  DODIFF_API Shape shape() const;
  /// Returns the number of axes. Throws NotYetKnown if it is known only at run time.
  DODIFF_API int rank() const;
  /// Returns the node that computes the variable. Throws unless its kind is VariableKind::result.
  DODIFF_API Node node() const;

  /// Renames the variable, inside the open name scopes, and returns it. Throws if the name is already used.
  DODIFF_API Variable named(std::string_view name) const;

  /// Returns a copy of the value of a parameter, state variable or constant. A literal gives a float64.
  DODIFF_API Tensor value() const;
  /// Copies `value` into a parameter or state variable. The type and shape must match. Compiled functions use the new
  /// value from their next call.
  DODIFF_API void set_value(const Tensor& value) const;
  /// Sets a parameter or state variable with one element to a number. Throws if its type cannot hold the number.
  template <Number T>
  void set_value(T number) const {
    set_number(number);
  }

 private:
  friend struct Access;
  friend struct LiteralCodec;
  DODIFF_API void set_number(Scalar number) const;

  std::shared_ptr<GraphData> graph_;
  std::uint32_t id_ = 0;
  // A literal has no graph. It keeps the DType of its number here, and the number's bits below.
  std::uint32_t generation_ = 0;
  std::uint64_t number_ = 0;
};

/// Formats the variable's name and type, such as `"x" float32[batch, 3]`, or a literal's number.
DODIFF_API std::string to_string(const Variable& variable);
/// Writes the text of `to_string` for a variable, a type, a shape or a size to a stream.
template <class T>
  requires std::same_as<T, Variable> || std::same_as<T, Input> || std::same_as<T, TensorType> ||
           std::same_as<T, DType> || std::same_as<T, Shape> || std::same_as<T, Dim>
std::ostream& operator<<(std::ostream& stream, const T& value) {
  return stream << to_string(value);
}

/// A Variable, or a class that converts to one, such as Eigen's product of a row and a column.
template <class T>
concept VariableLike = std::is_class_v<T> && std::convertible_to<const T&, Variable>;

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
  static constexpr SourceLocation current(const char* file = DODIFF_CALLER_FILE, int line = DODIFF_CALLER_LINE) {
    return {file, line};
  }
#endif
};

/// An op argument that must be a Variable. It also records the caller's source line for the nodes that the call adds.
class Input : public Variable {
 public:
  /// Wraps `variable`. The conversion is implicit, so you can pass a Variable directly. A plain number is not accepted,
  /// so `sqrt(2.0)` keeps its usual meaning.
  template <VariableLike T>
  Input(const T& variable, SourceLocation where = SourceLocation::current()) : Input(where, variable) {}

 private:
  DODIFF_API Input(SourceLocation where, const Variable& variable);
};

/// An op argument that may be a Variable or a plain number. A number takes the type of the other arguments.
class Operand {
 public:
  /// Wraps a variable, and records the caller's source line. A literal becomes its number, and an undefined variable 0.
  DODIFF_API Operand(const Variable& variable, SourceLocation where = SourceLocation::current());
  /// Wraps something that converts to a variable.
  template <VariableLike T>
    requires(!std::derived_from<T, Variable>)
  Operand(const T& variable, SourceLocation where = SourceLocation::current())
      : Operand(static_cast<Variable>(variable), where) {}
  /// Wraps a plain number.
  template <Number T>
  Operand(T number) : number_(number) {}

  /// Returns the variable, or an undefined Variable if the operand is a number.
  const Variable& variable() const { return variable_; }
  /// Returns the variable, or a literal if the operand is a number.
  Variable variable_or_literal() const { return variable_.defined() ? variable_ : Variable(number_); }
  /// Returns the variable. If the operand is a number, it returns a constant with the graph and element type of `like`.
  /// Throws if that is an integer type that cannot hold the number.
  DODIFF_API Variable beside(const Variable& like) const;

 private:
  Variable variable_;
  Scalar number_ = 0;
};

}  // namespace dodiff

// The limits of a Variable are those of a double, as literals. Doxygen cannot parse this, so it skips it.
/// @cond
template <>
struct std::numeric_limits<dodiff::Variable> : std::numeric_limits<double> {
  static constexpr bool is_iec559 = false;
  static dodiff::Variable min() { return numeric_limits<double>::min(); }
  static dodiff::Variable max() { return numeric_limits<double>::max(); }
  static dodiff::Variable lowest() { return numeric_limits<double>::lowest(); }
  static dodiff::Variable epsilon() { return numeric_limits<double>::epsilon(); }
  static dodiff::Variable round_error() { return numeric_limits<double>::round_error(); }
  static dodiff::Variable infinity() { return numeric_limits<double>::infinity(); }
  static dodiff::Variable quiet_NaN() { return numeric_limits<double>::quiet_NaN(); }
  static dodiff::Variable signaling_NaN() { return numeric_limits<double>::signaling_NaN(); }
  static dodiff::Variable denorm_min() { return numeric_limits<double>::denorm_min(); }
};
/// @endcond
