#include <dodiff/interchange.hpp>

#include "commands.hpp"

namespace dodiff::tools {

void ConvertCommand::operator()() const {
  refuse_other_formats(output_file);
  const Graph graph = open_model(model, inputs, {.outputs = outputs, .lift_batch = lift_batch}).graph;
  if (!outputs.empty()) graph.set_outputs(outputs_named(graph, outputs));
  save(graph, output_file);
}

}  // namespace dodiff::tools
