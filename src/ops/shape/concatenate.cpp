#include <algorithm>

#include "dodiff/ops/shape.hpp"
#include "graph/literals.hpp"
#include "kernels/common/copy.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff {
namespace ops {
namespace {

TensorTypes infer_concatenate(const InferContext& op) {
  std::size_t first = 0;  // the first input with a rank, if any has one
  for (std::size_t input = op.input_count(); input-- > 0;) {
    require_same_dtype(op, 0, input);
    if (op.shape(input).has_rank()) first = input;
  }
  const int rank = op.shape(first).rank();
  Dims dims = unknown_dims(static_cast<std::size_t>(rank));
  const std::optional<Sizes> given = known_integers(op, "axis");
  if (!given) return {{.dtype = op.dtype(0), .shape = std::move(dims)}};

  const auto axis = static_cast<std::size_t>(normalize_axis(given->at(0), rank));
  Dim total = 0;
  for (std::size_t input = first; input < op.input_count(); ++input) {
    const Shape& shape = op.shape(input);
    const Dims part = shape.has_rank() ? shape.dims() : unknown_dims(dims.size());
    bool fits = part.size() == dims.size();
    for (std::size_t other = 0; fits && other < dims.size(); ++other) {
      if (other == axis) continue;
      fits = !provably_different(dims[other], part[other]);
      if (dims[other].is_unknown() || part[other].is_static()) dims[other] = part[other];
    }
    if (!fits) fail("cannot join {} and {} along axis {}", op.describe(first), op.describe(input), axis);
    total = total + part[axis];
  }
  dims[axis] = first == 0 ? total : Dim::unknown();
  return {{.dtype = op.dtype(0), .shape = std::move(dims)}};
}

std::optional<Dims> concatenated_contents(const InferContext& op) {
  Dims contents;
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    const std::optional<Dims> part = contents_of(op, input);
    if (!part) return std::nullopt;
    contents.insert(contents.end(), part->begin(), part->end());
  }
  return contents;
}

Gradients differentiate_concatenate(const DiffContext& op) {
  const Integers axis = op.attribute("axis");
  const std::optional<Sizes> known_axis = literal(axis);
  const Variable gradient = unrounded(op.gradient());
  Gradients gradients;
  Integers start = 0;
  for (const Variable& part : op.inputs()) {
    const Shape shape = part.shape();
    const Dim size = known_axis && shape.has_rank() ? shape[known_axis->front()] : Dim::unknown();
    const std::optional<Sizes> known_start = literal(start);
    const Integers end = known_start && size.is_static()
                             ? Integers(known_start->front() + size.size())
                             : Integers(apply_op("add", {as_variable(op.graph(), start), size_along(part, axis)}));
    gradients.push_back(op.wants(gradients.size()) ? slice(gradient, start, end, axis) : Variable());
    start = end;
  }
  return gradients;
}

Registers unroll_concatenate(const UnrollContext& op) {
  const std::int64_t outer = around_axis(op.output_type().shape.sizes(), op.attribute<std::int64_t>("axis")).outer;
  Registers result;
  for (std::int64_t slab = 0; slab < outer; ++slab) {
    for (std::size_t input = 0; input < op.input_count(); ++input) {
      const Registers& part = op.input(input);
      const std::int64_t count = std::ssize(part) / outer;
      result.insert(result.end(), part.begin() + (slab * count), part.begin() + ((slab + 1) * count));
    }
  }
  return result;
}

Kernel concatenate_kernel(const KernelContext& op) {
  struct Part {
    kernels::StridedCopy copy;
    std::size_t offset;
  };
  const Sizes strides = row_major_strides(op.output_sizes());
  const auto axis = static_cast<std::size_t>(normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank()));
  const std::size_t element_bytes = size_of(op.dtype(0));
  std::vector<Part> parts;
  parts.reserve(op.input_count());
  std::size_t offset = 0;
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    const Sizes sizes = op.sizes(input);
    parts.push_back({.copy = {element_bytes, sizes, op.strides(input), strides}, .offset = offset});
    offset += static_cast<std::size_t>(sizes[axis] * strides[axis]) * element_bytes;
  }
  const bool parallel = std::ranges::any_of(parts, [](const Part& part) { return part.copy.parallel(); });
  return {.run =
              [parts = std::move(parts)](const KernelCall& call) {
                for (std::size_t input = 0; input < parts.size(); ++input) {
                  parts[input].copy.run(call, call.inputs[input], call.output<std::byte>() + parts[input].offset);
                }
              },
          .parallel = parallel};
}

}  // namespace

void add_concatenate_ops(OpDefs& ops) {
  ops.push_back({
      .name = "concatenate",
      .summary = "Joins tensors along `axis`; their other sizes agree.",
      .onnx_name = "Concat",
      .tensorflow_name = "ConcatV2",
      .other_tensorflow_names = {"Concat", "ParallelConcat"},
      .samediff_names = {"SDBaseOps.concat"},
      .inputs = {1, Arity::kAny},
      .attributes = {{"axis", 0}},
      .traits = Trait::any_dtype | Trait::strided | Trait::infallible | Trait::moves_elements,
      .infer = infer_concatenate,
      .contents = concatenated_contents,
      .doDiff = differentiate_concatenate,
      .batch = batch_along_axis,
      .permute = permute_axis,
      .map_axis = map_other_axes,
      .unroll = unroll_concatenate,
      .kernel = concatenate_kernel,
  });
}

namespace {

// Calls `join` with a constant in place of each number among the parts. `filled` shapes it like the first other part.
Variable join_with_numbers(std::string_view function, const Variables& parts, SourceLocation where,
                           const std::function<Variable(const Variable& number, const Variable& like)>& filled,
                           const std::function<Variable(const Variables& parts)>& join) {
  const Variable* like = first_in_graph(parts);
  if (like == nullptr) {
    fail("{}: every part is a literal or was never given a value, so there is no graph; use Graph::constant", function);
  }
  note_location(Access::graph_of(*like), where);
  Transaction transaction(Access::graph_of(*like));
  Variables typed = parts;
  for (Variable& part : typed) {
    if (is_number(part)) part = filled(part, *like);
  }
  Variable result = join(typed);
  transaction.keep({result});
  return result;
}

}  // namespace
}  // namespace ops

Variable concatenate(const Variables& parts, Integer axis, SourceLocation where) {
  if (parts.empty()) fail("concatenate: there is nothing to join");
  if (has_literals(parts)) {
    const auto one_position = [&](const Variable& number, const Variable& like) {
      if (!number.defined()) return number;
      ops::SizeList sizes = ops::axis_sizes(like);
      sizes[normalize_axis(axis, like.rank())] = 1;
      return broadcast_to(Operand(number).beside(like), ops::integers_of(sizes));
    };
    return ops::join_with_numbers("concatenate", parts, where, one_position,
                                  [&](const Variables& typed) { return concatenate(typed, axis); });
  }
  return apply_op("concatenate", parts, {{"axis", axis}}, where);
}

Variable stack(const Variables& parts, Integer axis, SourceLocation where) {
  if (parts.empty()) fail("stack: there is nothing to join");
  if (has_numbers(parts)) {
    return ops::join_with_numbers("stack", parts, where, filled_like,
                                  [&](const Variables& typed) { return stack(typed, axis); });
  }
  for (const Variable& part : parts) {
    if (part.dtype() != parts[0].dtype() || provably_different(part.shape(), parts[0].shape())) {
      fail("stack: {} and {} must have the same type and shape", parts[0], part);
    }
  }
  Variables expanded;
  expanded.reserve(parts.size());
  for (const Variable& part : parts) expanded.push_back(expand_dims(Input(part, where), axis));
  return concatenate(expanded, axis, where);
}

}  // namespace dodiff
