#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/subgraph.hpp"
#include "dodiff/variable.hpp"

/// @file
/// @ingroup graphs
/// Attributes: the settings of a node, such as an axis or a stride.

namespace dodiff {

/// The kind of value that an attribute holds. `variable` and `dims` hold integers that are known only at run time.
enum class AttributeKind : std::uint8_t {
  integer,   ///< std::int64_t
  real,      ///< double
  flag,      ///< bool
  type,      ///< DType
  text,      ///< std::string
  integers,  ///< Sizes
  reals,     ///< std::vector<double>
  flags,     ///< std::vector<bool>
  types,     ///< std::vector<DType>
  subgraph,  ///< Subgraph
  variable,  ///< Variable: an integer tensor of rank 0 or 1
  dims,      ///< Dims: named sizes, which the node reads from variables that have them in their shapes
};

/// Returns the kind's name for messages, such as "an integer" or "a list of reals".
DODIFF_API std::string_view to_string(AttributeKind kind);

/// The value of a node's attribute. A node converts the value to the kind that its op declares, if nothing is lost: an
/// integer becomes a real, and a single value becomes a list of one.
class Attribute {
 public:
  /// @{
  /// Creates an attribute that holds `value`. The type of `value` selects the AttributeKind. A literal
  /// Variable counts as its number.
  template <std::integral T>
  Attribute(T value) : Attribute(static_cast<std::int64_t>(value)) {}
  DODIFF_API Attribute(std::int64_t value);
  DODIFF_API Attribute(double value);
  DODIFF_API Attribute(bool value);
  template <class Argument>
    requires std::same_as<Argument, Integer> || std::same_as<Argument, Real> || std::same_as<Argument, Flag>
  Attribute(Argument value) : Attribute(value.get()) {}
  DODIFF_API Attribute(DType value);
  DODIFF_API Attribute(const char* value);
  DODIFF_API Attribute(std::string value);
  DODIFF_API Attribute(Sizes value);
  DODIFF_API Attribute(std::vector<double> value);
  DODIFF_API Attribute(std::vector<bool> value);
  DODIFF_API Attribute(std::vector<DType> value);
  DODIFF_API Attribute(Subgraph value);
  DODIFF_API Attribute(Variable value);
  DODIFF_API Attribute(Dims value);
  /// @}

  /// @{
  /// Attributes can be copied and moved.
  DODIFF_API Attribute(const Attribute& other);
  DODIFF_API Attribute(Attribute&& other) noexcept;
  DODIFF_API Attribute& operator=(const Attribute& other);
  DODIFF_API Attribute& operator=(Attribute&& other) noexcept;
  DODIFF_API ~Attribute();
  /// @}

  /// Returns the kind of value that the attribute holds.
  AttributeKind kind() const { return static_cast<AttributeKind>(value_.index()); }
  /// Returns the value. `T` must be the type that AttributeKind lists for the attribute's kind. Throws NotYetKnown for
  /// integers that come from a variable, and Error for any other mismatch.
  template <class T>
  DODIFF_API const T& as() const;

  /// Returns whether both hold the same value. Floating-point values are compared bit by bit.
  DODIFF_API bool operator==(const Attribute& other) const;

 private:
  std::variant<std::int64_t, double, bool, DType, std::string, Sizes, std::vector<double>, std::vector<bool>,
               std::vector<DType>, Subgraph, Variable, Dims>
      value_;
};

/// Formats the attribute as it appears in messages and pictures.
DODIFF_API std::string to_string(const Attribute& attribute);

/// The attributes of a node, by name.
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// An argument that lists sizes or axes: `{2, -1}`, `1`, `{"batch", 10}`, `x.shape()`, or an integer variable.
class Integers : public Attribute {
 public:
  /// Creates an empty list.
  Integers() : Attribute(Sizes{}) {}
  /// Creates a list of one integer.
  template <class T>
    requires WholeNumber<T> || std::same_as<T, Integer>
  Integers(T value) : Attribute(Sizes{static_cast<std::int64_t>(value)}) {}
  /// Rejects a bool or a floating-point number at compile time, because neither is an axis or a size.
  template <class T>
    requires std::same_as<T, bool> || std::floating_point<T>
  Integers(T value) = delete;
  /// @{
  /// Creates a list from sizes, a shape, an integer variable or an attribute.
  Integers(std::initializer_list<Dim> dims) : Integers(Dims(dims)) {}
  Integers(Dim dim) : Integers(Dims{dim}) {}
  DODIFF_API Integers(const Dims& dims);
  Integers(const Shape& shape) : Integers(shape.dims()) {}
  Integers(Sizes sizes) : Attribute(std::move(sizes)) {}
  DODIFF_API Integers(Variable variable);
  Integers(Attribute attribute) : Attribute(std::move(attribute)) {}
  /// @}
};

}  // namespace dodiff
