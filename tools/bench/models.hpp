#pragma once

#include <string>
#include <vector>

#include "timing.hpp"

// Inference on imported models. Each has a folder with model.onnx, inputs.safetensors and expected.safetensors.
namespace dodiff::tools {

// The models in a folder, sorted.
std::vector<std::string> model_names(const std::string& folder);

// Throws unless the model gives its expected results.
Timing time_inference(const std::string& folder, const CompileOptions& compile, const TimingOptions& timing);

}  // namespace dodiff::tools
