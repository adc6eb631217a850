#include "base/sizes.hpp"
#include "dodiff/ops/attention.hpp"
#include "transforms/idioms/term.hpp"

// x * cosines + concatenate(-second half of x, first half of x) * sines, along the last axis.
namespace dodiff::idioms {
namespace {

bool is_last_axis(std::int64_t axis, const Term& of) { return axis == -1 || axis == of.shape().rank() - 1; }

// Whether the term is the first or the second half of x, whose last size is static.
bool is_half_of(const Term& term, const Term& x, bool is_second) {
  const std::int64_t size = x.shape()[-1].size();
  if (!term.shape().has_rank() || term.shape()[-1] * 2 != size) return false;
  if (term.is(builtin::split) || term.is(builtin::split_sizes)) {
    return term[0] == x && term.output_count() == 2 && term.output_index() == (is_second ? 1U : 0U);
  }
  if (!term.is(builtin::slice) || term[0] != x) return false;
  const std::optional<Sizes> axes = term.integers("axes");
  const std::optional<Sizes> starts = term.integers("starts");
  const std::optional<Sizes> steps = term.integers("steps");
  if (!axes || axes->size() != 1 || !is_last_axis(axes->front(), x) || (steps != Sizes{} && steps != Sizes{1}))
    return false;
  return is_second ? starts == Sizes{size / 2} || starts == Sizes{-size / 2} : starts == Sizes{0};
}

bool is_turned(const Term& term, const Term& x) {
  return term.is(builtin::concatenate) && term.operand_count() == 2 && x.shape().has_rank() && x.shape().rank() > 0 &&
         x.shape()[-1].is_static() && is_last_axis(term.attribute<std::int64_t>("axis"), x) &&
         term[0].is(builtin::negative) && is_half_of(term[0][0], x, true) && is_half_of(term[1], x, false);
}

bool is_table_for(const Term& term, const Term& x) {
  return term.type().dtype == x.type().dtype && term.shape().has_rank() && term.shape().rank() > 0 &&
         term.shape()[-1] == x.shape()[-1];
}

std::optional<Idiom> match_terms(const Term& straight, const Term& crossed) {
  for (const auto& [x, cosines] : straight.either_order()) {
    for (const auto& [turned, sines] : crossed.either_order()) {
      if (!is_turned(turned, x) || !is_table_for(cosines, x) || !is_table_for(sines, x)) continue;
      return Idiom{.inputs = {x.id(), cosines.id(), sines.id()},
                   .build = [](const Variables& in) { return rotary_embedding(in[0], in[1], in[2]); }};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Idiom> match_rotary_embedding(const Term& term) {
  if (!term.is(builtin::add) || !term[0].is(builtin::multiply) || !term[1].is(builtin::multiply)) return std::nullopt;
  const std::optional<Idiom> idiom = match_terms(term[0], term[1]);
  return idiom ? idiom : match_terms(term[1], term[0]);
}

}  // namespace dodiff::idioms
