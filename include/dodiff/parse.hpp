#pragma once

#include <optional>
#include <string_view>

#include "dodiff/compiler.h"

/// @file
/// @ingroup files
/// Reads numbers from text, in the same way in every locale and with every standard library.

namespace dodiff {

/// Returns the double that is nearest to the number in `text`, such as "-1.5", ".5e-3", "inf" or "nan".
/// The syntax is that of `std::from_chars`, so a leading space or plus sign is not allowed.
/// Returns nothing if `text` holds anything else, or if its number would overflow or underflow to zero.
DODIFF_API std::optional<double> parse_double(std::string_view text);
/// Like parse_double(), but rounds directly to a float.
DODIFF_API std::optional<float> parse_float(std::string_view text);

}  // namespace dodiff
