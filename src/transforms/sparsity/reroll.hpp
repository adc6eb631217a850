#pragma once

#include <optional>

#include "dodiff/subgraph.hpp"

namespace dodiff::sparsity {

struct Rerolled {
  // The elements of the ys as one vector. It depends on the xs only through `x`.
  Variable y;
  // The elements of the xs as one vector.
  Variable x;
};

// Loop rerolling. A C++ loop over stages adds the same few nodes again and again. This builds the ys once more, with
// one batched node for all the nodes that do the same work, so that the derivatives need few nodes too. Returns nothing
// if that would not help.
std::optional<Rerolled> reroll(const Variables& ys, const Variables& xs);

}  // namespace dodiff::sparsity
