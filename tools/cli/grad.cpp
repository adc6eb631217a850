#include <fmt/core.h>

#include <algorithm>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <dodiff/ops/shape.hpp>
#include <set>

#include "commands.hpp"
#include "paths.hpp"

namespace dodiff::tools {

void GradCommand::operator()() const {
  refuse_other_formats(output_file);
  refuse_to_overwrite_weights(output_file, model);
  const Graph graph = load(model, {.lift_batch = lift_batch});
  Variables outputs = graph.outputs();
  const Variable y = graph[of];
  Variable seed;
  if (!cotangent.empty()) {
    seed = graph.contains(cotangent) ? graph[cotangent] : graph.placeholder(cotangent, y.dtype(), y.shape());
  }

  Variables xs;
  std::vector<std::string> names;
  for (const std::string& request : with_respect_to) {
    const std::size_t equals = graph.contains(request) ? std::string::npos : request.rfind('=');
    const std::string x = request.substr(0, equals);
    const std::string name = equals == std::string::npos ? x + "_grad" : request.substr(equals + 1);
    xs.push_back(graph[x]);
    if (name.empty() || graph.contains(name) || std::ranges::find(names, name) != names.end()) {
      throw Error(fmt::format("the name \"{}\" is not free for a gradient; give another with --wrt {}=NAME", name, x));
    }
    names.push_back(name);
  }

  std::set<std::uint32_t> keeping_names;
  for (const Variable& variable : graph.variables()) keeping_names.insert(variable.id());
  const Variables gradients = grad(y, xs, seed);
  // A name that was made up for a derivative op gives way to one that was asked for.
  for (const std::string& name : names) {
    std::string other = name;
    while (graph.contains(other) || std::ranges::find(names, other) != names.end()) other += '_';
    if (graph.contains(name)) graph[name].named(other);
  }
  for (std::size_t i = 0; i < xs.size(); ++i) {
    // A gradient may be the cotangent itself, or be shared by two variables.
    const bool is_free = keeping_names.insert(gradients[i].id()).second;
    outputs.push_back((is_free ? gradients[i] : identity(gradients[i])).named(names[i]));
  }
  graph.set_outputs(outputs);
  save(graph, output_file);
}

}  // namespace dodiff::tools
