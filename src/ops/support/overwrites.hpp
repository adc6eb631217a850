#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "base/overwrite.hpp"
#include "dodiff/op.hpp"

// How a kernel rule and the scheduler agree on working in place, where Trait::in_place cannot say it. The interpreter
// never works in place, so there these functions do nothing.
namespace dodiff::ops {

// The kernel of a subgraph, and the outputs that it may write over its inputs.
struct BoundSubgraph {
  Kernel kernel{};
  Overwrites overwrites{};

  bool allows(Overwrite pair) const { return std::ranges::count(overwrites, pair) > 0; }
};

// The scheduler's binder, which belongs to one step.
class StepOffers : public SubgraphBinder {
 public:
  virtual BoundSubgraph bind_in_place(const Subgraph& subgraph, const std::vector<Facts>& inputs,
                                      const TensorTypes& outputs) const = 0;
  Kernel bind(const Subgraph& subgraph, const std::vector<Facts>& inputs, const TensorTypes& outputs) const final {
    return bind_in_place(subgraph, inputs, outputs).kernel;
  }

  mutable Overwrites overwrites;
  // Whether the kernel is right even if an overwritten tensor is also passed as another of its inputs.
  mutable bool tolerates_repeats = false;
  mutable std::function<UndoableKernel()> undoable;

 protected:
  ~StepOffers() = default;
};

inline const StepOffers* offers_of(const KernelContext& op) { return dynamic_cast<const StepOffers*>(&op.binder()); }

inline BoundSubgraph bind_in_place(const KernelContext& op, const Subgraph& subgraph, const std::vector<Facts>& inputs,
                                   const TensorTypes& outputs) {
  const StepOffers* offers = offers_of(op);
  return offers != nullptr ? offers->bind_in_place(subgraph, inputs, outputs)
                           : BoundSubgraph{.kernel = op.binder().bind(subgraph, inputs, outputs)};
}

inline void offer_overwrite(const KernelContext& op, Overwrite pair, bool tolerates_repeats = false) {
  if (const StepOffers* offers = offers_of(op)) {
    offers->overwrites.push_back(pair);
    offers->tolerates_repeats = tolerates_repeats;
  }
}

// With this form of its kernel, an op can update a parameter in place although a later step may still fail.
inline void offer_undo(const KernelContext& op, std::function<UndoableKernel()> make) {
  if (const StepOffers* offers = offers_of(op)) offers->undoable = std::move(make);
}

}  // namespace dodiff::ops
