#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/shape_rules.hpp"
#include "transforms/idioms/term.hpp"

// matmul(softmax(scores), value), where the scores are a matmul, perhaps scaled, capped and then masked a few times,
// and the weights may pass through dropout.
// The masks and the operands are taken as they are: the compiler looks into them once it knows their sizes.
namespace dodiff::idioms {
namespace {

constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

struct Masking {
  enum class Kind : std::uint8_t { add, fill_if_true, fill_if_false };
  Kind kind;
  Term mask;
  // A single number. If there is none, it is -inf.
  std::optional<Term> fill{};
};

struct Scores {
  Term product;
  double scale = 1;
  double cap = 0;
  // A scalar that is computed, as from the query's shape, and the op that applies it.
  std::optional<Term> factor{};
  std::string_view factor_op{};
  std::vector<Masking> maskings{};
};

bool holds_matrices(const Term& term) { return term.shape().has_rank() && term.shape().rank() >= 2; }

bool is_matrix_product(const Term& term) {
  return term.is(builtin::matmul) && !term.attribute<bool>("transpose_a") && holds_matrices(term[0]) &&
         holds_matrices(term[1]);
}

// One element, which adds no axis to `other`.
bool is_scalar_beside(const Term& term, const Term& other) {
  return term.shape().is_static() && other.shape().has_rank() && term.shape().element_count() == 1 &&
         term.shape().rank() <= other.shape().rank();
}

// Models in a half type do their softmax in float32.
Term without_conversions(Term term) {
  for (int count = 0; count < 4; ++count) {
    const bool converts =
        term.is(builtin::cast) && computing_type(term[0].type().dtype) == computing_type(term.type().dtype);
    term = converts ? term[0] : term.without_identity();
  }
  return term;
}

// `scores`, multiplied or divided by a scalar.
std::optional<Scores> scaled_by(std::optional<Scores> scores, const BuiltinOp& op, const Term& factor) {
  if (!scores || !is_scalar_beside(factor, scores->product)) return std::nullopt;
  if (const std::optional<double> number = factor.number()) {
    scores->scale = &op == &builtin::divide ? scores->scale / *number : scores->scale * *number;
    return std::isnormal(scores->scale) && scores->scale > 0 ? scores : std::nullopt;
  }
  if (scores->factor) return std::nullopt;
  scores->factor = factor;
  scores->factor_op = op.name();
  return scores;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
std::optional<Scores> scaled_scores(const Term& term, int depth = 2) {
  if (is_matrix_product(term)) return Scores{.product = term};
  if (depth == 0) return std::nullopt;
  if (term.is(builtin::divide)) return scaled_by(scaled_scores(term[0], depth - 1), builtin::divide, term[1]);
  if (!term.is(builtin::multiply)) return std::nullopt;
  for (const auto& [scores, factor] : term.either_order()) {
    if (auto found = scaled_by(scaled_scores(scores, depth - 1), builtin::multiply, factor)) return found;
  }
  return std::nullopt;
}

// Scaled scores, or a number times their tanh.
std::optional<Scores> unmasked_scores(const Term& term) {
  if (std::optional<Scores> scores = scaled_scores(term); scores || !term.is(builtin::multiply)) return scores;
  for (const auto& [share, limit] : term.either_order()) {
    const double cap = limit.number().value_or(0);
    if (!share.is(builtin::tanh) || !(cap > 1e-6 && cap < 1e6)) continue;
    std::optional<Scores> scores = scaled_by(scaled_scores(share[0]), builtin::multiply, limit);
    if (scores) scores->cap = cap;
    return scores;
  }
  return std::nullopt;
}

// Whether the mask has several rows or columns where the product certainly has one.
bool widens(const Term& mask, const Term& product) {
  for (int axis = -std::min(2, mask.shape().rank()); axis < 0; ++axis) {
    if (product.shape()[axis] == 1 && provably_different(mask.shape()[axis], 1)) return true;
  }
  return false;
}

std::vector<std::pair<Term, Masking>> readings_of(const Term& term) {
  using enum Masking::Kind;
  if (term.is(builtin::add)) return {{term[0], {add, term[1]}}, {term[1], {add, term[0]}}};
  if (!term.is(builtin::where)) return {};
  std::vector<std::pair<Term, Masking>> readings;
  for (const std::size_t side : {1, 2}) {
    const Term fill = term[3 - side];
    if (!is_scalar_beside(fill, term[side])) continue;
    readings.emplace_back(
        term[side], Masking{side == 1 ? fill_if_false : fill_if_true, term[0],
                            fill.without_identity().number() == kHiddenScore ? std::nullopt : std::optional(fill)});
  }
  return readings;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
std::optional<Scores> masked_scores(const Term& term, int depth = 3) {
  if (std::optional<Scores> scores = unmasked_scores(term); scores || depth == 0) return scores;
  for (const auto& [unmasked, masking] : readings_of(term)) {
    std::optional<Scores> scores = masked_scores(without_conversions(unmasked), depth - 1);
    const Term& mask = masking.mask;
    if (!scores || !mask.shape().has_rank() || widens(mask, scores->product)) continue;
    if (masking.kind == Masking::Kind::add && mask.type().dtype != unmasked.type().dtype) continue;
    scores->maskings.push_back(masking);
    return scores;
  }
  return std::nullopt;
}

std::optional<Term> logits_along_last_axis(const Term& weights) {
  if (weights.is(builtin::softmax) && weights.shape().has_rank()) {
    const int rank = weights.shape().rank();
    const bool is_last = normalize_axis(weights.attribute<std::int64_t>("axis"), rank) == rank - 1;
    return is_last ? std::optional(weights[0]) : std::nullopt;
  }
  const std::optional<Softmax> spelled = spelled_softmax(weights);
  return spelled && spelled->axis == -1 ? std::optional(spelled->logits) : std::nullopt;
}

// where(is_nan(weights), 0, weights), which PyTorch adds for queries that see no key.
bool is_nan_guard(const Term& term) {
  return term.is(builtin::where) && term[0].is(builtin::is_nan) && term[0][0] == term[2] && term[1].number() == 0 &&
         is_scalar_beside(term[1], term[2]);
}

// The op's two optional inputs, as the maskings so far make them.
class JoinedMasks {
 public:
  explicit JoinedMasks(DType dtype) : dtype_(dtype) {}

  void add(const Variable& bias) {
    if (!mask_.defined()) {
      mask_ = bias;
    } else {
      mask_ = mask_.dtype() == boolean ? where(mask_, bias, number(bias, kHiddenScore)) : mask_ + bias;
    }
  }

  void hide_unless(const Variable& seen) {
    if (!mask_.defined()) {
      mask_ = seen;
    } else {
      mask_ = mask_.dtype() == boolean ? logical_and(mask_, seen) : where(seen, mask_, number(seen, kHiddenScore));
    }
  }

  void fill_unless(const Variable& kept, const Variable& fill) {
    if (!mask_.defined() || mask_.dtype() == boolean) add(number(fill, 0));
    mask_ = where(kept, mask_, fill);
    kept_ = kept_.defined() ? logical_and(kept_, kept) : kept;
  }

  const Variable& mask() const { return mask_; }
  const Variable& kept() const { return kept_; }

 private:
  Variable number(const Variable& beside, double value) const {
    return beside.graph().constant(Tensor::full(dtype_, {}, value));
  }

  DType dtype_;
  Variable mask_;
  Variable kept_;
};

// The spelling would broadcast a single query or key against the mask, which the op does not. So unless the sizes are
// known to suit, that is done here. It vanishes once they are known.
Variable with_rows_for(const Variable& x, const Variable& mask, int axis) {
  if (mask.rank() < -axis || mask.shape()[axis] == 1 || provably_equal(mask.shape()[axis], x.shape()[-2])) return x;
  if (x.shape()[-2].is_static() && x.shape()[-2] != 1) return x;
  const Variable rows = ops::size_along(x, -2);
  const Variable wanted = where(equal(rows, 1), ops::size_along(mask, axis), rows);
  return broadcast_to(x, concatenate({ops::sizes_between(x, 0, x.rank() - 2), wanted, ops::size_along(x, -1)}));
}

// The node that drops weights. The fused op gets what that node makes of ones.
struct Dropping {
  std::string_view op;
  std::size_t other_operands;
  Attributes attributes{};
};

std::optional<Dropping> dropping_in(const Term& term) {
  if (term.is(builtin::dropout)) return Dropping{builtin::dropout.name(), 2};
  if (!term.is(builtin::dropout_layer) || term.operand_count() != 2) return std::nullopt;
  return Dropping{builtin::dropout_layer.name(),
                  1,
                  {{"rate", term.attribute<double>("rate")},
                   {"training", term.attribute<bool>("training")},
                   {"stream", term.attribute<std::int64_t>("stream")}}};
}

// The weights' factors, from the query, the key, the value and the masks. Only the shape of the scores is computed.
Variable dropout_factors(const Dropping& dropping, const Variables& operands, Variables::const_iterator others) {
  Variable scores = matmul(operands[0], operands[1], {.transpose_b = true});
  if (operands.size() > 3) scores += cast(operands[3], scores.dtype());
  Variables inputs{ones_like(scores)};
  std::copy_n(others, dropping.other_operands, std::back_inserter(inputs));
  return apply_op(dropping.op, inputs, dropping.attributes);
}

struct SpelledAttention {
  Scores scores;
  std::optional<Dropping> dropping;
  bool keys_are_rows;
  bool zeroes_nan;
};

// `in` has the product's operands and the value, the terms of the scores in their order, and dropout's other operands.
Variable fused_attention(const SpelledAttention& spelled, Variables in) {
  const auto& [scores, dropping, keys_are_rows, zeroes_nan] = spelled;
  // Some parts may be in a half type and others in float32, which dropout's factors need too.
  const DType dtype = in[2].dtype();
  const auto own_end = in.end() - static_cast<std::ptrdiff_t>(dropping ? dropping->other_operands : 0);
  if (dropping ||
      std::any_of(in.begin(), own_end, [&](const Variable& x) { return x.dtype() != boolean && x.dtype() != dtype; })) {
    std::transform(in.begin(), own_end, in.begin(),
                   [](const Variable& x) { return is_half(x.dtype()) ? cast(x, float32) : x; });
  }
  auto next = in.begin() + 3;
  Variables operands{scores.factor ? apply_op(scores.factor_op, {in[0], *next++}) : in[0],
                     keys_are_rows ? in[1] : move_axis(in[1], -1, -2), in[2]};
  JoinedMasks masks(in[0].dtype());
  for (const Masking& masking : scores.maskings) {
    const Variable mask = masking.kind == Masking::Kind::fill_if_true ? logical_not(*next++) : *next++;
    if (masking.kind == Masking::Kind::add) {
      masks.add(mask);
    } else if (masking.fill) {
      masks.fill_unless(mask, *next++);
    } else {
      masks.hide_unless(mask);
    }
  }
  if (const Variable& mask = masks.mask(); mask.defined()) {
    operands = {with_rows_for(operands[0], mask, -2), with_rows_for(operands[1], mask, -1), in[2], mask};
  }
  if (masks.kept().defined()) operands.push_back(masks.kept());
  if (dropping) operands.push_back(dropout_factors(*dropping, operands, next));
  const Variable result = apply_op("attention", operands,
                                   {{"scale", scores.scale},
                                    {"zeroes_nan", zeroes_nan},
                                    {"cap", scores.cap},
                                    {"has_factors", dropping.has_value()}});
  return result.dtype() == dtype ? result : cast(result, dtype);
}

}  // namespace

std::optional<Idiom> match_attention(const Term& term) {
  if (!is_matrix_product(term) || term.attribute<bool>("transpose_b")) return std::nullopt;
  const Term weights = without_conversions(term[0]);
  const std::optional<Dropping> dropping = dropping_in(weights);
  const Term guarded = dropping ? without_conversions(weights[0]) : weights;
  const bool zeroes_nan = is_nan_guard(guarded);
  const std::optional<Term> logits = logits_along_last_axis(zeroes_nan ? without_conversions(guarded[2]) : guarded);
  const std::optional<Scores> scores = logits ? masked_scores(without_conversions(*logits)) : std::nullopt;
  if (!scores || computing_type(scores->product.type().dtype) != computing_type(term.type().dtype)) return std::nullopt;
  Ids inputs{scores->product[0].id(), scores->product[1].id(), term[1].id()};
  if (scores->factor) inputs.push_back(scores->factor->id());
  for (const Masking& masking : scores->maskings) {
    inputs.push_back(masking.mask.id());
    if (masking.fill) inputs.push_back(masking.fill->id());
  }
  for (std::size_t i = 1; dropping && i <= dropping->other_operands; ++i) inputs.push_back(weights[i].id());
  const SpelledAttention spelled{*scores, dropping, scores->product.attribute<bool>("transpose_b"), zeroes_nan};
  return Idiom{.inputs = std::move(inputs),
               .build = [spelled](const Variables& in) { return fused_attention(spelled, in); }};
}

}  // namespace dodiff::idioms
