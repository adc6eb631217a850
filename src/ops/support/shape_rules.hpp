#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "ops/support/rules.hpp"

// What the ops that rearrange elements share. Their sizes and axes may come from variables.
namespace dodiff::ops {

// Slice bounds beyond either end of any axis.
inline constexpr std::int64_t kToEnd = std::numeric_limits<std::int64_t>::max();
inline constexpr std::int64_t kToStart = std::numeric_limits<std::int64_t>::min();

// An attribute as the shape of a result. Throws if a size is negative or the shape too large.
Shape shape_attribute(const InferContext& op, std::string_view name);
// An attribute's integers, if all are known. Throws NotYetKnown if not even their number is.
std::optional<Sizes> known_integers(const InferContext& op, std::string_view name);
Dims unknown_dims(std::size_t count);

// How many integers an attribute holds, if that is known.
std::optional<std::int64_t> length_of(const Attribute& attribute);
// `first` and then `second`.
Integers joined(const Graph& graph, const Integers& first, const Integers& second);
// behind_batch, for axes that may come from a variable.
Integers axes_behind_batch(const Graph& graph, const Integers& axes);

// The size of one axis of x, as int64[1].
Variable size_along(const Variable& x, const Integers& axis);
// The sizes of the axes [begin, end) of x, as an int64 vector. It needs no rank.
Variable sizes_between(const Variable& x, std::int64_t begin, std::int64_t end = kToEnd);
// Joins the axes [begin, end) into one, which is also right where a size turns out to be 0.
Variable merge_axes(const Variable& x, int begin, int end);

// The batching rule of an op whose inputs all take the batch axis and whose only axis is the attribute "axis".
std::vector<Batched> batch_along_axis(const BatchContext& op);
// The permute rule of such an op.
std::optional<Attributes> permute_axis(const InferContext& op, const Sizes& axes);
// [a, b, ...] to [a * b, ...], and back given a variable that starts with [a, b].
Variable merge_leading_axes(const Variable& x);
Variable split_leading_axis(const Variable& x, const Variable& like);
// The batching rule of an op whose operands all start with one batch axis of their own, which vmap's joins.
std::vector<Batched> batch_merged(const BatchContext& op);

// Contents stand in for a value, so an integer that is too far below zero for a Dim is unknown in them.
Dims exact_contents(const Sizes& integers);
// The elements of an input of rank 0 or 1, as far as they are known.
std::optional<Dims> contents_of(const InferContext& op, std::size_t input);
// The contents rule of an op that keeps its elements in order.
std::optional<Dims> same_contents(const InferContext& op);

}  // namespace dodiff::ops
