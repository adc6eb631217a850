#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "dodiff/io.hpp"

// The text of graph files, which docs/file-format.md describes. Nothing here touches the disk.
namespace dodiff {

inline constexpr std::int64_t kGraphFormatVersion = 1;

// `read_weights` is given the name of the file of large tensors, if the text has one.
Graph read_graph(std::string_view text, const std::function<NamedTensors(const std::string&)>& read_weights);

// `write_weights` is given the large tensors, if there are any, and returns the name of their file.
std::string write_graph(const Graph& graph, const SaveOptions& options,
                        const std::function<std::string(const NamedTensors&)>& write_weights);
// The same for the text of the file at `path`, whose weights lie beside it.
Graph read_graph_file(std::string_view text, const std::string& path);

}  // namespace dodiff
