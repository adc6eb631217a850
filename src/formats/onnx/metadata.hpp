#pragma once

#include <string>

#include "dodiff/graph.hpp"
#include "formats/onnx/model.hpp"

// A graph's metadata as a model's metadata_props, whose values are strings. A list is written as a JSON array.
namespace dodiff::onnx {

// Fields to append to a ModelProto's bytes.
std::string metadata_fields(const Metadata& metadata);
void add_metadata(const Properties& properties, const Graph& graph);

}  // namespace dodiff::onnx
