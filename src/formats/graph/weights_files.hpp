#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dodiff/io.hpp"

// The names of graph files' weights, and which graph files use them.
namespace dodiff {

// "model.HASH.safetensors" for "model.json", where the hash is of the tensors.
std::string weights_name(const std::string& json, const NamedTensors& tensors);
// Whether a name has that form. No other file is ever removed.
bool is_weights_name(std::string_view name);

// The weights that the graph file at `path` names, or nothing if there is no such graph file.
std::string weights_named_by(const std::string& path);

// Those of `names` that no graph file in the folder of `json` names, other than `json` itself.
std::vector<std::string> unshared_weights(std::vector<std::string> names, const std::string& json);

}  // namespace dodiff
