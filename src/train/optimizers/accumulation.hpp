#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "dodiff/compile.hpp"

namespace dodiff::train {

// While it lives, recipes that accumulate gradients in this graph, on this thread, weigh each call and can be told to
// update early. This is how `fit` reaches a recipe inside any optimiser.
class WindowControl {
 public:
  // `weight` is a float64 scalar, or undefined if all calls weigh the same.
  WindowControl(const Graph& graph, Variable weight);
  WindowControl(const WindowControl&) = delete;
  WindowControl& operator=(const WindowControl&) = delete;
  ~WindowControl();

  // The inputs that a step needs if anything accumulates, or else none: two bool scalars, which tell whether the call's
  // gradient counts and whether the call ends the window.
  Variables inputs() const;
  // Each parameter that accumulates, with the state that holds its sum.
  const std::vector<std::pair<Variable, Variable>>& sums() const { return sums_; }

 private:
  friend Variable accumulate_gradients(std::int64_t, const Variables&, Variables&, Updates&);

  Graph graph_;
  Variable weight_;
  Variable counts_;
  Variable closes_;
  std::vector<std::pair<Variable, Variable>> sums_;
  WindowControl* outer_;
};

// Replaces each gradient by its mean over the calls since the last update, and returns whether one is due.
Variable accumulate_gradients(std::int64_t calls, const Variables& parameters, Variables& gradients, Updates& updates);

}  // namespace dodiff::train
