// From a loss to updates, for every optimiser.
#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/modes.hpp"
#include "dodiff/optimizers.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "train/checks.hpp"

namespace dodiff {

Updates Optimizer::apply(const Variables& parameters, const Variables& gradients) const {
  return apply_(parameters, gradients);
}

Updates Optimizer::minimize(const Variable& loss, const Variables& parameters) const try {
  const Variables trained = train::trained_parameters(loss, parameters);
  Transaction transaction(Access::graph_of(loss));
  Updates updates = apply(trained, grad(loss, trained));
  for (const Update& update : running_statistics(loss)) updates.push_back(update);
  transaction.commit();
  return updates;
} catch (const Error&) {
  rethrow_within("minimize");
}

// Optimisers are aggregates, which designated initialisers can fill only if they have no base to hold this.
#define DODIFF_DEFINE_MINIMIZE(Rule)                                                \
  Updates Rule::minimize(const Variable& loss, const Variables& parameters) const { \
    return Optimizer(*this).minimize(loss, parameters);                             \
  }
DODIFF_DEFINE_MINIMIZE(SGD)
DODIFF_DEFINE_MINIMIZE(Adam)
DODIFF_DEFINE_MINIMIZE(AdamW)
DODIFF_DEFINE_MINIMIZE(AdaMax)
DODIFF_DEFINE_MINIMIZE(Nadam)
DODIFF_DEFINE_MINIMIZE(AMSGrad)
DODIFF_DEFINE_MINIMIZE(AdaBelief)
DODIFF_DEFINE_MINIMIZE(AdaGrad)
DODIFF_DEFINE_MINIMIZE(AdaDelta)
DODIFF_DEFINE_MINIMIZE(RMSProp)
DODIFF_DEFINE_MINIMIZE(Recipe)
#undef DODIFF_DEFINE_MINIMIZE

}  // namespace dodiff
