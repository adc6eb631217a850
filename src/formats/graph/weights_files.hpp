#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file/staging.hpp"

// The file of weights beside a graph file or an ONNX model. Its name holds a hash of its contents, so new weights never
// take the place of those that the earlier model names, and renaming the model alone commits a save.
namespace dodiff {

enum class WeightsKind : std::uint8_t { safetensors, onnx_data };

// "model.HASH.safetensors" for "model.json", or "model.HASH.onnx_data" for "model.onnx".
std::string weights_name(const std::string& model, const std::vector<std::string_view>& contents, WeightsKind kind);

// The one file of weights that the model at `path` names, or nothing if there is no such model.
std::string weights_named_by(const std::string& path);

// Renames both files into place, and removes the weights that this leaves unused, if an earlier save wrote them.
// `name` is that of the new weights, if there are any.
void commit_model(const std::string& model, StagedFile& text, const std::string& name, StagedFile* weights);

}  // namespace dodiff
