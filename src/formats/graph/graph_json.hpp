#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/io.hpp"

// The text of graph files, which docs/reference/file-format.md describes. Nothing here touches the disk.
namespace dodiff {

inline constexpr std::int64_t kGraphFormatVersion = 1;

// The keys that a file may have.
const std::vector<std::string>& graph_file_keys();

// `read_weights` is given the name of the file of large tensors, if the text has one.
Graph read_graph(std::string_view text, const std::function<NamedTensors(const std::string&)>& read_weights);

// `write_weights` is given the large tensors, if there are any, and returns the name of their file.
std::string write_graph(const Graph& graph, const SaveOptions& options,
                        const std::function<std::string(const NamedTensors&)>& write_weights);
// The name of the weights, if the text starts as write_graph's does and has any, and otherwise nothing. It looks at the
// first lines only.
std::string weights_in_head(std::string_view text);

// As read_graph, for the text of the file at `path`, whose weights lie beside it.
Graph read_graph_file(std::string_view text, const std::string& path, bool map_weights);

}  // namespace dodiff
