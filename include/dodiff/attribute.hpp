#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "dodiff/subgraph.hpp"
#include "dodiff/variable.hpp"

namespace dodiff {

/// What an attribute holds. The last two stand for integers that are known only when the graph runs.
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
  dims,      ///< Dims: sizes with names, which a node reads from the variables that have them
};

/// "an integer", "a list of reals" and so on.
std::string_view to_string(AttributeKind kind);

/// The value of a node's attribute. A node converts it to the kind that its op declares where nothing is lost:
/// an integer to a real, and one value to a list of one.
class Attribute {
 public:
  template <std::integral T>
  Attribute(T value) : Attribute(static_cast<std::int64_t>(value)) {}
  Attribute(std::int64_t value);
  Attribute(double value);
  Attribute(bool value);
  template <class Argument>
    requires std::same_as<Argument, Integer> || std::same_as<Argument, Real> || std::same_as<Argument, Flag>
  Attribute(Argument value) : Attribute(value.get()) {}
  Attribute(DType value);
  Attribute(const char* value);
  Attribute(std::string value);
  Attribute(Sizes value);
  Attribute(std::vector<double> value);
  Attribute(std::vector<bool> value);
  Attribute(std::vector<DType> value);
  Attribute(Subgraph value);
  Attribute(Variable value);
  Attribute(Dims value);

  Attribute(const Attribute& other);
  Attribute(Attribute&& other) noexcept;
  Attribute& operator=(const Attribute& other);
  Attribute& operator=(Attribute&& other) noexcept;
  ~Attribute();

  AttributeKind kind() const { return static_cast<AttributeKind>(value_.index()); }
  /// The value, where T is the type noted beside its kind. Throws NotYetKnown for integers that come from a
  /// variable, and Error for any other mismatch.
  template <class T>
  const T& as() const;

  /// Reals are compared by their bits.
  bool operator==(const Attribute& other) const;

 private:
  std::variant<std::int64_t, double, bool, DType, std::string, Sizes, std::vector<double>, std::vector<bool>,
               std::vector<DType>, Subgraph, Variable, Dims>
      value_;
};

/// As messages and pictures show it.
std::string to_string(const Attribute& attribute);

using Attributes = std::map<std::string, Attribute, std::less<>>;

/// Sizes or axes given to an op: `{2, -1}`, `1`, `{"batch", 10}`, `x.shape()`, or an integer variable.
class Integers : public Attribute {
 public:
  Integers() : Attribute(Sizes{}) {}
  template <class T>
    requires WholeNumber<T> || std::same_as<T, Integer>
  Integers(T value) : Attribute(Sizes{static_cast<std::int64_t>(value)}) {}
  /// `true` is no axis and a real is no size, though an Attribute could hold either.
  template <class T>
    requires std::same_as<T, bool> || std::floating_point<T>
  Integers(T value) = delete;
  Integers(std::initializer_list<Dim> dims) : Integers(Dims(dims)) {}
  Integers(Dim dim) : Integers(Dims{dim}) {}
  Integers(const Dims& dims);
  Integers(const Shape& shape) : Integers(shape.dims()) {}
  Integers(Sizes sizes) : Attribute(std::move(sizes)) {}
  Integers(Variable variable) : Attribute(std::move(variable)) {}
  Integers(Attribute attribute) : Attribute(std::move(attribute)) {}
};

}  // namespace dodiff
