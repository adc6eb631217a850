#pragma once

#include <functional>

#include "dodiff/compile.hpp"

// What every call of an optimiser shares.
namespace dodiff::train {

// Runs `build`, whole or not at all, and records its updates, so that a function which applies them is a training step.
// If an earlier call built the same computation, the new nodes are dropped and that call's updates are returned.
Updates optimizer_call(const Graph& graph, const std::function<Updates()>& build, const Variables& frozen = {});

// Removes the parameters whose gradient is absent, which must neither decay nor move by momentum. Throws if none is
// left.
void drop_absent_gradients(Variables& parameters, Variables& gradients);

}  // namespace dodiff::train
