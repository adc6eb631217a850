#include <cmath>
#include <limits>

#include "base/sizes.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "transforms/idioms/term.hpp"

// matmul(softmax(scores), value), where the scores are a matmul, perhaps scaled, and then perhaps masked.
namespace dodiff::idioms {
namespace {

struct Scores {
  Term product;
  double scale = 1;
  // A scalar that is computed, as from the query's shape, and the op that applies it.
  std::optional<Term> factor{};
  std::string_view factor_op{};
  std::optional<Term> mask{};
  // The mask is true for the scores that it hides, as that of PyTorch's masked_fill is.
  bool mask_hides = false;
};

bool holds_matrices(const Term& term) { return term.shape().has_rank() && term.shape().rank() >= 2; }

bool is_matrix_product(const Term& term) {
  return term.is(builtin::matmul) && !term.attribute<bool>("transpose_a") && holds_matrices(term[0]) &&
         holds_matrices(term[1]);
}

std::optional<Scores> scaled_by(const Term& product, const BuiltinOp& op, const Term& factor) {
  if (!is_matrix_product(product) || factor.shape() != Shape()) return std::nullopt;
  const std::optional<double> number = factor.number();
  if (!number) return Scores{.product = product, .factor = factor, .factor_op = op.name()};
  const double scale = &op == &builtin::divide ? 1 / *number : *number;
  return std::isnormal(scale) && scale > 0 ? std::optional(Scores{.product = product, .scale = scale}) : std::nullopt;
}

std::optional<Scores> scaled_scores(const Term& term) {
  if (is_matrix_product(term)) return Scores{.product = term};
  if (term.is(builtin::divide)) return scaled_by(term[0], builtin::divide, term[1]);
  if (!term.is(builtin::multiply)) return std::nullopt;
  const std::optional<Scores> scores = scaled_by(term[0], builtin::multiply, term[1]);
  return scores ? scores : scaled_by(term[1], builtin::multiply, term[0]);
}

// The fused op takes no mask that would add queries or keys.
std::optional<Scores> with_mask(const Term& unmasked, const Term& mask) {
  std::optional<Scores> scores = mask.shape().has_rank() ? scaled_scores(unmasked) : std::nullopt;
  if (!scores || (mask.type().dtype != boolean && mask.type().dtype != unmasked.type().dtype)) return std::nullopt;
  for (int axis = -std::min(2, mask.shape().rank()); axis < 0; ++axis) {
    const Dim size = mask.shape()[axis];
    if (size != 1 && !provably_equal(size, unmasked.shape()[axis])) return std::nullopt;
  }
  scores->mask = mask;
  return scores;
}

std::optional<Scores> masked_scores(const Term& term) {
  if (term.is(builtin::where)) {
    const auto is_hidden = [](const Term& value) {
      return value.shape() == Shape() && value.number() == -std::numeric_limits<double>::infinity();
    };
    if (is_hidden(term[2])) return with_mask(term[1], term[0]);
    std::optional<Scores> scores = is_hidden(term[1]) ? with_mask(term[2], term[0]) : std::nullopt;
    if (scores) scores->mask_hides = true;
    return scores;
  }
  if (!term.is(builtin::add)) return scaled_scores(term);
  const std::optional<Scores> scores = with_mask(term[0], term[1]);
  return scores ? scores : with_mask(term[1], term[0]);
}

std::optional<Term> logits_along_last_axis(const Term& weights) {
  if (weights.is(builtin::softmax)) {
    const int rank = weights.shape().rank();
    const bool is_last = normalize_axis(weights.attribute<std::int64_t>("axis"), rank) == rank - 1;
    return is_last ? std::optional(weights[0]) : std::nullopt;
  }
  const std::optional<Softmax> spelled = spelled_softmax(weights);
  return spelled && spelled->axis == -1 ? std::optional(spelled->logits) : std::nullopt;
}

}  // namespace

std::optional<Idiom> match_attention(const Term& term) {
  if (!is_matrix_product(term) || term.attribute<bool>("transpose_b")) return std::nullopt;
  // A dropout that is switched off leaves an identity on the weights.
  const std::optional<Term> logits = logits_along_last_axis(term[0].is(builtin::identity) ? term[0][0] : term[0]);
  const std::optional<Scores> scores = logits ? masked_scores(*logits) : std::nullopt;
  if (!scores) return std::nullopt;
  Ids inputs{scores->product[0].id(), scores->product[1].id(), term[1].id()};
  if (scores->factor) inputs.push_back(scores->factor->id());
  if (scores->mask) inputs.push_back(scores->mask->id());
  const bool keys_are_rows = scores->product.attribute<bool>("transpose_b");
  return Idiom{.inputs = std::move(inputs), .build = [scores = *scores, keys_are_rows](const Variables& in) {
                 const Variable query = scores.factor ? apply_op(scores.factor_op, {in[0], in[3]}) : in[0];
                 const Variable key = keys_are_rows ? in[1] : move_axis(in[1], -1, -2);
                 Variables operands{query, key, in[2]};
                 if (scores.mask) operands.push_back(scores.mask_hides ? logical_not(in.back()) : in.back());
                 // The op broadcasts the mask as the spelled-out formula does.
                 return apply_op("attention", operands, {{"scale", scores.scale}});
               }};
}

}  // namespace dodiff::idioms
