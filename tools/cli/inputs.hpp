#pragma once

#include <dodiff/eval.hpp>
#include <string>
#include <vector>

// What the subcommands read: a model, and values for its variables.
namespace dodiff::tools {

// Every kind of model that the command takes.
Graph load_model(const std::string& path);

// The named variables, each once, or with no names the model's outputs.
Variables outputs_named(const Graph& graph, const std::vector<std::string>& names);

struct InputFiles {
  // A safetensors file, keyed by the variables' names.
  std::string all;
  // Each is NAME=FILE, and overrides `all`.
  std::vector<std::string> each;
};

Feeds load_feeds(const Graph& graph, const InputFiles& files);
Variables variables_of(const Feeds& feeds);
std::vector<Tensor> values_of(const Feeds& feeds);

}  // namespace dodiff::tools
