#pragma once

#include <dodiff/graph.hpp>
#include <string>
#include <string_view>

// Fitting the values in a file to the variable that they feed.
namespace dodiff::tools {

// Converts the values to `dtype`. A floating type may round them, but must not overflow; any other type must hold
// them exactly. Otherwise it throws, naming `source`, the first such element and `receiver`.
Tensor converted(const Tensor& values, DType dtype, std::string_view source, std::string_view receiver);
// The same for the type of a variable.
Tensor converted_for(const Variable& variable, const Tensor& values, std::string_view source);

// "[1, 0]" for the third element of a [2, 2] tensor.
std::string position_of(std::int64_t element, const Sizes& shape);

// The sizes of one row of an input, with -1 for each that is not known. Throws if the input is a scalar.
Sizes row_shape(const Variable& input);
// The product of the sizes that are known.
std::int64_t known_elements(const Sizes& shape);

// The shape in which an array of rows feeds an input, or an empty one if it cannot. Axes may be merged or split, which
// keeps the meaning of the elements' order, but [8, 8, 3] never becomes [3, 8, 8].
Sizes shape_for_rows(const Sizes& array, const Variable& input);

}  // namespace dodiff::tools
