#pragma once

#include <functional>

#include "compiler/passes/rewriter.hpp"

namespace dodiff::compiler {

// Replaces trees of additions whose terms are all of one kind, except for one at most: the shape in which the
// differentiator leaves the gradient of a variable that is used many times. `join` is given the terms of that kind,
// which are at least `fewest`, and returns their sum, or no variable to leave the tree as it is.
bool join_terms(SubgraphData& function, std::size_t fewest, const std::function<bool(Id)>& is_of_kind,
                const std::function<Variable(Rewriter&, const Ids&)>& join);

}  // namespace dodiff::compiler
