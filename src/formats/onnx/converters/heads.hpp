#pragma once

#include <cstdint>

#include "formats/onnx/converters/converters.hpp"

// What the standard's attention ops share with those of ONNX Runtime.
namespace dodiff::onnx {

// [batch, length, heads * features] to [batch, heads, length, features], unless it is that already.
Variable split_heads(const Variable& x, std::int64_t heads);
Variable merge_heads(const Variable& x);

// Rotates the first `count` features of each head, or all if that is 0. The tables are [batch, length, pairs], and may
// have more pairs than are needed.
Variable rotate_heads(const Variable& x, const Variable& cosines, const Variable& sines, std::int64_t count,
                      bool interleaved);

// Each head of keys or values, as often as there are query heads that it serves.
Variable for_each_head(const Call& call, const Variable& x, const Variable& query);
// `bias`, or 0 without one, where `visible` is true, and -inf elsewhere.
Variable hidden_unless(const Call& call, const Variable& visible, const Variable& bias, DType dtype);
// `bias`, with -inf for the keys after its end.
Variable bias_for_all_keys(const Call& call, const Variable& bias, const Variable& key);

// ONNX Runtime's Attention, from its queries, keys and values side by side. It ignores the call's first three inputs.
Values attend_to_projections(const Call& call, const Variable& projected);

}  // namespace dodiff::onnx
