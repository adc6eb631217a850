#include "ops/linalg/degeneracy.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/place.hpp"
#include "ops/linalg/linalg_rules.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

double epsilon_of(DType dtype) {
  if (is_half(dtype)) return dtype == float16 ? 0x1p-10 : 0x1p-7;
  return dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

// A rule is given float32 copies of half-precision variables. This is the original of one.
Place unwidened(const Variable& x) {
  const Place place = home_of(x);
  const NodeData* node = place.graph->producer(place.id);
  if (node == nullptr || !node->is(builtin::cast) || !is_half(place.graph->type(node->inputs.front()).dtype))
    return place;
  return home_of(Place{.graph = place.graph, .id = node->inputs.front()});
}

// Whether the leaf is an argument of `graph` or of a subgraph around it. A loop may compute that from anything.
bool is_argument_around(Place leaf, const GraphData& graph) {
  if (leaf.graph->variables[leaf.id].kind == VariableKind::constant) return false;
  for (const GraphData* around = &graph; around->parent; around = around->parent.get()) {
    if (around == leaf.graph) return true;
  }
  return false;
}

// Whether the gradient may depend on the node's matrix other than through its vectors. In doubt, it does.
bool depends_on_values(const DiffContext& op, const Variable& gradient, const Sizes& vector_outputs) {
  constexpr std::size_t kMostVariables = 4096;
  std::unordered_set<Place, PlaceHash> seen;
  for (const std::int64_t output : vector_outputs) seen.insert(unwidened(op.output(output)));
  const Place matrix = unwidened(op.input(0));
  std::vector<Place> pending{home_of(gradient)};
  while (!pending.empty()) {
    const Place place = pending.back();
    pending.pop_back();
    if (!is_floating(place.graph->type(place.id).dtype) || !seen.insert(place).second) continue;
    if (place == matrix || seen.size() > kMostVariables) return true;
    const NodeData* node = place.graph->producer(place.id);
    if (node == nullptr) {
      if (is_argument_around(place, *unwidened(op.output()).graph)) return true;
    } else if (node->has_subgraph() ||
               node->is_any_of(builtin::eigh, builtin::eigvalsh, builtin::svd, builtin::svdvals)) {
      return true;
    } else if (!node->op->has(Trait::not_differentiable)) {
      for (const Id operand : node->operands()) pending.push_back(home_of(Place{.graph = place.graph, .id = operand}));
    }
  }
  return false;
}

// Finds the elements of a gradient that are zero whatever the values are, because slices or masks leave them out.
class Support {
 public:
  explicit Support(const Variable& matrix) : matrix_(unwidened(matrix)) {}

  // In x's type and shape: 0 at those elements and positive elsewhere. No variable if there are none.
  Variable of(const Variable& x, int depth = 0) {
    constexpr int kMostDepth = 64;
    constexpr std::size_t kMostVariables = 512;
    const Place place = home_of(x);
    if (const auto found = known_.find(place); found != known_.end()) return found->second;
    if (depth == kMostDepth || known_.size() >= kMostVariables || place == matrix_) return {};
    Variable support = find(place, depth + 1);
    known_.emplace(place, support);
    return support;
  }

 private:
  static Variable indicator(const Variable& x) { return cast(not_equal(x, 0), x.dtype()); }

  Variable find(Place place, int depth) {
    GraphData& graph = *place.graph;
    const Variable x = Access::variable(graph, place.id);
    const NodeData* node = graph.producer(place.id);
    if (node == nullptr) {
      const Tensor& value = graph.variables[place.id].facts.value;
      return value.defined() && std::ranges::count(value.to_vector<double>(), 0.0) > 0 ? indicator(x) : Variable();
    }
    Variables operands = Access::variables(graph, node->operands());
    const bool is_mask = node->is(builtin::cast) && !is_floating(operands[0].dtype());
    if (is_mask || node->is_any_of(builtin::full, builtin::eye, builtin::tri, builtin::one_hot)) return indicator(x);

    const bool is_product = node->is_any_of(builtin::multiply, builtin::chain, builtin::scaled_chain);
    const bool is_sum = node->is_any_of(builtin::add, builtin::subtract);
    const bool keeps_zeros = node->is_any_of(builtin::negative, builtin::divide, builtin::chain_divide,
                                             builtin::only_outside, builtin::ensure, builtin::after);
    const bool adds_zeros =
        node->is_any_of(builtin::slice_bp, builtin::pad, builtin::diag_embed, builtin::tril, builtin::triu);
    const bool is_linear =
        node->is_any_of(builtin::identity, builtin::cast, builtin::reshape, builtin::expand_dims, builtin::squeeze,
                        builtin::transpose, builtin::slice, builtin::broadcast_to, builtin::sum, builtin::sum_to,
                        builtin::concatenate, builtin::where, builtin::matmul, builtin::gather, builtin::scatter_add,
                        builtin::scatter_add_elements, builtin::set_diagonal, builtin::diagonal);
    if (!is_product && !is_sum && !keeps_zeros && !adds_zeros && !is_linear) return {};
    if (keeps_zeros) operands.resize(1);
    Variables supports;
    for (const Variable& operand : operands)
      supports.push_back(is_floating(operand.dtype()) ? of(operand, depth) : operand);
    const auto has_zeros = [](const Variable& support) { return support.defined() && is_floating(support.dtype()); };
    if (is_sum ? !std::ranges::all_of(supports, has_zeros) : !adds_zeros && std::ranges::none_of(supports, has_zeros)) {
      return {};
    }
    for (std::size_t i = 0; i < supports.size(); ++i) {
      if (!supports[i].defined()) supports[i] = ones_like(operands[i]);
    }
    if (adds_zeros || is_linear) {
      return indicator(build_outputs(graph, *node->op, supports, attributes_of(graph, *node)).front());
    }
    Variable support = ones_like(x);
    if (is_sum) return support * maximum(supports[0], supports[1]);
    for (const Variable& factor : supports) support = support * factor;
    return support;
  }

  Place matrix_;
  std::unordered_map<Place, Variable, PlaceHash> known_;
};

Variables decompose_only_outside(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable is_wrong = logical_and(op.input(1), logical_or(is_significant(x, x), logical_not(is_finite(x))));
  return {refused_if(where(op.input(1), 0, x), is_wrong, op.attribute<std::string>("complaint"))};
}

}  // namespace

DType precision_of(const DiffContext& op) {
  const Place result = unwidened(op.output());
  return result.graph->type(result.id).dtype;
}

Variable is_vanishing(DType dtype, const Variable& divisor, const Variable& size, const Variable& values) {
  // Rounding the matrix moves every value by a few units of the greatest. float64 has digits to spare, so there the
  // quotient must also keep seven of them.
  const double units = dtype == float64 ? 256 : dtype == float32 ? 16 : 1;
  const Variable greatest = expand_dims(max(abs(widened(values)), -1, true), -1);
  const Variable reach = where(is_finite(greatest), greatest * (units * epsilon_of(dtype)), 0);
  return abs(widened(divisor)) - (dtype == float64 ? reach + 1e-9 * abs(size) : reach) <= 0;
}

// Column j depends on the earlier ones if r[j, j] is nothing beside the rest of that column of r.
Variable has_dependent_column(DType dtype, const Variable& r) {
  return any(is_vanishing(dtype, expand_dims(diagonal(r), {-2, -1}), scalar_like(r, 0), flipped(r)), -3);
}

Variable is_significant(const Variable& x, const Variable& scale) {
  return abs(widened(x)) > std::sqrt(epsilon_of(x.dtype())) * max(abs(widened(scale)), {-2, -1}, true);
}

// The further columns turn only as far as they must to stay orthogonal to the basis.
Variable with_further_columns(const Variable& basis, const Variable& gradient, const Variable& further,
                              const Variable& further_gradient) {
  const Variable products = inner_products(further, further_gradient);
  // The basis of an empty matrix is a constant.
  const Variable moves = Size(basis, -1).scalar(basis.graph()) > 0;
  const Variable checked = refused_if(
      gradient, logical_and(moves, is_significant(products - flipped(products), further_gradient)),
      "the columns that complete a full basis are not unique, so only a function of their span has a derivative");
  return checked - matmul(further, inner_products(further_gradient, basis));
}

Variable only_outside(const Variable& x, const Variable& where_not, const std::string& complaint) {
  return apply_op("only_outside", {x, where_not}, {{"complaint", complaint}});
}

Variable follows_values(const DiffContext& op, std::size_t output, const Sizes& vector_outputs) {
  const Variable gradient = op.gradient(output);
  const auto everywhere = [&](bool holds) { return full(op.graph(), boolean, sizes_of(gradient), holds ? 1 : 0); };
  if (!depends_on_values(op, gradient, vector_outputs)) return everywhere(false);
  const Variable support = Support(op.input(0)).of(gradient);
  return support.defined() ? support > 0 : everywhere(true);
}

void add_degeneracy_ops(OpDefs& all) {
  all.push_back({
      .name = "only_outside",
      .summary = "Matrices with zeros where a mask holds, or the error `complaint` unless they are negligible there.",
      .inputs = 2,
      .attributes = {{"complaint", AttributeKind::text}},
      .infer = [](const InferContext& op) -> TensorTypes {
        const MatrixDims matrices(op);
        require_dtype(op, 1, boolean);
        return {{matrices.dtype, broadcast_inputs(op)}};
      },
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {apply_op("only_outside", {op.gradient(), op.input(1)}, op.attributes())};
      },
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        const int rank =
            std::max(op.input(0).rank() - (op.batched(0) ? 1 : 0), op.input(1).rank() - (op.batched(1) ? 1 : 0));
        return {apply_op("only_outside", {aligned_input(op, 0, rank), aligned_input(op, 1, rank)}, op.attributes())};
      },
      .decompose = decompose_only_outside,
  });
  all.push_back({
      .name = "known_power",
      .summary =
          "The first input. Derivatives of its powers use the second, which is the first to the power `exponent`.",
      .inputs = 2,
      .attributes = {{"exponent", 2}},
      .traits = Trait::any_dtype,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_floating(op, 0);
        require_same_dtype(op, 0, 1);
        require_shape(op, 1, op.shape(0));
        if (op.attribute<std::int64_t>("exponent") < 2) fail("\"exponent\" must be at least 2");
        return {op.type(0)};
      },
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .batch = batch_matrices,
      .decompose = [](const BuildContext& op) -> Variables { return {identity(op.input(0))}; },
  });
}

}  // namespace dodiff::ops
