// Measures what a step's time does not show: the cost of a graph for each sample, how evaluating and planning grow
// with the graph, the least cost of a call, and the most that a matmul reaches.
#include <fmt/format.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <chrono>
#include <dodiff/dodiff.hpp>
#include <limits>
#include <map>
#include <random>

namespace dodiff::tools {
namespace {

struct Options {
  int rounds = 5;
  std::int64_t graphs = 1'000'000;
  std::int64_t layers = 500;
};

// The least of some rounds, since whatever else the machine does can only add to a time.
double least_seconds(int rounds, std::int64_t repeats, const std::function<void()>& work) {
  double least = std::numeric_limits<double>::infinity();
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < repeats; ++i) work();
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least / static_cast<double>(repeats);
}

void report(std::string_view name, double value) {
  fmt::print("{{\"measure\": \"{}\", \"value\": {:.5g}}}\n", name, value);
}

Tensor drawn(const Sizes& sizes) { return Tensor::uniform(float32, sizes, 1, -0.1, 0.1); }
double node_count(const Graph& graph) { return static_cast<double>(graph.nodes().size()); }

// A recursive network, which builds, differentiates and runs a new tree for each sample.
class TreeNetwork {
 public:
  Graph run(std::size_t leaves) {
    const Graph graph;
    const Variables parameters{graph.parameter("left", weights_), graph.parameter("right", weights_),
                               graph.parameter("bias", word_)};
    Variables trees;
    while (trees.size() < leaves) trees.push_back(graph.constant(word_));
    while (trees.size() > 1) {
      const Variable last = trees.back();
      trees.pop_back();
      Variable& other = trees[engine_() % trees.size()];
      other = tanh(matmul(other, parameters[0]) + matmul(last, parameters[1]) + parameters[2]);
    }
    eval(grad(sum(square(trees.front())), parameters));
    return graph;
  }

 private:
  Tensor weights_ = drawn({16, 16});
  Tensor word_ = drawn({1, 16});
  std::minstd_rand
      engine_;  // NOLINT(cert-msc32-c, cert-msc51-cpp, *-random-generator-seed): every run has the same trees
};

void measure_trees(const Options& options) {
  constexpr std::size_t kLeaves = 16;
  TreeNetwork network;
  const double nodes = node_count(network.run(kLeaves));
  report("tree.nodes", nodes);
  report("tree.us_a_node", 1e6 * least_seconds(10 * options.rounds, 20, [&] { network.run(kLeaves); }) / nodes);
}

void measure_memory(const Options& options) {
  TreeNetwork network;
  std::int64_t done = 0;
  for (const std::int64_t graphs : {options.graphs / 1000, options.graphs}) {
    for (; done < graphs; ++done) network.run(2 + static_cast<std::size_t>(done % 2));
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-union-access): glibc declares it so
    report(fmt::format("memory.peak_kib_after_{}", graphs), static_cast<double>(usage.ru_maxrss));
  }
}

void measure_growth(const Options& options) {
  for (const std::int64_t additions : {1000, 10'000, 100'000}) {
    const double seconds = least_seconds(options.rounds, 1, [&] {
      const Graph graph;
      const Variable step = graph.parameter("step", drawn({4}));
      Variable total = step;
      for (std::int64_t i = 0; i < additions; ++i) eval(total += step);
    });
    report(fmt::format("growth.us_an_eval_of_{}", additions), 1e6 * seconds / static_cast<double>(additions));
  }
}

// Each of these is a loss of x [8, 16] and w [16, 16], with so many layers.
Variable chain(const Variable& x, const Variable& w, std::int64_t layers) {
  Variable y = matmul(x, w);
  for (std::int64_t layer = 0; layer < layers; ++layer) y = tanh(y * 1.01) + x;
  return mean(y);
}

Variable fan(const Variable& x, const Variable& w, std::int64_t layers) {
  const Variable shared = matmul(x, w);
  Variables branches;
  for (std::int64_t layer = 0; layer < layers; ++layer)
    branches.push_back(sin(shared * x.graph().parameter("", drawn({16}))));
  return mean(square(concatenate(branches, 1)));
}

Variable unrolled(const Variable& x, const Variable& w, std::int64_t layers) {
  const Variable sequence = x.graph().parameter("sequence", drawn({layers, 8, 16}));
  Variable state = x;
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const Variable sums = matmul(state, w) + select(sequence, 0, layer);
    state = sigmoid(sums) * state + tanh(sums);
  }
  return mean(state);
}

void measure_planning(const Options& options) {
  for (const auto& [name, network] : {std::pair("chain", &chain), {"fan", &fan}, {"unrolled", &unrolled}}) {
    for (const std::int64_t layers : {options.layers, 10 * options.layers}) {
      const Graph graph;
      const Variable x = graph.placeholder("x", float32, {8, 16});
      const Variable loss = network(x, graph.parameter("w", drawn({16, 16})), layers);
      const Updates updates = Adam{}.minimize(loss);
      const Tensor batch = drawn({8, 16});
      const double seconds = least_seconds(options.rounds, 1, [&] { compile({x}, {loss}, updates)(batch); });
      report(fmt::format("planning.{}.us_a_node_of_{}", name, node_count(graph)), 1e6 * seconds / node_count(graph));
    }
  }
}

// The network of mlp_tiny, whose two hidden layers have 64 units each.
void measure_inference(const Options& options) {
  const Graph graph;
  const auto dense = [&](const Variable& input, std::int64_t width) {
    const Variable weights = graph.parameter("", drawn({input.shape()[1].size(), width}));
    return matmul(input, weights) + graph.parameter("", drawn({width}));
  };
  const Variable x = graph.placeholder("x", float32, {1, 16});
  const Function function = compile({x}, {dense(tanh(dense(tanh(dense(x, 64)), 64)), 4)});
  const Tensor sample = drawn({1, 16});
  report("inference.us", 1e6 * least_seconds(10 * options.rounds, 2000, [&] { function(sample); }));
}

void measure_matmul(const Options& options) {
  for (const std::int64_t size : {1024, 2048}) {
    const Graph graph;
    const Variables operands{graph.placeholder("a", float32, {size, size}),
                             graph.placeholder("b", float32, {size, size})};
    const Function function = compile(operands, {matmul(operands[0], operands[1])});
    const std::array values{drawn({size, size}), drawn({size, size})};
    const double seconds = least_seconds(2 * options.rounds, 1, [&] { function(values); });
    report(fmt::format("matmul.gflops_at_{}", size), 2e-9 * static_cast<double>(size * size * size) / seconds);
  }
}

int run_all(int argc, char** argv) {
  const std::map<std::string, void (*)(const Options&)> measures{
      {"tree", measure_trees},        {"memory", measure_memory},       {"growth", measure_growth},
      {"planning", measure_planning}, {"inference", measure_inference}, {"matmul", measure_matmul}};
  Options options;
  std::vector<std::string> names;
  CLI::App app("Measures dodiff's overheads and limits: one JSON line a figure.");
  app.add_option("measures", names, "What to measure")->required()->check(CLI::IsMember(measures));
  app.add_option("--rounds", options.rounds, "More give a steadier best time")->check(CLI::Range(1, 1000));
  app.add_option("--graphs", options.graphs, "How many `memory` builds")->check(CLI::PositiveNumber);
  app.add_option("--layers", options.layers, "Of the smaller graphs of `planning`")->check(CLI::Range(1, 100'000));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  for (const std::string& name : names) measures.at(name)(options);
  return 0;
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) { return dodiff::tools::run_all(argc, argv); }
