#include "dodiff/ops/creation.hpp"

#include <algorithm>
#include <numeric>

#include "dodiff/ops/shape.hpp"
#include "graph/exact_value.hpp"
#include "ops/support/shape_rules.hpp"

// Ops that read no elements: their results follow from attributes and shapes.
namespace dodiff {
namespace ops {
namespace {

Kernel write_integers(Sizes values) {
  return {.run = [values = std::move(values)](const KernelCall& call) {
    std::ranges::copy(values, call.output<std::int64_t>());
  }};
}

OpDef shape_of_op() {
  return {
      .name = "shape_of",
      .summary = "The sizes of the input's axes.",
      .onnx_name = "Shape",
      .tensorflow_name = "Shape",
      .other_tensorflow_names = {"ShapeN"},
      .samediff_names = {"SDBaseOps.shape"},
      .traits = Trait::any_dtype | Trait::strided | Trait::not_differentiable | Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{.dtype = int64, .shape = {op.shape(0).has_rank() ? Dim(op.shape(0).rank()) : Dim::unknown()}}};
      },
      .contents = [](const InferContext& op) -> std::optional<Dims> {
        if (!op.shape(0).has_rank()) return std::nullopt;
        return op.shape(0).dims();
      },
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        return {{slice(shape_of(op.input(0)), 1, kToEnd), false}};
      },
      .kernel = [](const KernelContext& op) { return write_integers(op.sizes(0)); },
  };
}

OpDef integers_op() {
  return {
      .name = "integers",
      .summary = "The list `values` as a tensor, which gives named sizes their values.",
      .inputs = 0,
      .attributes = {{"values", AttributeKind::integers}},
      .traits = Trait::not_differentiable | Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{.dtype = int64, .shape = {op.dims("values").size()}}};
      },
      .dtypes = gives_int64,
      .contents = [](const InferContext& op) -> std::optional<Dims> {
        const std::optional<Sizes> known = literal(op.attribute("values"));
        return known ? exact_contents(*known) : op.dims("values");
      },
      .kernel = [](const KernelContext& op) { return write_integers(op.attribute<Sizes>("values")); },
  };
}

OpDef full_op() {
  return {
      .name = "full",
      .summary = "A tensor whose elements are all `value`.",
      .onnx_name = "ConstantOfShape",
      .tensorflow_name = "Fill",
      .samediff_names = {"SDBaseOps.fill"},
      .inputs = 0,
      .attributes = {{"dtype", float32}, {"shape", AttributeKind::integers}, {"value", 0.0}},
      .traits = Trait::any_dtype | Trait::not_differentiable,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{.dtype = op.attribute<DType>("dtype"), .shape = shape_attribute(op, "shape")}};
      },
      .dtypes = [](const InferContext& op) -> std::vector<DType> { return {op.attribute<DType>("dtype")}; },
      .decompose = [](const BuildContext& op) -> Variables {
        const Tensor value = Tensor::full(op.attribute<DType>("dtype"), {}, value_of(op.attribute("value")));
        return {broadcast_to(op.graph().constant(value), op.attribute("shape"))};
      },
  };
}

OpDef arange_op() {
  return {
      .name = "arange",
      .summary = "The integers from 0 to `count` - 1.",
      .inputs = 0,
      .attributes = {{"count", AttributeKind::integers}},
      .traits = Trait::not_differentiable | Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        Shape shape = shape_attribute(op, "count");
        if (shape.rank() != 1) fail("count must be one integer, not {}", shape);
        return {{.dtype = int64, .shape = std::move(shape)}};
      },
      .dtypes = gives_int64,
      .contents = [](const InferContext& op) -> std::optional<Dims> {
        return Shape(iota(op.dims("count").front().size())).dims();
      },
      .kernel = [](const KernelContext& op) -> Kernel {
        return {.run = [count = op.output_sizes().front()](const KernelCall& call) {
          std::iota(call.output<std::int64_t>(), call.output<std::int64_t>() + count, std::int64_t{0});
        }};
      },
  };
}

}  // namespace

void add_creation_ops(OpDefs& ops) { ops.insert(ops.end(), {shape_of_op(), integers_op(), full_op(), arange_op()}); }

}  // namespace ops

Variable shape_of(const Input& x) { return apply_op("shape_of", {x}); }

Variable size_at(const Input& x, Integer axis) { return reshape(ops::size_along(x, axis), {}); }

Variable element_count(const Input& x) {
  const Shape shape = x.shape();
  if (shape.is_static()) return x.graph().constant(Tensor::scalar(shape.element_count().size()));
  if (!shape.has_rank()) return apply_op("prod", {shape_of(x)});
  const Variable sizes = shape_of(x);
  Variable count = slice(sizes, 0, 1);
  for (int axis = 1; axis < shape.rank(); ++axis) count = apply_op("multiply", {count, slice(sizes, axis, axis + 1)});
  return reshape(count, {});
}

Variable full(const Graph& graph, DType dtype, const Integers& shape, Scalar value) {
  return add_node(graph, "full", {}, {{"dtype", dtype}, {"shape", shape}, {"value", value_attribute(value)}}).front();
}

Variable full_like(const Input& x, Scalar value) {
  return x.is_literal() ? Variable(value) : full(x.graph(), x.dtype(), ops::sizes_of(x), value);
}

Variable zeros_like(const Input& x) { return full_like(x, 0); }

Variable ones_like(const Input& x) { return full_like(x, 1); }

Variable arange(const Graph& graph, const Integers& count) {
  return add_node(graph, "arange", {}, {{"count", count}}).front();
}

}  // namespace dodiff
