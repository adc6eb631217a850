#include "dodiff/ops/normalization.hpp"
#include "transforms/idioms/term.hpp"

// e / sum(e), where e is exp(x - max(x)). Without the shift the sum may overflow, and softmax would give other values.
namespace dodiff::idioms {

std::optional<Softmax> spelled_softmax(const Term& term) {
  if (!term.is(builtin::divide) || !term[0].is(builtin::exp) || !term[0][0].is(builtin::subtract)) return std::nullopt;
  const Term logits = term[0][0][0];
  const Term shift = term[0][0][1];
  const std::optional<Sizes> axes = reduced_axes(term[1], builtin::sum, term[0]);
  if (!axes || axes->size() != 1 ||
      reduced_axes(shift.is(builtin::stop_gradient) ? shift[0] : shift, builtin::max, logits) != axes) {
    return std::nullopt;
  }
  return Softmax{.logits = logits, .axis = axes->front()};
}

std::optional<Idiom> match_softmax(const Term& term) {
  const std::optional<Softmax> found = spelled_softmax(term);
  if (!found) return std::nullopt;
  return Idiom{.inputs = {found->logits.id()},
               .build = [axis = found->axis](const Variables& in) { return softmax(in[0], axis); }};
}

}  // namespace dodiff::idioms
