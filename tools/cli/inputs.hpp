#pragma once

#include <dodiff/eval.hpp>
#include <dodiff/interchange.hpp>
#include <string>
#include <vector>

// What the subcommands read: a model, and values for its variables.
namespace dodiff::tools {

// The named variables, each once, or with no names the model's outputs.
Variables outputs_named(const Graph& graph, const std::vector<std::string>& names);

struct InputFiles {
  // A safetensors file, keyed by the variables' names.
  std::string all;
  // Each is NAME=FILE, and overrides `all`.
  std::vector<std::string> each;
};

struct Model {
  Graph graph;
  Feeds feeds;
};

// Any kind of model. Another engine's is imported for the values that are fed.
Model open_model(const std::string& path, const InputFiles& files, ImportOptions options = {});

// Throws if the two paths lead to one file. `what` is what that holds.
void refuse_to_overwrite(const std::string& destination, const std::string& other, std::string_view what);
// Throws if a model's destination is named as a TensorFlow graph.
void refuse_tensorflow(const std::string& destination);

Variables variables_of(const Feeds& feeds);
std::vector<Tensor> values_of(const Feeds& feeds);

}  // namespace dodiff::tools
