#include <dodiff/error.hpp>
#include <dodiff/interchange.hpp>

#include "commands.hpp"

namespace dodiff::tools {

void ConvertCommand::operator()() const {
  if (output_file.ends_with(".pb")) throw Error(output_file + ": TensorFlow graphs are read, but not written");
  const Graph graph = open_model(model, inputs, {.outputs = outputs, .lift_batch = lift_batch}).graph;
  if (!outputs.empty()) graph.set_outputs(outputs_named(graph, outputs));
  save(graph, output_file);
}

}  // namespace dodiff::tools
