#include "dodiff/ops/matrices.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

using Comparison = Variable (*)(const Operand&, const Operand&);

// bool[rows, columns]: how the diagonal on which each element lies compares with that of `offset`.
Variable compare_diagonals(const Graph& graph, const Size& rows, const Size& columns, Comparison compare,
                           const Size& offset) {
  const DType dtype = counting_type(columns);
  const Variable crossings = cast(cast(arange(graph, rows), float64) + offset.scalar(graph, float64), dtype);
  return compare(cast(arange(graph, columns), dtype), expand_dims(crossings, 1));
}

Variable compare_diagonals(const Variable& x, Comparison compare, const Size& offset) {
  expect_rank("the matrix", x, 2);
  return compare_diagonals(x.graph(), Size(x, -2), Size(x, -1), compare, offset);
}

Variable ones_where(const BuildContext& op, Comparison compare) {
  SizeList sizes = listed_sizes(op.graph(), op.attribute("shape"));
  if (sizes.empty()) fail("the shape needs at least one size");
  if (sizes.size() == 1) sizes = sizes | sizes;
  const Variable mask =
      compare_diagonals(op.graph(), sizes[sizes.size() - 2], sizes.back(), compare, Size(op, "offset"));
  return broadcast_to(cast(mask, op.attribute<DType>("dtype")), integers_of(sizes));
}

Variable decompose_band_part(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Size below = greatest(Size(op, "below"), -1);
  const Size above(op, "above");
  const Variable within_below =
      logical_or(below.scalar(op.graph()) < 0, compare_diagonals(x, greater_equal, 0 - below));
  const Variable within_above = logical_or(above.scalar(op.graph()) < 0, compare_diagonals(x, less_equal, above));
  return where(logical_and(within_below, within_above), x, 0);
}

// Where a diagonal of x starts, and its length.
struct Diagonal {
  Diagonal(const Variable& x, const Size& offset) {
    expect_rank("the matrix", x, 2);
    rows = Size(x, -2);
    columns = Size(x, -1);
    if (!offset.is(0)) {
      row = 0 - greatest(least(offset, 0), 0 - rows);
      column = least(greatest(offset, 0), columns);
    }
    length = least(rows - row, columns - column);
  }
  Size rows = 0;
  Size columns = 0;
  Size row = 0;
  Size column = 0;
  Size length = 0;
};

Variable diagonal_of(const Variable& x, const Size& offset) {
  const Diagonal line(x, offset);
  const Graph graph = x.graph();
  const Variable places = arange(graph, line.length) * (line.columns + 1).scalar(graph) +
                          (line.row * line.columns + line.column).scalar(graph);
  return gather(reshaped(x, axis_sizes(x, 0, -2) | SizeList{line.rows * line.columns}), places, -1);
}

Variable with_diagonal(const Variable& x, const Variable& values, const Size& offset) {
  const Diagonal line(x, offset);
  const SizeList batch = axis_sizes(x, 0, -2);
  Variable by_row = broadcast_to(values, integers_of(batch | SizeList{line.length}));
  if (!offset.is(0) || !provably_equal(x.shape()[-2], x.shape()[-1])) {
    const SizeList none(batch.size(), 0);
    by_row = pad(by_row, integers_of(none | SizeList{line.row} | none | SizeList{line.rows - line.row - line.length}));
  }
  return where(compare_diagonals(x, equal, offset), expand_dims(by_row, -1), x);
}

Variable embedded(const Variable& x, const Size& offset) {
  expect_rank("the diagonal", x, 1);
  const Size size = Size(x, -1) + greatest(offset, 0 - offset);
  return with_diagonal(filled(x, axis_sizes(x, 0, -1) | SizeList{size, size}, 0), x, offset);
}

Variable decompose_diag(const BuildContext& op) {
  const SizeList sizes = axis_sizes(op.input(0));
  return reshaped(embedded(reshaped(op.input(0), {product_of(sizes)}), 0), sizes | sizes);
}

Variable decompose_diag_part(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Dims dims = x.shape().dims();
  const int half = x.rank() / 2;
  if (provably_different(Shape(Dims(dims.begin(), dims.begin() + half)),
                         Shape(Dims(dims.begin() + half, dims.end())))) {
    fail("{} must have the same axes twice", x);
  }
  const SizeList sizes = axis_sizes(x, half);
  return reshaped(diagonal_of(reshaped(x, {product_of(sizes), product_of(sizes)}), 0), sizes);
}

Variable decompose_cross(const BuildContext& op) {
  const int rank = broadcast(op.input(0).shape(), op.input(1).shape()).rank();
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), rank) - rank;
  const auto part = [&](std::size_t input, int index) {
    const Variable& x = op.input(input);
    if (x.rank() < -axis || provably_different(x.shape()[axis], 3)) fail("axis {} of {} must have size 3", axis, x);
    return select(x, axis, index % 3);
  };
  Variables parts;
  for (const int i : {0, 1, 2}) parts.push_back(part(0, i + 1) * part(1, i + 2) - part(0, i + 2) * part(1, i + 1));
  return stack(parts, axis);
}

void add_triangles(OpDefs& all) {
  const std::vector<AttributeDef> making{{"shape", AttributeKind::integers}, {"offset", 0}, {"dtype", float32}};
  const Signature from_nothing{.inputs = 0, .traits = Trait::not_differentiable};
  add_composite(all, {"eye", "Ones on a diagonal of the last two axes of `shape`.", "EyeLike", "", {"SDMath.eye"}},
                from_nothing, [](const BuildContext& op) { return ones_where(op, equal); })
      .attributes = making;
  add_composite(all, {"tri", "Ones on and below a diagonal.", "", "", {"SDLinalg.tri"}}, from_nothing,
                [](const BuildContext& op) { return ones_where(op, less_equal); })
      .attributes = making;
  add_composite(all, {"tril", "x on and below a diagonal, and zeros above it."},
                {.attributes = {{"offset", 0}}, .traits = Trait::any_dtype}, [](const BuildContext& op) {
                  return where(compare_diagonals(op.input(0), less_equal, Size(op, "offset")), op.input(0), 0);
                });
  add_composite(all, {"triu", "x on and above a diagonal, and zeros below it.", "Trilu", "", {"SDLinalg.triu"}},
                {.attributes = {{"offset", 0}}, .traits = Trait::any_dtype}, [](const BuildContext& op) {
                  return where(compare_diagonals(op.input(0), greater_equal, Size(op, "offset")), op.input(0), 0);
                });
  add_composite(all,
                {"band_part",
                 "x within some diagonals of the main one; a negative count keeps all.",
                 "",
                 "MatrixBandPart",
                 {"SDLinalg.matrixBandPart"}},
                {.attributes = {{"below", AttributeKind::integer}, {"above", AttributeKind::integer}},
                 .traits = Trait::any_dtype},
                decompose_band_part);
}

void add_diagonals(OpDefs& all) {
  const AttributeDef offset{"offset", 0};
  add_composite(all, {"diagonal", "A diagonal of the last two axes.", "", "MatrixDiagPart"},
                {.attributes = {offset}, .traits = Trait::any_dtype},
                [](const BuildContext& op) { return diagonal_of(op.input(0), Size(op, "offset")); });
  add_composite(all, {"diag_embed", "Square matrices that have the last axis as a diagonal.", "", "MatrixDiag"},
                {.attributes = {offset}, .traits = Trait::any_dtype},
                [](const BuildContext& op) { return embedded(op.input(0), Size(op, "offset")); });
  add_composite(
      all, {"set_diagonal", "x with a diagonal replaced by the second input.", "", "MatrixSetDiag", {"SDMath.setDiag"}},
      {.inputs = 2, .attributes = {offset}, .traits = Trait::any_dtype},
      [](const BuildContext& op) { return with_diagonal(op.input(0), op.input(1), Size(op, "offset")); });
  add_composite(all, {"trace", "The sum of a diagonal of the last two axes.", "", "", {"SDMath.trace"}},
                {.attributes = {offset}, .takes = Takes::numbers},
                [](const BuildContext& op) { return sum(diagonal_of(op.input(0), Size(op, "offset")), -1); });
  add_composite(all,
                {"diag",
                 "A tensor with x's axes twice, which has x[i...] at [i..., i...].",
                 "",
                 "Diag",
                 {"SDMath.diag", "SDLinalg.diag"}},
                {.traits = Trait::any_dtype}, decompose_diag);
  add_composite(all, {"diag_part", "The inverse of diag.", "", "DiagPart", {"SDMath.diagPart", "SDLinalg.diag_part"}},
                {.traits = Trait::any_dtype}, decompose_diag_part);
}

}  // namespace

void add_matrix_ops(OpDefs& all) {
  add_triangles(all);
  add_diagonals(all);
  add_composite(all,
                {"cross",
                 "The cross product of the vectors of size 3 along an axis.",
                 "",
                 "Cross",
                 {"SDMath.cross", "SDLinalg.cross"}},
                {.inputs = 2, .attributes = {{"axis", -1}}, .takes = Takes::numbers}, decompose_cross);
}

}  // namespace ops

Variable eye(const Graph& graph, DType dtype, const Integers& shape, Integer offset) {
  return add_node(graph, "eye", {}, {{"shape", shape}, {"offset", offset}, {"dtype", dtype}}).front();
}
Variable tri(const Graph& graph, DType dtype, const Integers& shape, Integer offset) {
  return add_node(graph, "tri", {}, {{"shape", shape}, {"offset", offset}, {"dtype", dtype}}).front();
}
Variable tril(const Input& x, const Integers& offset) { return apply_op("tril", {x}, {{"offset", offset}}); }
Variable triu(const Input& x, const Integers& offset) { return apply_op("triu", {x}, {{"offset", offset}}); }
Variable band_part(const Input& x, const Integers& below, const Integers& above) {
  return apply_op("band_part", {x}, {{"below", below}, {"above", above}});
}

Variable diagonal(const Input& x, Integer offset) { return apply_op("diagonal", {x}, {{"offset", offset}}); }
Variable diag_embed(const Input& x, Integer offset) { return apply_op("diag_embed", {x}, {{"offset", offset}}); }
Variable set_diagonal(const Input& x, const Input& values, Integer offset) {
  return apply_op("set_diagonal", {x, values}, {{"offset", offset}});
}
Variable trace(const Input& x, Integer offset) { return apply_op("trace", {x}, {{"offset", offset}}); }
Variable diag(const Input& x) { return apply_op("diag", {x}); }
Variable diag_part(const Input& x) { return apply_op("diag_part", {x}); }
Variable cross(const Input& a, const Input& b, Integer axis) { return apply_op("cross", {a, b}, {{"axis", axis}}); }

}  // namespace dodiff
