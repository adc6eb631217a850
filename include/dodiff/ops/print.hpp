#pragma once

#include <functional>
#include <string_view>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Prints values while a graph runs.

namespace dodiff {

/// Returns `x`, and prints it with the label each time that the result is computed. The default label is the name of
/// `x`. Use the result in place of `x`: like any node, one that nothing needs does not run.
///
/// It prints in each iteration of a loop, and only in the branch that is taken. A gradient does not print it again.
/// Under vmap() it prints all samples at once. The text goes to standard error unless set_print_sink() says otherwise.
[[nodiscard]] DODIFF_API Variable print(const Input& x, std::string_view label = {});

/// Receives the label and a copy of the value from a print() node. It runs on the thread that computes the node, so
/// calls on different threads may overlap. A label may come from a file, and may hold any bytes.
using PrintSink = std::function<void(std::string_view label, const Tensor& value)>;

/// Sets the sink for all graphs, and returns the previous one. An empty sink discards everything.
///
/// A program has no sink until it calls print() or this function. So the print nodes of a loaded model stay silent in a
/// program that has not asked for printing.
DODIFF_API PrintSink set_print_sink(PrintSink sink);

/// The default sink. It writes the label, with control characters escaped, and the value to standard error.
DODIFF_API void print_to_stderr(std::string_view label, const Tensor& value);

}  // namespace dodiff
