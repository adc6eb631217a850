#pragma once

#include <functional>

#include "dodiff/subgraph.hpp"

namespace dodiff::ops {

// A function of no arguments as a subgraph.
Closure trace_branch(const Graph& graph, const std::function<Variables()>& branch);

// Adds a `cond` node. The op lets its branches' results differ in shape and rank, as ONNX's If does, while the public
// function takes that for a mistake.
Variables add_cond(const Variable& predicate, const Closure& first, const Closure& second);
Variables add_cond(const Variable& predicate, const std::function<Variables()>& first,
                   const std::function<Variables()>& second);

}  // namespace dodiff::ops
