#include "dodiff/ops/activations.hpp"
#include "transforms/idioms/term.hpp"

// x * sigmoid(x). The fused op's gradient reads only x, so training does not store the sigmoid.
namespace dodiff::idioms {

std::optional<Idiom> match_silu(const Term& term) {
  if (!term.is(builtin::multiply)) return std::nullopt;
  for (const auto& [x, gate] : term.either_order()) {
    if (gate.is(builtin::sigmoid) && gate[0] == x && x.type() == term.type())
      return Idiom{.inputs = {x.id()}, .build = [](const Variables& in) { return silu(in[0]); }};
  }
  return std::nullopt;
}

}  // namespace dodiff::idioms
