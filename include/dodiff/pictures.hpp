#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"

// Pictures of graphs and of training runs. Names stay text in them, whatever they hold.
namespace dodiff {

struct DotOptions {
  /// Each scope this deep becomes one box, and its derivative ops another; 0 folds nothing. By default it is the
  /// least depth that leaves three boxes of ops.
  std::optional<int> depth{};
};
/// A picture of the graph, for Graphviz.
std::string to_dot(const Graph& graph, const DotOptions& options = {});

/// What is left out has no part in the page.
struct Report {
  std::string title = "Training run";
  /// With its profile.
  History history{};
  std::optional<Evaluation> evaluation{};
  /// What was evaluated.
  std::string evaluated_on = "validation data";
  /// The names of the classes, in order.
  std::vector<std::string> classes{};
  /// For a table of its parameters.
  std::optional<Graph> graph{};
  /// What Graphviz makes of to_dot.
  std::string graph_svg{};
};

/// One HTML page that needs no other file, no network and no script.
std::string to_html(const Report& report);
/// Writes that page.
void save_html(const Report& report, const FilePath& path);

}  // namespace dodiff
