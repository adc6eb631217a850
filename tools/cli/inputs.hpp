#pragma once

#include <cstdint>
#include <dodiff/eval.hpp>
#include <dodiff/interchange.hpp>
#include <set>
#include <string>
#include <vector>

// What the subcommands read: a model, and values for its variables.
namespace dodiff::tools {

// The named variables, each once, or with no names the model's outputs.
Variables outputs_named(const Graph& graph, const std::vector<std::string>& names);
// The placeholders that the outputs need and that are not fed, in the graph's order. What only a fed variable reads is
// not needed.
Variables placeholders_behind(const Variables& outputs, const Feeds& feeds = {});
// Returns the ids of the variables behind `outputs` that are of this kind, or are computed from one that is.
std::set<std::uint32_t> ids_depending_on(VariableKind kind, const Variables& outputs);

struct InputFiles {
  // An npz or safetensors file, keyed by the variables' names.
  std::string all;
  // Each is NAME=FILE, and overrides `all`.
  std::vector<std::string> each;

  // Throws if `destination` is one of the files.
  void protect_from(const std::string& destination) const;
};

struct Model {
  Graph graph;
  Feeds feeds;
};

// Opens any kind of model, and converts the values to their variables' types. Another engine's model is imported for
// the values that are fed.
Model open_model(const std::string& path, const InputFiles& files, const ImportOptions& options = {});
// Throws if the outputs need a placeholder that is not fed.
void require_inputs(const Variables& outputs, const Feeds& feeds);

Variables variables_of(const Feeds& feeds);
std::vector<Tensor> values_of(const Feeds& feeds);

}  // namespace dodiff::tools
