#pragma once

#include <dodiff/eval.hpp>
#include <dodiff/interchange.hpp>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// What the subcommands read: a model, and values for its variables.
namespace dodiff::tools {

// Whether the path has one of these lower-case endings, in either case.
bool has_ending(std::string path, std::initializer_list<std::string_view> endings);
bool is_table(const std::string& path);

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
// Throws if the outputs need a placeholder that is not fed. What only a fed variable reads is not needed.
void require_inputs(const Variables& outputs, const Feeds& feeds);

// Throws if the two paths lead to one file. `what` is what that holds.
void refuse_to_overwrite(const std::string& destination, const std::string& other, std::string_view what);
// Throws if a model's destination is named as a TensorFlow graph, or as data.
void refuse_other_formats(const std::string& destination);

Variables variables_of(const Feeds& feeds);
std::vector<Tensor> values_of(const Feeds& feeds);

}  // namespace dodiff::tools
