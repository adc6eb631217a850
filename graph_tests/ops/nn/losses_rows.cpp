#include <cmath>
#include <string>

#include "ops/support/lines.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

Tensor reduced(const Tensor& terms, const std::string& reduction) {
  return reduction == "none" ? terms : fold_lines(terms, {}, false, reduction == "sum" ? total : average);
}

// A tensor with one element for each line of `logits` along `axis`, made to broadcast against them.
Tensor beside(const Tensor& logits, std::int64_t axis, const Tensor& tensor) {
  Sizes shape = logits.shape();
  shape[axis < 0 ? axis + logits.rank() : axis] = 1;
  return tensor.reshaped(shape);
}

OpCase cross_entropy_case(const Sizes& shape, const Tensor& labels, std::int64_t axis, const std::string& reduction) {
  const bool classes = is_integer(labels.dtype());
  const auto terms = [classes](const Lines& in) {
    Line result = probabilities(in[0]);
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double indicator = in[1][i] == static_cast<double>(i) ? 1 : 0;
      result[i] = -std::log(result[i]) * (classes ? indicator : in[1][i]);
    }
    return result;
  };
  return {.op = "cross_entropy",
          .inputs = {reals(shape), labels},
          .attributes = {{"axis", axis}, {"reduction", reduction}},
          .reference = [=](const Tensors& in) -> Tensors {
            const Tensor all = along(axis, terms)({in[0], classes ? beside(in[0], axis, in[1]) : in[1]})[0];
            return {reduced(fold_lines(all, {axis}, false, total), reduction)};
          }};
}

OpCase backward_case(const Sizes& shape, const Tensor& labels, std::int64_t axis) {
  const auto slopes = [](const Lines& in) {
    Line result = probabilities(in[0]);
    result[static_cast<std::size_t>(in[1][0])] -= 1;
    for (double& value : result) value *= in[2][0];
    return result;
  };
  return {.op = "cross_entropy_bp",
          .inputs = {reals(shape), labels, reals(labels.shape())},
          .attributes = {{"axis", axis}},
          .reference = [=](const Tensors& in) {
            return along(axis, slopes)({in[0], beside(in[0], axis, in[1]), beside(in[0], axis, in[2])});
          }};
}

OpCase squared_error_case(const Sizes& target, const std::string& reduction) {
  return {.op = "mean_squared_error",
          .inputs = {reals({4, 3}), reals(target)},
          .attributes = {{"reduction", reduction}},
          .reference = [=](const Tensors& in) -> Tensors {
            const auto term = [&](const Sizes& i) { return std::pow(at(in[0], i) - at(in[1], i), 2); };
            return {reduced(tabulate({4, 3}, term), reduction)};
          }};
}

OpCases loss_cases() {
  return {
      cross_entropy_case({17, 10}, integers({17}, 0, 10), -1, "mean"),
      cross_entropy_case({2, 53}, integers({2}, 0, 53, uint8), 1, "none"),
      cross_entropy_case({2, 3, 19}, integers({2, 19}, 0, 3, int32), 1, "sum"),
      cross_entropy_case({4}, integers({}, 0, 4), 0, "none"),
      cross_entropy_case({3, 4}, reals({3, 4}, 0.1, 0.5), -1, "mean"),
      cross_entropy_case({3, 4}, reals({3, 4}, 0.1, 0.5), 0, "none"),
      backward_case({17, 10}, integers({17}, 0, 10), -1),
      backward_case({2, 53}, integers({2}, 0, 53, int16), -1),
      backward_case({2, 3, 19}, integers({2, 19}, 0, 3), 1),
      squared_error_case({4, 3}, "mean"),
      squared_error_case({3}, "sum"),
      squared_error_case({4, 3}, "none"),
  };
}

const OpRows kRows("losses", loss_cases);

}  // namespace
}  // namespace dodiff::testing
