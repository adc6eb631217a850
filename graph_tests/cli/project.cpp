#include "cli/project.hpp"

#include "base/message.hpp"
#include "dodiff/io.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/normalization.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

TableProject::TableProject() {
  std::string text = "note,a,b,size,kind\n";
  const std::vector<double> draws = Tensor::uniform(float64, {202}, 1, -1, 1).to_vector<double>();
  for (std::size_t at = 0; at < draws.size(); at += 2) {
    const double a = draws[at];
    const double b = 1000 + 100 * draws[at + 1];
    text += message("\"x, y\",{},{},{},{}\n", a, b, 3 * a - b / 100 + 5, a > draws[at + 1] ? "<right>" : "left");
  }
  folder.write("data.csv", text);
}

void TableProject::save_model(const std::string& name, const std::function<Variable(const Variable&)>& build,
                              const Shape& input) const {
  const Graph graph;
  graph.set_outputs({build(graph.placeholder("x", float32, input)).named("y")});
  save(graph, folder.path(name));
}

void TableProject::save_network(std::int64_t width, bool noisy) const {
  save_model("model.json", [&](const Variable& x) {
    Variable h = tanh(layers::dense(x, "hidden", width));
    if (noisy) h = layers::dropout(layers::batch_norm(h, "norm"), 0.1);
    return softmax(layers::dense(h, "output", 2));
  });
}

Outcome TableProject::succeeds(const std::string& arguments, const std::string& program) const {
  const Outcome outcome = run_line(folder, program + " " + arguments);
  INFO(arguments << "\n" << outcome.output << outcome.errors);
  REQUIRE(outcome.code == 0);
  return outcome;
}

void TableProject::fails(int code, const std::string& arguments, const std::string& cause,
                         const std::string& program) const {
  INFO(arguments);
  const Outcome outcome = run_line(folder, program + " " + arguments);
  CHECK(outcome.code == code);
  CHECK_THAT(outcome.errors, says(cause));
}

std::vector<double> TableProject::predictions(const std::string& arguments) const {
  succeeds("run " + arguments + " -o predictions.npy");
  return load_npy(folder.path("predictions.npy")).to_vector<double>();
}

std::vector<Tensor> TableProject::weights(const std::string& name) const {
  std::vector<Tensor> all;
  const Graph graph = load(folder.path(name));
  for (const VariableKind kind : {VariableKind::parameter, VariableKind::state}) {
    for (const Variable& variable : graph.variables(kind)) all.push_back(variable.value());
  }
  return all;
}

}  // namespace dodiff::testing
