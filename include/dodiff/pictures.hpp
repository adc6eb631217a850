#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"

/// @file
/// @ingroup training
/// Draws graphs, and writes HTML reports of training runs. Names are escaped, so they always appear as plain text.

namespace dodiff {

/// Options for to_dot().
struct DotOptions {
  /// Collapses each name scope at this depth into one box, and its derivative ops into another. 0 collapses nothing.
  /// The default is the smallest depth that leaves at least three boxes of ops.
  std::optional<int> depth{};
};
/// Returns a picture of the graph in Graphviz's DOT language.
DODIFF_API std::string to_dot(const Graph& graph, const DotOptions& options = {});

/// The contents of an HTML report. A member that you leave empty does not appear on the page.
struct Report {
  /// The page's title.
  std::string title = "Training run";
  /// The training history, including its profile.
  History history{};
  /// The results of evaluate().
  std::optional<Evaluation> evaluation{};
  /// The name of the data that was evaluated.
  std::string evaluated_on = "validation data";
  /// The names of the classes, in order.
  std::vector<std::string> classes{};
  /// The model, whose parameters are listed in a table.
  std::optional<Graph> graph{};
  /// A picture of the model: the SVG that Graphviz renders from to_dot().
  std::string graph_svg{};
};

/// Returns the report as one self-contained HTML page. The page needs no other file, network access or script.
DODIFF_API std::string to_html(const Report& report);
/// Writes the page of to_html() to a file.
DODIFF_API void save_html(const Report& report, const FilePath& path);

}  // namespace dodiff
