#include <cmath>

#include "ops/support/lines.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

constexpr double kEpsilon = 0.01;

Line softmax_of(const Lines& in) { return probabilities(in[0]); }

Line log_softmax_of(const Lines& in) {
  Line y = in[0];
  const double logarithm = log_total_exp(y);
  for (double& value : y) value -= logarithm;
  return y;
}

Line softmax_bp_of(const Lines& in) {
  Line y = in[0];
  const double mean = dot(in[0], in[1]);
  for (std::size_t i = 0; i < y.size(); ++i) y[i] *= in[1][i] - mean;
  return y;
}

Line log_softmax_bp_of(const Lines& in) {
  Line y = in[1];
  const double sum = total(y);
  for (std::size_t i = 0; i < y.size(); ++i) y[i] -= std::exp(in[0][i]) * sum;
  return y;
}

Line standardized(const Lines& in) {
  Line y = in[0];
  const double mean = average(y);
  const double deviation = std::sqrt(spread(y, 0) + kEpsilon);
  for (double& value : y) value = (value - mean) / deviation;
  return y;
}

// The Jacobian of `standardized`, entry by entry, times scale and gradient.
Line layer_norm_slopes(const Lines& in) {
  const Line z = standardized(in);
  const auto count = static_cast<double>(z.size());
  const double deviation = std::sqrt(spread(in[0], 0) + kEpsilon);
  Line slopes(z.size());
  for (std::size_t i = 0; i < z.size(); ++i) {
    for (std::size_t j = 0; j < z.size(); ++j) {
      slopes[i] += in[3][j] * in[1][j] * ((i == j ? 1 : 0) - (1 + z[i] * z[j]) / count) / deviation;
    }
  }
  return slopes;
}

// Adds rows for layer_norm and its backward op, whose `normalized` elements are the last axes from `axis` on.
void add_layer_norm(OpCases& cases, const Sizes& shape, std::int64_t axis, std::int64_t normalized,
                    const Sizes& affine) {
  const Attributes attributes{{"axis", axis}, {"epsilon", kEpsilon}};
  const auto matrices = [=](const Tensors& inputs) {
    Tensors result;
    for (const Tensor& input : inputs) {
      const Tensor full = tabulate(shape, [&](const Sizes& i) { return at(input, i); });
      result.push_back(full.reshaped({full.element_count() / normalized, normalized}));
    }
    return result;
  };
  const auto forward = [=](const Tensors& in) -> Tensors {
    const Tensor z = along(1, standardized)(matrices(in))[0].reshaped(shape);
    return {tabulate(shape, [&](const Sizes& i) { return at(z, i) * at(in[1], i) + at(in[2], i); })};
  };
  const auto backward = [=](const Tensors& in) -> Tensors {
    const Tensor z = along(1, standardized)(matrices(in))[0].reshaped(shape);
    Tensor places = Tensor::zeros(float64, affine);
    for (std::int64_t i = 0; i < places.element_count(); ++i) places.data<double>()[i] = static_cast<double>(i);
    const Tensor of_scale = Tensor::zeros(float64, affine);
    const Tensor of_bias = Tensor::zeros(float64, affine);
    for_each_index(shape, [&](const Sizes& i) {
      const auto place = static_cast<std::int64_t>(at(places, i));
      of_scale.data<double>()[place] += at(in[3], i) * at(z, i);
      of_bias.data<double>()[place] += at(in[3], i);
    });
    return {along(1, layer_norm_slopes)(matrices(in))[0].reshaped(shape), of_scale, of_bias};
  };
  cases.push_back({"layer_norm", {reals(shape), reals(affine), reals(affine)}, attributes, forward});
  cases.push_back({"layer_norm_bp", {reals(shape), reals(affine), reals(affine), reals(shape)}, attributes, backward});
}

// For x [rows, columns], by the Jacobian's entries.
OpCase rms_norm_bp_case(const Sizes& shape, const Sizes& scale) {
  const auto reference = [=](const Tensors& in) -> Tensors {
    const auto count = static_cast<double>(shape[1]);
    const Tensor roots =
        fold_lines(in[0], {1}, true, [&](const Line& x) { return std::sqrt(dot(x, x) / count + kEpsilon); });
    const auto z = [&](const Sizes& i) { return at(in[0], i) / at(roots, i); };
    const Tensor of_x = tabulate(shape, [&](const Sizes& i) {
      double slope = 0;
      for (Sizes j{i[0], 0}; j[1] < shape[1]; ++j[1]) {
        slope += at(in[2], j) * at(in[1], j) * ((i == j ? 1 : 0) - z(i) * z(j) / count) / at(roots, i);
      }
      return slope;
    });
    const Tensor terms = tabulate(shape, [&](const Sizes& i) { return at(in[2], i) * z(i); });
    return {of_x, fold_lines(terms, {scale.back() == 1 ? 1 : 0}, true, total).reshaped(scale)};
  };
  return {"rms_norm_bp", {reals(shape), reals(scale), reals(shape)}, {{"epsilon", kEpsilon}}, reference};
}

// For x [batch, channels, length].
OpCase group_norm_case(const Sizes& shape, std::int64_t groups) {
  const auto reference = [=](const Tensors& in) -> Tensors {
    const Tensor lines = in[0].reshaped({shape[0] * groups, shape[1] / groups * shape[2]});
    const Tensor z = along(1, standardized)({lines})[0].reshaped(shape);
    return {tabulate(shape, [&](const Sizes& i) { return at(z, i) * at(in[1], {i[1]}) + at(in[2], {i[1]}); })};
  };
  return {.op = "group_norm",
          .inputs = {reals(shape), reals({shape[1]}), reals({shape[1]})},
          .attributes = {{"groups", groups}, {"epsilon", kEpsilon}},
          .reference = reference};
}

OpCases normalization_cases() {
  OpCases cases;
  // Long rows, short rows side by side, and columns with a remainder.
  for (const auto& [shape, axis] :
       std::vector<std::pair<Sizes, std::int64_t>>{{{2, 53}, -1}, {{19, 3}, 1}, {{2, 3, 19}, 1}}) {
    const Attributes attributes{{"axis", axis}};
    cases.push_back({"softmax", {reals(shape)}, attributes, along(axis, softmax_of)});
    cases.push_back({"log_softmax", {reals(shape)}, attributes, along(axis, log_softmax_of)});
    cases.push_back({"softmax_bp", {reals(shape, 0, 0.5), reals(shape)}, attributes, along(axis, softmax_bp_of)});
    cases.push_back(
        {"log_softmax_bp", {reals(shape, -4, -1), reals(shape)}, attributes, along(axis, log_softmax_bp_of)});
  }
  cases.push_back(rms_norm_bp_case({7, 19}, {19}));
  cases.push_back(rms_norm_bp_case({3, 4}, {3, 1}));
  add_layer_norm(cases, {7, 19}, -1, 19, {19});
  add_layer_norm(cases, {2, 3, 4}, 1, 12, {1, 3, 4});
  add_layer_norm(cases, {3, 3, 4}, -1, 4, {3, 1});
  // Large enough to be shared among threads.
  cases.push_back({"softmax", {reals({180, 53})}, {{"axis", -1}}, along(-1, softmax_of)});
  add_layer_norm(cases, {370, 19}, -1, 19, {19});
  cases.push_back(group_norm_case({2, 8, 1050}, 2));
  return cases;
}

const OpRows kRows("normalization", normalization_cases);

}  // namespace
}  // namespace dodiff::testing
