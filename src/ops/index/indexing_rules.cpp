#include "ops/index/indexing_rules.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/index/half_scatter.hpp"
#include "kernels/index/undoable_scatter.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/overwrites.hpp"

namespace dodiff::ops {

int axis_of(const InferContext& op) { return normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank()); }

Dim size_attribute(const InferContext& op, std::string_view name) {
  const Dim size = op.dims(name).front();
  if (size.is_static() && size.size() < 0) fail("\"{}\" is {}, but must not be negative", name, size);
  return size;
}

Shape gathered_shape(const InferContext& op) {
  require_integer(op, 1);
  const Dims& dims = op.shape(0).dims();
  const Dims& index_dims = op.shape(1).dims();
  const int axis = axis_of(op);
  const auto shared = op.attribute<std::int64_t>("batch_axes");
  if (shared < 0 || shared > axis || shared > std::ssize(index_dims)) {
    fail("\"batch_axes\" is {}, but must be from 0 to the axis ({}) and the indices' rank ({})", shared, axis,
         index_dims.size());
  }
  if (provably_different(Dims(dims.begin(), dims.begin() + shared),
                         Dims(index_dims.begin(), index_dims.begin() + shared))) {
    fail("{} and {} must agree in their first {} axes", op.describe(0), op.describe(1), shared);
  }
  Dims result(dims.begin(), dims.begin() + axis);
  result.insert(result.end(), index_dims.begin() + shared, index_dims.end());
  result.insert(result.end(), dims.begin() + axis + 1, dims.end());

  return result;
}

Shape gathered_elements_shape(const InferContext& op) {
  require_integer(op, 1);
  Dims dims = op.shape(0).dims();
  if (op.shape(1).rank() != op.shape(0).rank()) {
    fail("{} must have the rank of {}", op.describe(1), op.describe(0));
  }
  dims[static_cast<std::size_t>(axis_of(op))] = 1;
  return broadcast(Shape(dims), op.shape(1));
}

kernels::Indexing indexing_of(const KernelContext& op, bool elements) {
  return {.dtype = op.dtype(0),
          .index_dtype = op.dtype(1),
          .sizes = op.sizes(0),
          .index_sizes = op.sizes(1),
          .picked_sizes = op.input_count() == 3 ? op.sizes(2) : op.output_sizes(),
          .axis = axis_of(op),
          .batch_axes = elements ? 0 : op.attribute<std::int64_t>("batch_axes"),
          .elements = elements};
}

Variable window_positions(const Variable& x, std::int64_t axis, const Variable& start, const Integers& count) {
  const Variable given = cast(start, int64);
  const std::optional<Sizes> known = literal(count);
  if (known == Sizes{1}) return reshape(given, 1);
  const Variable size = size_at(x, axis);
  // Counting from the front keeps a window that is too long from wrapping around.
  Variable first = where(logical_and(given < 0, given >= -size), given + size, given);
  if (known != Sizes{0}) return first + arange(x.graph(), count);
  return ensured(first + arange(x.graph(), count), logical_and(first >= 0, first <= size),
                 "the start is out of range for the axis", ErrorKind::out_of_range);
}

Kernel bind_scatter(const KernelContext& op, bool elements, ScatterMode mode) {
  const kernels::Indexing indexing = indexing_of(op, elements);
  offer_undo(op, [indexing, mode] { return kernels::undoable_scatter(indexing, mode); });
  return kernels::scatter_any_type(indexing, mode);
}

std::vector<Batched> batch_slices(const BatchContext& op) {
  const auto axis = op.attribute<std::int64_t>("axis");
  const auto shared = op.attribute<std::int64_t>("batch_axes");
  if (op.inputs().size() == 2 && !op.batched(0) && shared == 0) {
    const Variable picked = gather(op.input(0), op.input(1), axis);
    return {axis == 0 ? picked : move_axis(picked, axis > 0 ? axis : axis + op.input(0).rank(), 0)};
  }
  const bool same_indices = !op.batched(1) && shared == 0;
  Variables inputs;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) {
    inputs.push_back(i == 1 && same_indices ? op.input(i) : op.batched_input(i));
  }
  return {apply_op(
      op.op().name, inputs,
      with(op.attributes(), {{"axis", behind_batch(axis)}, {"batch_axes", same_indices ? 0 : behind_batch(shared)}}))};
}

}  // namespace dodiff::ops
