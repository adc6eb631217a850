#include "inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>

namespace dodiff::tools {
namespace {

Tensor load_tensor(const std::string& path, const std::string& name) {
  if (path.ends_with(".npy")) return load_npy(path);
  for (const char* ending : {".idx", "-ubyte", ".gz"}) {
    if (path.ends_with(ending)) return load_idx(path);
  }
  const NamedTensors tensors = load_safetensors(path);
  if (tensors.contains(name)) return tensors.at(name);
  if (tensors.size() == 1) return tensors.begin()->second;
  throw Error(fmt::format("{}: none of its {} tensors is named \"{}\"", path, tensors.size(), name));
}

}  // namespace

Graph load_model(const std::string& path) {
  if (path.ends_with(".onnx") || path.ends_with(".pb")) {
    throw Error(path + ": this version reads dodiff's graph files, but not ONNX or TensorFlow models");
  }
  return load(path);
}

Variables outputs_named(const Graph& graph, const std::vector<std::string>& names) {
  Variables outputs = names.empty() ? graph.outputs() : Variables{};
  for (const std::string& name : names) {
    if (std::ranges::find(outputs, graph[name]) == outputs.end()) outputs.push_back(graph[name]);
  }
  if (outputs.empty()) throw Error("the model has no outputs; name a variable");
  return outputs;
}

Feeds load_feeds(const Graph& graph, const InputFiles& files) {
  NamedTensors values = files.all.empty() ? NamedTensors{} : load_safetensors(files.all);
  std::erase_if(values, [&](const auto& entry) {
    if (graph.contains(entry.first)) return false;
    fmt::print(stderr, "dodiff: {}: \"{}\" is no variable of the model, and is ignored\n", files.all, entry.first);
    return true;
  });
  for (const std::string& assignment : files.each) {
    const std::size_t equals = assignment.find('=');
    const std::string name = graph[assignment.substr(0, equals)].name();
    values[name] = load_tensor(assignment.substr(equals + 1), name);
  }
  Feeds feeds;
  for (const auto& [name, value] : values) feeds.push_back({graph[name], value});
  return feeds;
}

Variables variables_of(const Feeds& feeds) {
  Variables variables(feeds.size());
  std::ranges::transform(feeds, variables.begin(), &Feed::variable);
  return variables;
}

std::vector<Tensor> values_of(const Feeds& feeds) {
  std::vector<Tensor> values(feeds.size());
  std::ranges::transform(feeds, values.begin(), &Feed::value);
  return values;
}

}  // namespace dodiff::tools
