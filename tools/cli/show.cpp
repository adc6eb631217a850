#include <fmt/core.h>

#include <algorithm>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <dodiff/op.hpp>
#include <dodiff/pictures.hpp>
#include <fstream>
#include <map>

#include "commands.hpp"
#include "graphviz.hpp"
#include "images/preprocessing.hpp"
#include "names.hpp"
#include "paths.hpp"
#include "platform/standard_path.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

void print_variables(const std::string& title, const Variables& variables) {
  if (variables.empty()) return;
  std::size_t width = 0;
  for (const Variable& variable : variables) width = std::max(width, variable.name().size());
  print_result("{}:\n", title);
  for (const Variable& variable : variables)
    print_result("  {:<{}}  {}\n", variable.name(), width, to_string(variable.type()));
}

std::string with_total(const std::string& title, const Variables& stored) {
  std::int64_t elements = 0;
  for (const Variable& variable : stored) elements += variable.shape().element_count().size();
  return fmt::format("{} ({} element{})", title, elements, elements == 1 ? "" : "s");
}

// The ops inside branches and loops are counted too.
void print_ops(const Graph& graph) {
  std::map<std::string, int> counts;
  int total = 0;
  for (std::vector<Graph> pending{graph}; !pending.empty();) {
    const std::vector<Node> nodes = pending.back().nodes();
    pending.pop_back();
    for (const Node& node : nodes) {
      ++counts[node.op().name];
      ++total;
      for (const auto& [name, attribute] : node.attributes()) {
        if (attribute.kind() != AttributeKind::subgraph) continue;
        const Variables results = attribute.as<Subgraph>().outputs();
        if (!results.empty()) pending.push_back(results[0].graph());
      }
    }
  }
  print_result("ops ({}):\n", total);
  for (const auto& [op, count] : counts) print_result("  {:>5}  {}\n", count, op);
}

void print_classes_and_preprocessing(const Graph& graph) {
  const std::vector<std::string> classes = TableNames(graph).classes;
  if (!classes.empty()) print_result("classes ({}):\n", classes.size());
  for (std::size_t index = 0; index < classes.size(); ++index) {
    print_result("  {:>5}  {}\n", index, printable(classes[index]));
  }
  const std::string options = as_options(remembered_settings(graph));
  if (!options.empty()) print_result("images:\n  {}\n", printable(options));
}

void draw(const Graph& graph, const ShowCommand& command) {
  const std::string& path = command.output_file;
  refuse_to_overwrite_model(path, command.model);
  const bool is_svg = command.svg || (!command.dot && has_ending(path, {".svg"}));
  if (!is_svg && !command.dot && !path.empty() && !has_ending(path, {".dot", ".gv"})) {
    throw Error(path + ": a picture's name ends in .svg or .dot");
  }
  const std::string dot = to_dot(graph, {.depth = command.depth});
  const std::string picture = is_svg ? to_svg(dot) : dot;
  if (path.empty()) {
    print_result("{}", picture);
  } else if (!(std::ofstream(platform::to_path(path), std::ios::binary) << picture << std::flush)) {
    throw Error(fmt::format("{}: cannot write it: {}", path, std::generic_category().message(errno)));
  }
}

}  // namespace

std::optional<std::string> ShowCommand::conflict() const {
  if (dot && has_ending(output_file, {".svg"})) return "--dot does not write an .svg file";
  if (svg && has_ending(output_file, {".dot", ".gv"})) return "--svg does not write a .dot or .gv file";
  return std::nullopt;
}

void ShowCommand::operator()() const {
  const Graph graph = load(model);
  if (dot || svg || depth || !output_file.empty()) {
    draw(graph, *this);
    return;
  }
  const Variables state = graph.variables(VariableKind::state);
  print_variables("inputs", graph.placeholders());
  print_variables(with_total("parameters", graph.parameters()), graph.parameters());
  print_variables(with_total("state", state), state);
  print_variables("outputs", graph.outputs());
  print_classes_and_preprocessing(graph);
  print_ops(graph);
}

}  // namespace dodiff::tools
