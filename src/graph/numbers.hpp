#pragma once

#include <optional>
#include <string>

#include "dodiff/variable.hpp"

// The numbers that literals and plain arguments stand for, and the types that can hold them.
namespace dodiff {

// A literal's number, 0 for an undefined variable, and nothing for a variable of a graph.
std::optional<Scalar> number_in(const Variable& variable);
inline bool is_number(const Variable& variable) { return variable.is_literal() || !variable.defined(); }

double as_double(Scalar number);
std::string number_text(Scalar number);
// Throws unless the number is whole and fits. `role` names it in the message, as in "an index".
std::int64_t as_integer(Scalar number, std::string_view role);

// A floating-point type takes any number, and rounds it. Any other type must hold it exactly.
bool can_take(DType dtype, Scalar number);
// Writes a number as the one element of a variable with this name and type, and allocates nothing. Throws if the type
// has not exactly one element, cannot take the number, or would round it to infinity.
void store_number(Scalar number, std::string_view name, const TensorType& type, Tensor& into);

}  // namespace dodiff
