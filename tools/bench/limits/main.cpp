// Measures what a step's time does not show: the cost of a graph for each sample, how evaluating and planning grow
// with the graph, the least cost of a call, the most that a matmul reaches, and what long use and a crowded machine do.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <dodiff/dodiff.hpp>
#include <filesystem>
#include <future>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <thread>

#include "platform/process.hpp"

namespace dodiff::tools {
namespace {

struct Options {
  int rounds = 5;
  std::int64_t graphs = 1'000'000;
  std::int64_t layers = 500;
  std::int64_t nodes = 1'000'000;
  std::int64_t rows = 8;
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

double peak_kib() { return static_cast<double>(platform::peak_resident_bytes()) / 1024; }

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
  // NOLINTNEXTLINE(cert-msc32-c, cert-msc51-cpp, *-random-generator-seed): every run has the same trees
  std::minstd_rand engine_;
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
    report(fmt::format("memory.peak_kib_after_{}", graphs), peak_kib());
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

// Each of these is a loss of x [rows, 16] and w [16, 16], with so many layers.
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

// A graph of scalars, from compile() to the end of its first call.
void measure_scalars(const Options& options) {
  for (const std::int64_t steps : {10 * options.layers, 100 * options.layers}) {
    const Variable x = Graph().placeholder("x", float64, {});
    Variable position = x;
    Variable speed = x;
    for (std::int64_t step = 0; step < steps; ++step) {
      speed -= 0.01 * sin(position);
      position += 0.01 * speed;
    }
    const double nodes = node_count(x.graph());
    const double seconds = least_seconds(options.rounds, 1, [&] { compile({x}, {position})(1.0); });
    report(fmt::format("scalars.us_a_node_of_{}", nodes), 1e6 * seconds / nodes);
  }
}

// The whole life of one deep graph.
void measure_depth(const Options& options) {
  const auto stage = [](std::string_view name, const std::function<void()>& work) {
    report(fmt::format("depth.{}_seconds", name), least_seconds(1, 1, work));
  };
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / fmt::format("dodiff-depth-{}.json", platform::process_id());
  const Tensor batch = drawn({options.rows, 16});
  Variable x = Graph().placeholder("x", float32, batch.shape());
  Variables results;
  stage("build", [&] { results = {chain(x, x.graph().parameter("w", drawn({16, 16})), options.nodes / 3)}; });
  stage("grad", [&] { results.push_back(grad(results[0], x)); });
  std::optional<Function> function;
  stage("plan", [&] { (*(function = compile({x}, results)))(batch); });
  stage("run", [&] { (*function)(batch); });
  report("depth.plan_peak_kib", peak_kib());
  function.reset();
  stage("save", [&] { save(x.graph(), file); });
  results.clear();
  stage("destroy", [&] { x = {}; });
  stage("load", [&] { load(file); });
  std::filesystem::remove(file);
  report("depth.peak_kib", peak_kib());
}

// With the defaults, this is the network of mlp_tiny.
Variable perceptron(const Variable& x, std::int64_t hidden = 64) {
  const Graph graph = x.graph();
  const auto dense = [&](const Variable& input, std::int64_t width) {
    const Variable weights = graph.parameter("", drawn({input.shape()[1].size(), width}));
    return matmul(input, weights) + graph.parameter("", drawn({width}));
  };
  return dense(tanh(dense(tanh(dense(x, hidden)), hidden)), 4);
}

Function training_step(std::int64_t hidden, int threads) {
  const Variable x = Graph().placeholder("x", float32, {"batch", 16});
  const Variable loss = mean(square(perceptron(x, hidden)));
  return compile({x}, {loss}, Adam{}.minimize(loss), {.threads = threads});
}

void measure_steps(const Options& /*options*/) {
  const Function step = training_step(16, 0);
  const Tensor batch = drawn({4, 16});
  std::int64_t done = 0;
  for (const std::int64_t steps : {1000, 1'000'000}) {
    for (; done < steps; ++done) step(batch);
    report(fmt::format("steps.peak_kib_after_{}", steps), peak_kib());
  }
}

void measure_shapes(const Options& /*options*/) {
  constexpr std::int64_t kRows = 10'000;
  const Function step = training_step(16, 0);
  const Tensor rows = drawn({kRows, 16});
  std::int64_t done = 0;
  for (const std::int64_t shapes : {100, 2000, 10'000}) {
    // Every size comes once, the large and the small mixed.
    for (; done < shapes; ++done) step(rows.rows(0, kRows - (done * 7919 % kRows)));
    report(fmt::format("shapes.peak_kib_after_{}", shapes), peak_kib());
  }
}

// The calls a second that `hosts` threads make together, each with what `make_call` gives it. The slow calls count too.
double calls_a_second(int hosts, double seconds, const std::function<std::function<void()>()>& make_call) {
  std::vector<std::function<void()>> calls(static_cast<std::size_t>(hosts));
  std::ranges::generate(calls, make_call);
  std::atomic<std::int64_t> made = 0;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const double taken = least_seconds(1, 1, [&] {
    std::vector<std::future<void>> threads(calls.size());  // their destructors wait
    std::ranges::transform(calls, threads.begin(), [&](const std::function<void()>& call) {
      return std::async(std::launch::async, [&] {
        for (; std::chrono::steady_clock::now() < end; ++made) call();
      });
    });
  });
  return static_cast<double>(made) / taken;
}

// A team's speed as a share of one thread's under the same load.
void measure_crowd(const Options& options) {
  struct Load {
    std::string_view name;
    int spinners = 0;  // threads that only keep a core busy
    int hosts = 1;
    int threads = 0;
  };
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  const auto stepping = [](std::int64_t size, int threads) -> std::function<void()> {
    return [step = training_step(size, threads), batch = drawn({size, 16})] { step(batch); };
  };
  const auto evaluating = [](std::int64_t size, int threads) -> std::function<void()> {
    const Variable x = Graph().placeholder("x", float32, {size, 16});
    return [x, y = perceptron(x, size), batch = drawn({size, 16}), threads] {
      ++*batch.data<float>();
      eval(y, {{x, batch}}, {.threads = threads});
    };
  };
  for (const Load& load : {Load{.name = "idle"},
                           {.name = "half_busy", .spinners = cores / 2},
                           {.name = "busy", .spinners = 2 * cores},
                           {.name = "many_hosts", .hosts = 2 * cores},
                           {.name = "many_threads", .threads = 4 * cores}}) {
    std::vector<std::future<void>> spinners(static_cast<std::size_t>(load.spinners));
    const auto measuring = std::make_shared<bool>();  // the spinners stop when it is gone
    for (std::future<void>& spinner : spinners) {
      spinner = std::async(std::launch::async, [watched = std::weak_ptr(measuring)] {
        while (!watched.expired()) {
        }
      });
    }
    for (const auto& [name, size, work] :
         {std::tuple("short_step", 128, +stepping), {"long_step", 512, +stepping}, {"eval", 128, +evaluating}}) {
      const auto speed = [&, width = size, call = work](int threads) {
        return calls_a_second(load.hosts, 0.2 * options.rounds, [&] { return call(width, threads); });
      };
      report(fmt::format("crowd.{}.{}", load.name, name), speed(load.threads) / speed(1));
    }
  }
}

void measure_inference(const Options& options) {
  const Variable x = Graph().placeholder("x", float32, {1, 16});
  const Function function = compile({x}, {perceptron(x)});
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
      {"planning", measure_planning}, {"inference", measure_inference}, {"matmul", measure_matmul},
      {"depth", measure_depth},       {"steps", measure_steps},         {"shapes", measure_shapes},
      {"crowd", measure_crowd},       {"scalars", measure_scalars}};
  Options options;
  std::vector<std::string> names;
  CLI::App app("Measures dodiff's overheads and limits: one JSON line a figure.");
  app.add_option("measures", names, "What to measure")->required()->check(CLI::IsMember(measures));
  app.add_option("--rounds", options.rounds, "More give a steadier best time")->check(CLI::Range(1, 1000));
  app.add_option("--graphs", options.graphs, "How many `memory` builds")->check(CLI::PositiveNumber);
  app.add_option("--layers", options.layers, "Of the smaller graphs of `planning` and `scalars`")
      ->check(CLI::Range(1, 100'000));
  app.add_option("--nodes", options.nodes, "Of the chain of `depth`")->check(CLI::PositiveNumber);
  app.add_option("--rows", options.rows, "Of that chain's tensors, which have 16 columns")->check(CLI::PositiveNumber);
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

int main(int argc, char** argv) try { return dodiff::tools::run_all(argc, argv); } catch (const std::exception& error) {
  fmt::print(stderr, "dodiff_limits: {}\n", error.what());
  return 1;
}
