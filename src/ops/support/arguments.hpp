#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/support/rules.hpp"

// Checking and reading the arguments of ops that are made of others.
namespace dodiff::ops {

// A text attribute that holds one of an enumeration's values, whose names are listed in its order.
template <class Enum, std::size_t kCount>
struct Choice {
  const char* attribute;
  std::array<const char*, kCount> names;

  Enum of(const OpContext& op) const;
  const char* name(Enum value) const { return names.at(static_cast<std::size_t>(value)); }
  AttributeDef declared(Enum by_default) const { return {attribute, name(by_default)}; }
  Attributes::value_type set(Enum value) const { return {attribute, name(value)}; }
};

// The place of `name` among `names`. Throws, naming them and `what`, if it is none of them.
std::size_t place_among(std::string_view what, std::string_view name, std::span<const char* const> names);

template <class Enum, std::size_t kCount>
Enum Choice<Enum, kCount>::of(const OpContext& op) const {
  return static_cast<Enum>(place_among(attribute, op.attribute<std::string>(attribute), names));
}

// A real attribute, which must not be NaN, and the same within bounds.
double real(const OpContext& op, std::string_view name);
double real_within(const OpContext& op, std::string_view name, double least, double most);
double not_negative(const OpContext& op, std::string_view name);

inline constexpr std::int64_t kMostResults = std::int64_t{1} << 20;
// The attribute "count", where it gives the number of results.
std::size_t result_count(const OpContext& op);
// The dtypes rule of an op with that many results of its first input's type.
std::vector<DType> counted_dtypes(const InferContext& op);

// x as int64. Throws unless it has an integer type.
Variable as_int64(const Variable& x);
// x in a floating type that holds all its values. Throws for integers of 64 bits.
Variable as_exact_reals(const Variable& x);

// The words of a text, which are parted by commas or spaces.
std::vector<std::string> words_of(std::string_view text);

// An op with several optional inputs takes them last, and names those that it has in its attribute "given".
class OptionalInputs {
 public:
  OptionalInputs(const OpContext& op, std::size_t input_count, std::span<const char* const> allowed);
  std::optional<std::size_t> position(std::string_view name) const;
  // No variable if it was not given.
  Variable of(const BuildContext& op, std::string_view name) const;

 private:
  std::vector<std::string> given_;
  std::size_t first_;
};
// Adds a node of such an op, with those of `optional` that are variables. They are in the order of `names`.
Variables add_with_optional(std::string_view op, Variables inputs, std::span<const char* const> names,
                            const Variables& optional, Attributes attributes);

// Each throws if it provably does not hold. `what` is the variable's role, such as "the bias".
void expect_shape(std::string_view what, const Variable& x, const Shape& shape);
void expect_rank(std::string_view what, const Variable& x, int least, int most = kMaxRank);
void expect_integers(std::string_view what, const Variable& x);
void expect_broadcast_to(std::string_view what, const Variable& x, const Variable& target);

// x, but computing it throws `complaint` unless all of the bool `condition` is true.
Variable ensured(const Variable& x, const Variable& condition, const std::string& complaint,
                 ErrorKind kind = ErrorKind::invalid_argument);
// The reals x, which throw unless each is from 0 to 1.
Variable ensured_probability(const Variable& x);
// The integers x as int64, which throws unless each is from 0 to `most`.
Variable ensured_up_to(const Variable& x, const Operand& most, const std::string& complaint);

// The vector `values`, which has one for each position of x's `axis`, made to broadcast against x.
Variable along_axis(std::string_view what, const Variable& values, const Variable& x, std::int64_t axis);
// Broadcasts the axes of a before its last `a_axes` with those of b before its last `b_axes`.
void broadcast_leading(Variable& a, int a_axes, Variable& b, int b_axes);

}  // namespace dodiff::ops
