#pragma once

#include <string>
#include <string_view>

#include "dodiff/graph.hpp"

// A model that was trained on a table has the names of its columns and classes as constants that nothing reads, such as
// "classes/cat". In an ONNX file each is an entry of the model's metadata, with its integers as text.
namespace dodiff::onnx {

// Fields to append to a ModelProto's bytes.
std::string table_name_fields(const Graph& graph);
void add_table_names(std::string_view model_bytes, const Graph& graph);

}  // namespace dodiff::onnx
