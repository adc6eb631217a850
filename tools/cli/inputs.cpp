#include "inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <dodiff/data.hpp>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <filesystem>
#include <set>

namespace dodiff::tools {
namespace {

void refuse_table(const std::string& path) {
  if (is_table(path)) throw Error(path + ": only run reads a table as an input, with --data or --input");
}

Tensor load_tensor(const std::string& path, const std::string& name) {
  refuse_table(path);
  if (path.ends_with(".npy")) return load_npy(path);
  for (const char* ending : {".idx", "-ubyte", ".gz"}) {
    if (path.ends_with(ending)) return load_idx(path);
  }
  const NamedTensors tensors = path.ends_with(".npz") ? load_npz(path) : load_safetensors(path);
  if (tensors.contains(name)) return tensors.at(name);
  if (tensors.size() == 1) return tensors.begin()->second;
  throw Error(fmt::format("{}: none of its {} tensors is named \"{}\"", path, tensors.size(), name));
}

}  // namespace

bool has_ending(std::string path, std::initializer_list<std::string_view> endings) {
  for (char& letter : path) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(endings, [&](std::string_view ending) { return path.ends_with(ending); });
}

bool is_table(const std::string& path) { return has_ending(path, {".csv", ".tsv", ".txt"}); }

Variables outputs_named(const Graph& graph, const std::vector<std::string>& names) {
  Variables outputs = names.empty() ? graph.outputs() : Variables{};
  for (const std::string& name : names) {
    if (!contains(outputs, graph[name])) outputs.push_back(graph[name]);
  }
  if (outputs.empty()) throw Error("the model has no outputs; name a variable");
  return outputs;
}

Model open_model(const std::string& path, const InputFiles& files, ImportOptions options) {
  refuse_table(files.all);
  NamedTensors values = files.all.empty() ? NamedTensors{} : load_safetensors(files.all);
  std::set<std::string> required;
  for (const std::string& assignment : files.each) {
    const std::size_t equals = assignment.find('=');
    const std::string name = assignment.substr(0, equals);
    values[name] = load_tensor(assignment.substr(equals + 1), name);
    required.insert(name);
  }
  for (const auto& [name, value] : values) options.inputs[name] = value.type();
  Model model{.graph = load(path, options), .feeds = {}};
  for (const auto& [name, value] : values) {
    if (model.graph.contains(name) || required.contains(name)) {
      model.feeds.push_back({model.graph[name], value});
    } else {
      fmt::print(stderr, "dodiff: {}: \"{}\" is no variable of the model, and is ignored\n", files.all, name);
    }
  }
  return model;
}

void require_inputs(const Variables& outputs, const Feeds& feeds) {
  std::set<std::uint32_t> seen;
  for (const Feed& feed : feeds) seen.insert(feed.variable.id());
  for (Variables pending = outputs; !pending.empty();) {
    const Variable variable = pending.back();
    pending.pop_back();
    if (!seen.insert(variable.id()).second) continue;
    if (variable.kind() == VariableKind::placeholder) {
      throw Error(fmt::format("the input {} needs a value; give it with --input {}=FILE or --inputs FILE",
                              to_string(variable), variable.name()));
    }
    if (variable.kind() != VariableKind::result) continue;
    for (const Variable& input : variable.node().inputs()) pending.push_back(input);
  }
}

void refuse_to_overwrite(const std::string& destination, const std::string& other, std::string_view what) {
  const auto resolved = [](const std::string& path) {
    std::error_code error;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  if (resolved(destination).empty() || resolved(destination) != resolved(other)) return;
  throw Error(fmt::format("{}: that would overwrite {}", destination, what));
}

void refuse_other_formats(const std::string& destination) {
  if (has_ending(destination, {".pb"})) throw Error(destination + ": TensorFlow graphs are read, but not written");
  if (has_ending(destination, {".safetensors", ".npy", ".npz", ".csv", ".tsv"})) {
    throw Error(destination + ": a model is written as .json or .onnx");
  }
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
