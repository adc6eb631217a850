#pragma once

#include <cstdint>
#include <string_view>

namespace dodiff {

enum class ModelKind : std::uint8_t { graph_file, onnx, tensorflow };

// By the contents where they show it, and else by the name, so that the fitting reader says what is wrong.
ModelKind model_kind(std::string_view path, std::string_view contents);

class Descriptor;
// Whether the start of a regular file is enough to show that model_kind would take it for ONNX.
bool is_onnx_file(std::string_view path, const Descriptor& file);

// Throws, saying what the file is instead, unless it starts as an ONNX or TensorFlow model of that kind may.
void require_model_kind(ModelKind kind, std::string_view contents);

}  // namespace dodiff
