#include "dodiff/ops/lrn.hpp"

#include <algorithm>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "kernels/normalize/lrn.hpp"
#include "ops/index/indexing_rules.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

// The shape rule of an op whose attributes `reaches` count elements along "axis".
TensorTypes infer_along_axis(const InferContext& op, std::initializer_list<const char*> reaches) {
  require_floating(op, 0);
  for (const char* name : reaches) size_attribute(op, name);
  check_axis(op);
  return {op.type(0)};
}

kernels::Neighbourhood neighbourhood(const KernelContext& op, std::int64_t below, std::int64_t above) {
  return {.dtype = op.dtype(0),
          .sizes = op.sizes(0),
          .axis = normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank()),
          .below = below,
          .above = above};
}

std::int64_t reach_above(std::int64_t radius, bool even) {
  return even && radius < std::numeric_limits<std::int64_t>::max() ? radius + 1 : radius;
}

kernels::Neighbourhood lrn_window(const KernelContext& op) {
  const auto radius = op.attribute<std::int64_t>("radius");
  return neighbourhood(op, radius, reach_above(radius, op.attribute<bool>("even")));
}

kernels::LrnConstants lrn_constants(const OpContext& op) {
  return {op.attribute<double>("bias"), op.attribute<double>("alpha"), op.attribute<double>("beta")};
}

Variable window_sum(const Variable& x, const Attribute& axis, const Attribute& below, const Attribute& above) {
  return apply_op("window_sum", {x}, {{"axis", axis}, {"below", below}, {"above", above}});
}

Variables decompose_lrn_bp(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable& gradient = op.input(1);
  const auto [bias, alpha, beta] = lrn_constants(op);
  const Attribute& axis = op.attribute("axis");
  const Attribute& radius = op.attribute("radius");
  const bool even = op.attribute<bool>("even");
  const Attribute reach = radius.kind() == AttributeKind::integer
                              ? Attribute(reach_above(radius.as<std::int64_t>(), even))
                              : Attribute(as_variable(op.graph(), radius) + (even ? 1 : 0));
  const Variable base = bias + alpha * window_sum(square(x), axis, radius, reach);
  const Variable factor = pow(base, -beta);
  const Variable through_others = window_sum(chain(gradient, x * factor / base), axis, reach, radius);
  return {chain(gradient, factor) + chain(-2 * alpha * beta, chain(x, through_others))};
}

void sparsity_of_window_sum(const SparsityContext& op) {
  const auto [outer, size, inner] = around_axis(op.sizes(0), op.attribute<std::int64_t>("axis"));
  const auto below = op.attribute<std::int64_t>("below");
  const auto above = op.attribute<std::int64_t>("above");
  for (std::int64_t element = 0; element < outer * size * inner; ++element) {
    const std::int64_t position = element / inner % size;
    for (std::int64_t step = -std::min(below, position); step <= std::min(above, size - 1 - position); ++step) {
      op.add(element, op.of(0, element + (step * inner)));
    }
  }
}

}  // namespace

void add_lrn_ops(OpDefs& all) {
  const std::vector<AttributeDef> attributes{{"radius", 5}, {"bias", 1.0}, {"alpha", 1.0},
                                             {"beta", 0.5}, {"axis", -1},  {"even", false}};

  all.push_back({
      .name = "lrn",
      .summary = "Local response normalisation: x (bias + alpha * the sum of x^2 within `radius` along `axis`)^-beta.",
      .onnx_name = "LRN",
      .tensorflow_name = "LRN",
      .samediff_names = {"SDCNN.localResponseNormalization"},
      .attributes = attributes,
      .traits = Trait::tiled,
      .infer = [](const InferContext& op) { return infer_along_axis(op, {"radius"}); },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {apply_op("lrn_bp", {op.input(0), op.gradient()}, op.attributes())};
      },
      .batch = batch_along_axis,
      .permute = permute_axis,
      .map_axis = map_other_axes,
      .kernel = [](const KernelContext& op) { return kernels::lrn(lrn_window(op), lrn_constants(op)); },
  });

  all.push_back({
      .name = "lrn_bp",
      .summary = "The gradient of lrn's input, from that input and the gradient of the result.",
      .inputs = 2,
      .attributes = attributes,
      .traits = Trait::tiled,
      .infer =
          [](const InferContext& op) {
            require_same_dtype(op, 0, 1);
            require_shape(op, 1, op.shape(0));
            return infer_along_axis(op, {"radius"});
          },
      .batch = batch_along_axis,
      .permute = permute_axis,
      .map_axis = map_other_axes,
      .decompose = decompose_lrn_bp,
      .kernel = [](const KernelContext& op) { return kernels::lrn_bp(lrn_window(op), lrn_constants(op)); },
  });

  all.push_back({
      .name = "window_sum",
      .summary = "The sum of each element, the `below` before it along `axis` and the `above` after it.",
      .attributes = {{"axis", -1}, {"below", 0}, {"above", 0}},
      .traits = Trait::tiled,
      .infer = [](const InferContext& op) { return infer_along_axis(op, {"below", "above"}); },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {window_sum(op.gradient(), op.attribute("axis"), op.attribute("above"), op.attribute("below"))};
      },
      .batch = batch_along_axis,
      .permute = permute_axis,
      .sparsity = sparsity_of_window_sum,
      .kernel =
          [](const KernelContext& op) {
            return kernels::window_sum(
                neighbourhood(op, op.attribute<std::int64_t>("below"), op.attribute<std::int64_t>("above")));
          },
  });
}

}  // namespace ops

Variable lrn(const Input& x, const LrnOptions& options) {
  return apply_op("lrn", {x},
                  {{"radius", options.radius},
                   {"bias", options.bias},
                   {"alpha", options.alpha},
                   {"beta", options.beta},
                   {"axis", options.axis},
                   {"even", options.even}});
}

}  // namespace dodiff
