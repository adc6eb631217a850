#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/support/lines.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

struct Problem {
  Sizes batch{};
  Sizes query{};
  Sizes key{};
  Sizes value{};
  Tensor mask{};
  bool causal = false;
  Line scale{};
  std::string alignment = "first_key";
  Tensor kept{};
  double cap = 0;
  Tensor factors{};

  std::int64_t queries() const { return query.end()[-2]; }
  std::int64_t shift() const {
    return alignment == "last_key" ? std::max<std::int64_t>(key.end()[-2] - queries(), 0) : 0;
  }
  double factor() const { return scale.empty() ? 1 / std::sqrt(static_cast<double>(query.back())) : scale[0]; }
};

Sizes joined(Sizes batch, std::int64_t row, std::int64_t column) {
  batch.insert(batch.end(), {row, column});
  return batch;
}

// a b, where either may be transposed, with every batch axis.
Tensor multiplied(const Sizes& batch, const Tensor& a, bool swap_a, const Tensor& b, bool swap_b, double factor = 1) {
  const auto size = [](const Tensor& x, bool last) { return x.shape().end()[last ? -1 : -2]; };
  return tabulate(joined(batch, size(a, swap_a), size(b, !swap_b)), [&](const Sizes& index) {
    const Sizes head(index.begin(), index.end() - 2);
    const std::int64_t i = index.end()[-2];
    const std::int64_t j = index.back();
    double sum = 0;
    for (std::int64_t k = 0; k < size(a, !swap_a); ++k) {
      sum += at(a, swap_a ? joined(head, k, i) : joined(head, i, k)) *
             at(b, swap_b ? joined(head, j, k) : joined(head, k, j));
    }
    return sum * factor;
  });
}

// The last input before the factors, or an earlier one.
const Tensor& last_mask(const Problem& p, const Tensors& in, int earlier = 0) {
  return in.end()[(p.factors.defined() ? -2 : -1) - earlier];
}

Tensor where_kept(const Problem& p, const Tensors& in, const Tensor& x) {
  return tabulate(x.shape(),
                  [&](const Sizes& i) { return !p.kept.defined() || at(last_mask(p, in), i) != 0 ? at(x, i) : 0; });
}

Tensor with_factors(const Problem& p, const Tensors& in, const Tensor& x) {
  return tabulate(x.shape(), [&](const Sizes& i) { return at(x, i) * (p.factors.defined() ? at(in.back(), i) : 1); });
}

Tensor capped_products(const Problem& p, const Tensors& in) {
  const Tensor x = multiplied(p.batch, in[0], false, in[1], true, p.factor());
  return tabulate(x.shape(),
                  [&](const Sizes& i) { return p.cap == 0 ? at(x, i) : p.cap * std::tanh(at(x, i) / p.cap); });
}

Tensor weights_of(const Problem& p, const Tensors& in) {
  const Tensor products = where_kept(p, in, capped_products(p, in));
  const Tensor scores = tabulate(products.shape(), [&](const Sizes& i) {
    const Tensor& mask = last_mask(p, in, p.kept.defined() ? 1 : 0);
    const bool flags = p.mask.defined() && p.mask.dtype() == boolean;
    if ((p.causal && i.back() > i.end()[-2] + p.shift()) || (flags && at(mask, i) == 0)) {
      return -std::numeric_limits<double>::infinity();
    }
    return at(products, i) + (p.mask.defined() && !flags ? at(mask, i) : 0);
  });
  return along(-1, [](const Lines& lines) { return probabilities(lines[0]); })({scores})[0];
}

Tensors gradients_of(const Problem& p, const Tensors& in) {
  const Tensor weights = weights_of(p, in);
  const Tensor at_scores = along(-1, [](const Lines& lines) {
    Line result = lines[0];
    const double mean = dot(lines[0], lines[1]);
    for (std::size_t i = 0; i < result.size(); ++i) result[i] *= lines[1][i] - mean;
    return result;
  })({weights, with_factors(p, in, multiplied(p.batch, in[3], false, in[2], true))})[0];
  const Tensor products = capped_products(p, in);
  const Tensor slopes =
      where_kept(p, in, tabulate(at_scores.shape(), [&](const Sizes& i) {
                   return at(at_scores, i) * (p.cap == 0 ? 1 : 1 - std::pow(at(products, i) / p.cap, 2));
                 }));
  return {multiplied(p.batch, slopes, false, in[1], false, p.factor()),
          multiplied(p.batch, slopes, true, in[0], false, p.factor()),
          multiplied(p.batch, with_factors(p, in, weights), true, in[3], false)};
}

void add_problem(OpCases& cases, const Problem& p) {
  const Attributes attributes{{"causal", p.causal},
                              {"scale", p.scale},
                              {"alignment", p.alignment},
                              {"cap", p.cap},
                              {"has_factors", p.factors.defined()}};
  Tensors inputs{reals(p.query, -1, 1), reals(p.key, -1, 1), reals(p.value, -1, 1)};
  if (p.mask.defined()) inputs.push_back(p.mask);
  if (p.kept.defined()) inputs.push_back(p.kept);
  if (p.factors.defined()) inputs.push_back(p.factors);
  cases.push_back({"attention", inputs, attributes, [p](const Tensors& in) -> Tensors {
                     return {multiplied(p.batch, with_factors(p, in, weights_of(p, in)), false, in[2], false)};
                   }});
  inputs.insert(inputs.begin() + 3, reals(joined(p.batch, p.queries(), p.value.back()), -1, 1));
  cases.push_back({.op = "attention_bp",
                   .inputs = inputs,
                   .attributes = attributes,
                   .reference = [p](const Tensors& in) { return gradients_of(p, in); },
                   .order = 1});
}

void add_rotary(OpCases& cases, const Sizes& result, const Sizes& x, const Sizes& table, bool interleaved,
                bool transposed) {
  const auto reference = [=](const Tensors& in) -> Tensors {
    const std::int64_t pairs = x.back() / 2;
    return {tabulate(result, [&](const Sizes& i) {
      const bool is_first = interleaved ? i.back() % 2 == 0 : i.back() < pairs;
      Sizes partner = i;
      partner.back() += (is_first ? 1 : -1) * (interleaved ? 1 : pairs);
      const auto entry = [&](const Tensor& values, Sizes index) {
        if (table.back() == pairs) index.back() = interleaved ? index.back() / 2 : index.back() % pairs;
        return at(values, index);
      };
      const double sine = entry(in[2], transposed ? partner : i) * (is_first == transposed ? 1 : -1);
      return at(in[0], i) * entry(in[1], i) + at(in[0], partner) * sine;
    })};
  };
  cases.push_back({"rotary_embedding",
                   {reals(x), reals(table), reals(table)},
                   {{"interleaved", interleaved}, {"transposed", transposed}},
                   reference});
}

OpCases attention_cases() {
  OpCases cases;
  add_problem(cases, {.query = {3, 4}, .key = {5, 4}, .value = {5, 2}});
  add_problem(cases, {.batch = {2}, .query = {2, 19, 2}, .key = {2, 21, 2}, .value = {21, 3}, .causal = true});
  add_problem(
      cases,
      {.batch = {2, 3}, .query = {3, 4, 2}, .key = {2, 1, 2, 2}, .value = {2, 3}, .mask = booleans({2, 1, 4, 2})});
  add_problem(cases, {.batch = {2},
                      .query = {5, 2},
                      .key = {3, 2},
                      .value = {3, 2},
                      .mask = reals({2, 1, 3}),
                      .causal = true,
                      .scale = {0.3}});
  add_problem(
      cases,
      {.batch = {2}, .query = {2, 3, 2}, .key = {7, 2}, .value = {7, 2}, .causal = true, .alignment = "last_key"});
  add_problem(cases, {.query = {4, 2}, .key = {2, 2}, .value = {2, 2}, .causal = true, .alignment = "last_key"});
  add_problem(cases, {.batch = {2},
                      .query = {2, 3, 2},
                      .key = {4, 2},
                      .value = {4, 2},
                      .mask = reals({3, 4}, -1, 1),
                      .cap = 0.5,
                      .factors = reals({2, 1, 4}, -1, 1)});
  add_problem(cases, {.batch = {2},
                      .query = {2, 4, 2},
                      .key = {3, 2},
                      .value = {3, 2},
                      .mask = reals({3}),
                      .kept = booleans({2, 4, 3})});
  add_rotary(cases, {2, 3, 10}, {2, 3, 10}, {3, 5}, false, false);
  add_rotary(cases, {2, 3, 4}, {2, 1, 4}, {3, 4}, false, true);
  add_rotary(cases, {3, 6}, {3, 6}, {6}, true, false);
  add_rotary(cases, {4}, {4}, {2}, true, true);
  for (const std::int64_t total : {3, 7}) {
    cases.push_back(
        {"cache_growth", {longs({1}, {total}), longs({1}, {5}), longs({1}, {2})}, {}, [](const Tensors& in) -> Tensors {
           return {tabulate({1}, [&](const Sizes& i) { return std::max(at(in[0], i) - at(in[1], i), 0.0); }, int64)};
         }});
  }
  return cases;
}

const OpRows kRows("attention", attention_cases);

}  // namespace
}  // namespace dodiff::testing
