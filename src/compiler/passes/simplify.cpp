#include <algorithm>

#include "base/size_symbols.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/traversal.hpp"

namespace dodiff::compiler {
namespace {

// One node, as the rules below see it. Each gives what stands for its only result, or no variable.
struct Site {
  Rewriter& rewriter;
  const NodeData& node;
  const Variables& operands;
  const std::vector<std::uint32_t>& reads;

  const Shape& shape() const { return rewriter.source().type(node.first_output).shape; }
  bool keeps_count() const { return provably_equal(operands[0].shape().element_count(), shape().element_count()); }
  DType dtype() const { return rewriter.source().type(node.first_output).dtype; }
  bool keeps_type(std::size_t operand) const {
    return Access::data(operands[operand]).facts.type == rewriter.source().type(node.first_output);
  }
  Variable with_operands(const Variables& others) const {
    return build_outputs(rewriter.target(), *node.op, others, node.attributes)[0];
  }
};

bool is_filled_with(const Variable& variable, double number) {
  const Tensor& value = Access::data(variable).facts.value;
  return value.defined() && value.element_count() == 1 &&
         identical(value, Tensor::full(value.dtype(), value.shape(), number));
}

Variable simplify_reshape(const Site& site) {
  const bool is_plain = site.node.is(builtin::reshape) && !site.keeps_type(0) &&
                        computed_by(site.operands[0], builtin::reshape) == nullptr;
  return is_plain ? Variable() : reshaped(site.operands[0], site.shape());
}

// A product reads its operands in any order, so swapping them transposes it for nothing.
Variable transposed_product(const Variable& x, const NodeData& product, Sizes axes) {
  std::swap(axes[axes.size() - 1], axes[axes.size() - 2]);
  const Variable a = operand_of(x, 0);
  const Variable b = operand_of(x, 1);
  if (!std::ranges::is_sorted(axes) || a.rank() < 2 || a.rank() != b.rank()) return {};
  const OpContext op = product.context();
  return matmul(b, a,
                {.transpose_a = !op.attribute<bool>("transpose_b"), .transpose_b = !op.attribute<bool>("transpose_a")});
}

Variable simplify_transpose(const Site& site) {
  const Variable& x = site.operands[0];
  const Sizes axes = transposed_axes(site.node, x.rank());
  if (computed_by(x, builtin::transpose) != nullptr || keeps_order(x.shape(), axes)) return transposed(x, axes);
  if (site.reads[site.node.inputs[0]] > 1) return {};
  if (const NodeData* product = computed_by(x, builtin::matmul)) return transposed_product(x, *product, axes);
  // A concatenation copies its parts anyway, and can do so in any order.
  const NodeData* joined = computed_by(x, builtin::concatenate);
  if (joined == nullptr) return {};
  Variables parts;
  for (std::size_t part = 0; part < joined->operand_count; ++part)
    parts.push_back(transposed(operand_of(x, part), axes));
  const int axis = normalize_axis(joined->context().attribute<std::int64_t>("axis"), x.rank());
  return concatenate(parts, inverse_permutation(axes)[axis]);
}

Variable simplify_broadcast(const Site& site) {
  const Variable& x = site.operands[0];
  if (site.keeps_count()) return reshaped(x, site.shape());
  return computed_by(x, builtin::broadcast_to) != nullptr ? broadcast_to(operand_of(x), site.shape()) : Variable();
}

Variable simplify_slice(const Site& site) {
  const auto& steps = site.node.context().attribute<Sizes>("steps");
  const bool forwards = std::ranges::all_of(steps, [](std::int64_t step) { return step > 0; });
  return forwards && site.keeps_type(0) ? site.operands[0] : Variable();
}

// The position that a gather or a scatter_add takes, if it is one constant that is in range.
std::optional<Dim> constant_position(const Site& site, int axis) {
  const Tensor& index = Access::data(site.operands[1]).facts.value;
  if (!index.defined() || index.element_count() != 1 || index.dtype() == uint64) return std::nullopt;
  const Dim size = site.operands[0].shape()[axis];
  const auto position = index.item<std::int64_t>();
  const std::int64_t known_size = size.is_static() ? size.size() : kLeastSymbolicSize;
  if (position < -known_size || position >= known_size) return std::nullopt;
  return position < 0 ? size + position : position;
}

// Exporters write x[i] as a gather. As a slice it is free, and its gradients can be joined.
Variable simplify_indexing(const Site& site) {
  const Variable& x = site.operands[0];
  const int axis = normalize_axis(site.node.context().attribute<std::int64_t>("axis"), x.rank());
  const std::optional<Dim> position = constant_position(site, axis);
  if (!position) return {};
  if (site.node.is(builtin::gather)) return reshaped(slice(x, *position, *position + 1, axis), site.shape());
  Dims part = site.shape().dims();
  part[axis] = 1;
  const bool into_zeros = is_filled_with(computed_by(x, builtin::broadcast_to) != nullptr ? operand_of(x) : x, 0);
  if (!into_zeros || site.operands[2].shape().element_count() != Shape(part).element_count()) return {};
  return apply_op(builtin::slice_bp.name(), {reshaped(site.operands[2], part)},
                  {{"starts", Integers(*position)},
                   {"stops", Integers(*position + 1)},
                   {"axes", axis},
                   {"shape", Integers(site.shape())}});
}

// With its axes kept, a reduction works in any layout.
Variable simplify_reduction(const Site& site) {
  const Variable& x = site.operands[0];
  const bool is_total = site.node.is(builtin::sum) || site.node.is(builtin::mean);
  if (is_total && site.keeps_count() && x.dtype() == site.dtype()) {
    return reshaped(x, site.shape());
  }
  Attributes attributes = site.node.context().attributes();
  if (attributes.at("keep_dims").as<bool>() || x.rank() < 3) return {};
  attributes.at("keep_dims") = true;
  return reshaped(apply_op(site.node.op->name, {x}, attributes), site.shape());
}

// An elementwise op broadcasts by itself, and has less to do if all its operands are small.
Variable skip_broadcasts(const Site& site) {
  Variables operands = site.operands;
  for (Variable& operand : operands) {
    if (computed_by(operand, builtin::broadcast_to) != nullptr) operand = operand_of(operand);
  }
  if (are_same(operands, site.operands)) return {};
  const Variable result = site.with_operands(operands);
  return result.shape() == site.shape() ? result : broadcast_to(result, site.shape());
}

// Uses only identities that hold for every value, including signed zeros.
Variable skip_neutral_operand(const Site& site) {
  const NodeData& node = site.node;
  if (node.is(builtin::cast)) return site.keeps_type(0) ? site.operands[0] : Variable();
  const std::optional<double>& neutral = node.op->neutral_operand;
  if (!neutral) return {};
  if (site.keeps_type(0) && is_filled_with(site.operands[1], *neutral)) return site.operands[0];
  const bool is_first = node.op->has(Trait::commutative) && is_filled_with(site.operands[0], *neutral);
  return is_first && site.keeps_type(1) ? site.operands[1] : Variable();
}

bool is_reduction(const OpDef& op) {
  return op.permute && op.inputs.most == 1 && std::ranges::count(op.attributes, "keep_dims", &AttributeDef::name) > 0;
}

Variable simplify_node(const Site& site) {
  const NodeData& node = site.node;
  if (node.output_count != 1) return {};
  if (node.op->loop) {
    const Variable result = skip_neutral_operand(site);
    return result.defined() ? result : skip_broadcasts(site);
  }
  if (node.is(builtin::identity) || node.is(builtin::stop_gradient)) return site.operands[0];
  if (node.is(builtin::reshape) || node.is(builtin::expand_dims) || node.is(builtin::squeeze))
    return simplify_reshape(site);
  if (node.is(builtin::transpose)) return simplify_transpose(site);
  if (node.is(builtin::broadcast_to)) return simplify_broadcast(site);
  if (node.is(builtin::slice) || node.is(builtin::slice_bp)) return simplify_slice(site);
  if (node.is(builtin::gather) || node.is(builtin::scatter_add)) return simplify_indexing(site);
  if (node.is(builtin::concatenate) && node.operand_count == 1) return site.operands[0];
  return is_reduction(*node.op) ? simplify_reduction(site) : Variable();
}

}  // namespace

bool simplify(SubgraphData& function) {
  const std::vector<std::uint32_t> reads = count_reads(function);
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) {
    const Variable result = simplify_node({rewriter, node, operands, reads});
    return result.defined() ? Variables{result} : Variables{};
  });
}

}  // namespace dodiff::compiler
