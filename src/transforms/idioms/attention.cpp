#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/shape_rules.hpp"
#include "transforms/idioms/term.hpp"

// matmul(softmax(scores), value), where the scores are a matmul, perhaps scaled, and then perhaps masked a few times.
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

std::optional<Scores> scaled_by(const Term& product, const BuiltinOp& op, const Term& factor) {
  if (!is_matrix_product(product) || !is_scalar_beside(factor, product)) return std::nullopt;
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
  if (std::optional<Scores> scores = scaled_scores(term); scores || depth == 0) return scores;
  for (const auto& [unmasked, masking] : readings_of(term)) {
    std::optional<Scores> scores = masked_scores(unmasked.without_identity(), depth - 1);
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

// `in` has the product's operands and the value, and then the terms of `scores` in their order.
Variable fused_attention(const Scores& scores, bool keys_are_rows, bool zeroes_nan, const Variables& in) {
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
  return apply_op("attention", operands, {{"scale", scores.scale}, {"zeroes_nan", zeroes_nan}});
}

}  // namespace

std::optional<Idiom> match_attention(const Term& term) {
  if (!is_matrix_product(term) || term.attribute<bool>("transpose_b")) return std::nullopt;
  const Term guarded = without_conversions(term[0]);
  const bool zeroes_nan = is_nan_guard(guarded);
  const std::optional<Term> logits = logits_along_last_axis(zeroes_nan ? without_conversions(guarded[2]) : guarded);
  const std::optional<Scores> scores = logits ? masked_scores(without_conversions(*logits)) : std::nullopt;
  if (!scores || scores->product.type().dtype != term.type().dtype) return std::nullopt;
  Ids inputs{scores->product[0].id(), scores->product[1].id(), term[1].id()};
  if (scores->factor) inputs.push_back(scores->factor->id());
  for (const Masking& masking : scores->maskings) {
    inputs.push_back(masking.mask.id());
    if (masking.fill) inputs.push_back(masking.fill->id());
  }
  const bool keys_are_rows = scores->product.attribute<bool>("transpose_b");
  return Idiom{.inputs = std::move(inputs),
               .build = [scores = *scores, keys_are_rows, zeroes_nan](const Variables& in) {
                 return fused_attention(scores, keys_are_rows, zeroes_nan, in);
               }};
}

}  // namespace dodiff::idioms
