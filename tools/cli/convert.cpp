#include <dodiff/error.hpp>
#include <dodiff/interchange.hpp>

#include "commands.hpp"
#include "paths.hpp"

namespace dodiff::tools {

void ConvertCommand::operator()() const {
  refuse_other_formats(output_file);
  refuse_to_overwrite_weights(output_file, model);
  inputs.protect_from(output_file);
  if ((!outputs.empty() || !inputs.all.empty() || !inputs.each.empty()) && is_same_file(output_file, model) &&
      !has_ending(model, {".json"})) {
    throw Error(output_file + ": that would overwrite the model with a part of it");
  }
  const Graph graph = open_model(model, inputs, {.outputs = outputs, .lift_batch = lift_batch}).graph;
  if (!outputs.empty()) graph.set_outputs(outputs_named(graph, outputs));
  save(graph, output_file);
}

}  // namespace dodiff::tools
