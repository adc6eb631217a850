#include "ops/support/shape_rules.hpp"

#include <algorithm>

#include "dodiff/ops/shape.hpp"
#include "graph/inference.hpp"

namespace dodiff::ops {

Shape shape_attribute(const InferContext& op, std::string_view name) {
  Shape shape = op.dims(name);
  if (shape.rank() > kMaxRank) fail("a tensor has at most {} axes, not {}", kMaxRank, shape.rank());
  if (std::ranges::any_of(shape.dims(), [](Dim dim) { return dim.is_static() && dim.size() < 0; })) {
    fail("the shape {} has a negative size", shape);
  }
  if (shape.is_static()) product(shape.sizes());
  return shape;
}

std::optional<Sizes> known_integers(const InferContext& op, std::string_view name) {
  if (std::optional<Sizes> integers = literal(op.attribute(name))) return integers;
  const Shape integers = op.dims(name);
  if (!integers.is_static()) return std::nullopt;
  return integers.sizes();
}

Dims unknown_dims(std::size_t count) {
  Dims dims(count, Dim::unknown());
  return dims;
}

std::optional<std::int64_t> length_of(const Attribute& attribute) {
  switch (attribute.kind()) {
    case AttributeKind::integers: return std::ssize(attribute.as<Sizes>());
    case AttributeKind::dims: return std::ssize(attribute.as<Dims>());
    case AttributeKind::variable: {
      // A shape rule is given no variable where not even the length is known.
      if (!attribute.as<Variable>().defined()) return std::nullopt;
      const Shape shape = attribute.as<Variable>().shape();
      if (!shape.is_static()) return std::nullopt;
      return shape.element_count().size();
    }
    default: return 1;
  }
}

Integers joined(const Graph& graph, const Integers& first, const Integers& second) {
  std::optional<Sizes> head = literal(first);
  const std::optional<Sizes> tail = literal(second);
  if (!head || !tail) return concatenate({as_variable(graph, first), as_variable(graph, second)});
  head->insert(head->end(), tail->begin(), tail->end());
  return *head;
}

Integers axes_behind_batch(const Graph& graph, const Integers& axes) {
  if (const std::optional<Sizes> known = literal(axes)) return behind_batch(*known);
  const Variable given = as_variable(graph, axes);
  return apply_operands("where", {apply_operands("less", {given, 0}), given, apply_operands("add", {given, 1})});
}

Variable size_along(const Variable& x, const Integers& axis) {
  const std::optional<Sizes> known = literal(axis);
  if (!known) return reshape(slice(slice(shape_of(x), axis, kToEnd), 0, 1), 1);
  const bool has_rank = x.shape().has_rank();
  const std::int64_t index = has_rank ? normalize_axis(known->at(0), x.rank()) : known->at(0);
  const Variable size = slice(shape_of(x), index, index == -1 || index == kToEnd ? kToEnd : index + 1);
  return has_rank ? size : reshape(size, 1);
}

Variable sizes_between(const Variable& x, std::int64_t begin, std::int64_t end) {
  return slice(shape_of(x), begin, end);
}

Variable merge_axes(const Variable& x, int begin, int end) {
  Dims dims = x.shape().dims();
  const Dim merged = Shape(Dims(dims.begin() + begin, dims.begin() + end)).element_count();
  dims.insert(dims.erase(dims.begin() + begin, dims.begin() + end), merged);
  const auto is_open = [](Dim dim) { return !dim.is_static(); };
  const auto open = std::ranges::count_if(dims, is_open);
  if (open == 0 || (open == 1 && std::ranges::count(dims, Dim(0)) == 0)) {
    std::ranges::replace_if(dims, is_open, Dim(-1));
    return reshape(x, dims);
  }
  const Variable sizes = shape_of(x);
  Variable size = merged.is_static() ? as_variable(x.graph(), merged) : slice(sizes, begin, begin + 1);
  for (int axis = begin + 1; axis < end && !merged.is_static(); ++axis) {
    size = apply_op("multiply", {size, slice(sizes, axis, axis + 1)});
  }
  return reshape(x, concatenate({slice(sizes, 0, begin), size, slice(sizes, end, kToEnd)}));
}

std::vector<Batched> batch_along_axis(const BatchContext& op) {
  Variables inputs;
  for (std::size_t index = 0; index < op.inputs().size(); ++index) inputs.push_back(op.batched_input(index));
  const Attribute& axis = op.attribute("axis");
  const Attribute moved = axis.kind() == AttributeKind::integer
                              ? Attribute(behind_batch(axis.as<std::int64_t>()))
                              : Attribute(reshape(as_variable(op.graph(), axes_behind_batch(op.graph(), axis)), {}));
  const Variables outputs = add_node(op.graph(), op.op().name, inputs, with(op.attributes(), {{"axis", moved}}));
  return {outputs.begin(), outputs.end()};
}

std::optional<Attributes> permute_axis(const InferContext& op, const Sizes& axes) {
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), static_cast<int>(axes.size()));
  return with(op.attributes(), {{"axis", std::ranges::find(axes, axis) - axes.begin()}});
}

Variable merge_leading_axes(const Variable& x) {
  if (x.rank() < 2) fail("{} has no two leading axes to merge", x);
  return merge_axes(x, 0, 2);
}

Variable split_leading_axis(const Variable& x, const Variable& like) {
  const auto sizes_between = [](const Variable& variable, int begin, int end) -> Integers {
    const Dims dims = variable.shape().dims();
    const Shape part = Dims(dims.begin() + begin, dims.begin() + end);
    return part.is_static() ? Integers(part.sizes()) : Integers(slice(shape_of(variable), begin, end));
  };
  if (x.rank() < 1 || like.rank() < 2) fail("cannot split the leading axis of {} as in {}", x, like);
  return reshape(x, joined(x.graph(), sizes_between(like, 0, 2), sizes_between(x, 1, x.rank())));
}

std::vector<Batched> batch_merged(const BatchContext& op) {
  Variables merged;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) merged.push_back(merge_leading_axes(op.batched_input(i)));
  return {split_leading_axis(apply_op(op.op().name, merged, op.attributes()), op.batched_input(0))};
}

Dims exact_contents(const Sizes& integers) {
  Dims contents;
  contents.reserve(integers.size());
  for (const std::int64_t integer : integers) {
    contents.push_back(Dim(integer).size() == integer ? Dim(integer) : Dim::unknown());
  }
  return contents;
}

std::optional<Dims> contents_of(const InferContext& op, std::size_t input) {
  const Facts& facts = op.facts(input);
  if (facts.contents) return facts.contents;
  const Shape& shape = facts.type.shape;
  if (!shape.is_static() || shape.rank() > 1 || shape.element_count().size() > kMaxContents) return std::nullopt;
  if (!facts.value.defined()) return unknown_dims(static_cast<std::size_t>(shape.element_count().size()));
  return exact_contents(facts.value.to_vector<std::int64_t>());
}

std::optional<Dims> same_contents(const InferContext& op) { return contents_of(op, 0); }

}  // namespace dodiff::ops
