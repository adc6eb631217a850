#include "dodiff/ops/logic.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/literals.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/sparsity_rules.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::ops {
namespace {

void add_predicate(OpDefs& all, const OpNames& names, Takes takes, Arity inputs) {
  OpDef& record = add_stepped(all, names, takes, inputs);
  record.infer = [infer = record.infer](const InferContext& op) {
    TensorTypes types = infer(op);
    types[0].dtype = boolean;
    return types;
  };
  record.dtypes = [](const InferContext&) { return std::vector{boolean}; };
}

void add_where(OpDefs& all) {
  OpDef& record = add_elementwise(
      all, {"where", "a where the condition holds, else b.", "Where", "SelectV2", {"SDBaseOps.replaceWhere"}},
      Takes::anything, 3, [](const DiffContext& op) -> Gradients {
        return {{},
                op.wants(1) ? where(op.input(0), op.gradient(), 0) : Variable(),
                op.wants(2) ? where(op.input(0), 0, op.gradient()) : Variable()};
      });
  all.back().unroll = formula([](auto& x) { return where(x[0], x[1], x[2]); });
  all.back().other_tensorflow_names = {"Select"};
  record.sparsity = sparsity_of_where;
  record.infer = [](const InferContext& op) -> TensorTypes {
    require_dtype(op, 0, boolean);
    require_same_dtype(op, 1, 2);
    return {{.dtype = op.dtype(1), .shape = broadcast_inputs(op)}};
  };
  record.dtypes = [](const InferContext& op) { return std::vector{op.dtype(1)}; };
}

// Imported models pass sizes around as int32 too.
std::optional<Dims> cast_contents(const InferContext& op) {
  const DType to = op.attribute<DType>("dtype");
  std::optional<Dims> contents = contents_of(op, 0);
  const auto fits = [](Dim dim) { return !dim.is_static() || std::in_range<std::int32_t>(dim.size()); };
  if (contents && (to == int64 || (to == int32 && std::ranges::all_of(*contents, fits)))) return contents;
  return std::nullopt;
}

void add_cast(OpDefs& all) {
  OpDef& record =
      add_elementwise(all, {"cast", "Converts the elements to the type `dtype`.", "Cast", "Cast", {"SDBaseOps.castTo"}},
                      Takes::anything, 1, [](const DiffContext& op) -> Gradients {
                        const DType from = op.input(0).dtype();
                        if (!is_floating(from) || !is_floating(op.attribute<DType>("dtype"))) return {};
                        return {cast(unrounded(op.gradient()), from)};
                      });
  all.back().unroll = formula([](auto& x) { return cast(x[0], x.output_type().dtype); });
  all.back().other_onnx_names = {"CastLike"};
  record.attributes = {{"dtype", AttributeKind::type}};
  record.traits = record.traits | Trait::any_dtype;
  record.infer = [](const InferContext& op) -> TensorTypes {
    return {{.dtype = op.attribute<DType>("dtype"), .shape = op.shape(0)}};
  };
  record.contents = cast_contents;
  record.loop = [](const KernelContext& op) { return kernels::cast_loop(op.dtype(0), op.attribute<DType>("dtype")); };
}

}  // namespace

void add_logic_ops(OpDefs& all) {
  add_predicate(all, {"equal", "a == b.", "Equal", "Equal", {"SDBaseOps.eq"}}, Takes::anything, 2);
  all.back().unroll = formula([](auto& x) { return x[0] == x[1]; });
  all.back().traits |= Trait::commutative;
  add_predicate(all, {"not_equal", "a != b.", "", "NotEqual", {"SDBaseOps.neq"}}, Takes::anything, 2);
  all.back().unroll = formula([](auto& x) { return x[0] != x[1]; });
  all.back().traits |= Trait::commutative;
  add_predicate(all, {"less", "a < b.", "Less", "Less", {"SDBaseOps.lt"}}, Takes::anything, 2);
  all.back().unroll = formula([](auto& x) { return x[0] < x[1]; });
  add_predicate(all, {"less_equal", "a <= b.", "LessOrEqual", "LessEqual", {"SDBaseOps.lte"}}, Takes::anything, 2);
  all.back().unroll = formula([](auto& x) { return x[0] <= x[1]; });
  add_predicate(all, {"greater", "a > b.", "Greater", "Greater", {"SDBaseOps.gt"}}, Takes::anything, 2);
  all.back().unroll = formula([](auto& x) { return x[0] > x[1]; });
  add_predicate(all, {"greater_equal", "a >= b.", "GreaterOrEqual", "GreaterEqual", {"SDBaseOps.gte"}}, Takes::anything,
                2);
  all.back().unroll = formula([](auto& x) { return x[0] >= x[1]; });

  add_stepped(all, {"logical_and", "Whether both hold.", "And", "LogicalAnd", {"SDMath.and"}}, Takes::booleans, 2);
  all.back().unroll = formula([](auto& x) { return x[0] & x[1]; });
  all.back().traits |= Trait::commutative;
  add_stepped(all, {"logical_or", "Whether either holds.", "Or", "LogicalOr", {"SDMath.or"}}, Takes::booleans, 2);
  all.back().unroll = formula([](auto& x) { return x[0] | x[1]; });
  all.back().traits |= Trait::commutative;
  add_stepped(all, {"logical_xor", "Whether exactly one holds.", "Xor", "", {"SDMath.xor"}}, Takes::booleans, 2);
  all.back().unroll = formula([](auto& x) { return x[0] ^ x[1]; });
  all.back().traits |= Trait::commutative;
  add_stepped(all, {"logical_not", "Whether x does not hold.", "Not", "LogicalNot"}, Takes::booleans, 1);
  all.back().unroll = formula([](auto& x) { return x[0] ^ 1; });

  add_predicate(all, {"is_nan", "Whether x is NaN.", "IsNaN", "IsNan", {"SDMath.isNaN"}}, Takes::reals, 1);
  all.back().unroll = formula([](auto& x) { return (abs(x[0]) <= HUGE_VAL) ^ 1; });
  add_predicate(all, {"is_inf", "Whether x is infinite.", "IsInf", "IsInf", {"SDMath.isInfinite"}}, Takes::reals, 1);
  all.back().unroll = formula([](auto& x) { return abs(x[0]) == HUGE_VAL; });
  add_predicate(all, {"is_finite", "Whether x is neither infinite nor NaN.", "", "IsFinite", {"SDMath.isFinite"}},
                Takes::reals, 1);
  all.back().unroll = formula([](auto& x) { return abs(x[0]) < HUGE_VAL; });

  add_where(all);
  add_cast(all);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable where(const Input& condition, const Operand& a, const Operand& b) {
  const Variable& like = a.variable().defined() ? a.variable() : b.variable();
  if (like.defined()) return apply_op("where", {condition, a.beside(like), b.beside(like)});
  if (condition.is_literal()) return (as_double(*number_in(condition)) != 0 ? a : b).variable_or_literal();
  GraphData& graph = Access::graph_of(condition);
  const std::optional<DType> dtype = floating_type_behind({condition});
  if (!dtype) fail("where: both choices are plain numbers, so the result has no type; make one of them a constant");
  Transaction transaction(graph);
  const Variable first = constant_of(graph, {.dtype = *dtype}, *number_in(a.variable_or_literal()));
  Variable result = apply_op("where", {condition, first, b.beside(first)});
  transaction.commit();
  return result;
}

Variable cast(const Input& x, DType dtype) {
  if (!x.is_literal() && x.dtype() == dtype) return x;
  return apply_op("cast", {x}, {{"dtype", dtype}});
}

namespace {

Variable ordered(std::string_view op, const Operand& a, const Operand& b) {
  const Variable& x = a.variable();
  if (x.defined() && x.dtype() == boolean && !b.variable().defined()) {
    fail("{}: {} is compared with a number; for a < x < b, write logical_and(a < x, x < b)", op, x);
  }
  return ops::apply_operands(op, {a, b});
}

}  // namespace

Variable equal(const Operand& a, const Operand& b) { return ops::apply_operands("equal", {a, b}); }
Variable not_equal(const Operand& a, const Operand& b) { return ops::apply_operands("not_equal", {a, b}); }
Variable less(const Operand& a, const Operand& b) { return ordered("less", a, b); }
Variable less_equal(const Operand& a, const Operand& b) { return ordered("less_equal", a, b); }
Variable greater(const Operand& a, const Operand& b) { return ordered("greater", a, b); }
Variable greater_equal(const Operand& a, const Operand& b) { return ordered("greater_equal", a, b); }
Variable logical_and(const Operand& a, const Operand& b) { return ops::apply_operands("logical_and", {a, b}); }
Variable logical_or(const Operand& a, const Operand& b) { return ops::apply_operands("logical_or", {a, b}); }
Variable logical_xor(const Operand& a, const Operand& b) { return ops::apply_operands("logical_xor", {a, b}); }
Variable logical_not(const Input& x) { return apply_op("logical_not", {x}); }
Variable is_nan(const Input& x) { return apply_op("is_nan", {x}); }
Variable is_inf(const Input& x) { return apply_op("is_inf", {x}); }
Variable is_finite(const Input& x) { return apply_op("is_finite", {x}); }

}  // namespace dodiff
