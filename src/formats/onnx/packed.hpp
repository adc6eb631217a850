#pragma once

#include "formats/onnx/call.hpp"
#include "formats/onnx/tensors.hpp"

// Integers of fewer than 8 bits, several of which share a byte. The first has its lowest bits.
namespace dodiff::onnx {

// The first `count` of those along the last axis of `bytes`, one in each byte. int8 holds signed ones.
Variable unpacked(const Variable& bytes, std::int64_t bits, std::int64_t count);

// x as a constant, if it follows from constants alone. Plans fold nothing that grows, and would unpack on each call.
Variable settled(const Variable& x);

// What the name of a stored tensor stands for, given the variable that holds it.
Value stored_value(const StoredTensor& tensor, const Variable& stored);

}  // namespace dodiff::onnx
