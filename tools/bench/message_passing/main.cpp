// Times training steps of graph networks on large random graphs, for networks_beside_torch.py. It prints a JSON line,
// and writes the parameters and the inputs to a file so that PyTorch can do the same work.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <dodiff/dodiff.hpp>
#include <map>

#include "timing.hpp"

namespace dodiff::tools {
namespace {

// Each layer takes the features of the nodes, and returns new ones of the same width.
struct Layers {
  Variable from;
  Variable to;
  Dim nodes;
  std::int64_t width;

  static Variable dense(const Variable& x, const std::string& name, std::int64_t outputs) {
    const Graph graph = x.graph();
    const std::int64_t inputs = x.shape()[1].size();
    const double deviation = 1 / std::sqrt(static_cast<double>(inputs));
    const Tensor weights = Tensor::normal(float32, {inputs, outputs}, graph.parameters().size(), 0, deviation);
    return matmul(x, graph.parameter(name + ".w", weights)) +
           graph.parameter(name + ".b", Tensor::zeros(float32, {outputs}));
  }
  Variable degrees() const { return expand_dims(maximum(cast(bincount(to, nodes), float32), 1), 1); }

  // A dense layer on each edge reads both of its ends.
  Variable mpnn(const Variable& h, const std::string& name) const {
    const Variable message = relu(dense(concatenate({gather(h, from), gather(h, to)}, 1), name + ".message", width));
    const Variable update = dense(scatter_add(zeros_like(h), to, message), name + ".update", width);
    return layer_norm(h + update, h.graph().parameter(name + ".scale", Tensor::full(float32, {width}, 1)),
                      h.graph().parameter(name + ".shift", Tensor::zeros(float32, {width})));
  }

  Variable gcn(const Variable& h, const std::string& name) const {
    const Variable scale = rsqrt(degrees());
    return relu(
        segment_sum(gather(dense(h, name, width), from) * (gather(scale, from) * gather(scale, to)), to, nodes));
  }

  Variable sage(const Variable& h, const std::string& name) const {
    return relu(dense(concatenate({h, segment_sum(gather(h, from), to, nodes) / degrees()}, 1), name, width));
  }

  Variable gat(const Variable& h, const std::string& name) const {
    constexpr std::int64_t kHeads = 4;
    const Variable z = dense(h, name, width);
    const Variable of_senders = dense(z, name + ".from", kHeads);
    const Variable of_receivers = dense(z, name + ".to", kHeads);
    const Variable scores = leaky_relu(gather(of_senders, from) + gather(of_receivers, to), 0.2);
    const Variable weights = exp(scores - gather(stop_gradient(segment_max(scores, to, nodes)), to));
    const Variable shares = weights / gather(segment_sum(weights, to, nodes), to);
    const Variable heads = gather(reshape(z, {-1, kHeads, width / kHeads}), from) * expand_dims(shares, 2);
    return elu(reshape(segment_sum(heads, to, nodes), {-1, width}));
  }
};

int run(int argc, char** argv) {
  const std::map<std::string, Variable (Layers::*)(const Variable&, const std::string&) const> networks{
      {"mpnn", &Layers::mpnn}, {"gcn", &Layers::gcn}, {"sage", &Layers::sage}, {"gat", &Layers::gat}};
  std::string network;
  std::string file;
  std::int64_t nodes = 0;
  std::int64_t edges = 0;
  std::int64_t width = 0;
  TimingOptions options;
  CLI::App app("Times an Adam step of a graph network with three layers.");
  app.add_option("network", network)->required()->check(CLI::IsMember(networks));
  app.add_option("nodes", nodes)->required()->check(CLI::PositiveNumber);
  app.add_option("edges", edges)->required()->check(CLI::PositiveNumber);
  app.add_option("features", width)->required()->check(CLI::PositiveNumber);
  app.add_option("--write", file, "A safetensors file for the parameters and the inputs");
  app.add_option("--seconds", options.seconds, "The time to spend")->check(CLI::Range(0.0, 3600.0));
  app.add_flag("--plan", options.plan, "Print the plan");
  app.add_flag("--profile", options.profile, "Print the time of each op, or with --plan of each step");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const Graph graph;
  const Variables inputs{graph.placeholder("x", float32, {"nodes", 16}), graph.placeholder("from", int64, {"edges"}),
                         graph.placeholder("to", int64, {"edges"})};
  const Layers layers{.from = inputs[1], .to = inputs[2], .nodes = "nodes", .width = width};
  Variable h = relu(Layers::dense(inputs[0], "in", width));
  for (const char* name : {"a", "b", "c"}) h = (layers.*networks.at(network))(h, name);
  const Variable loss = mean(square(Layers::dense(h, "out", 1)));

  const auto ends = [&](int seed) { return Tensor::uniform(int64, {edges}, seed, 0, static_cast<double>(nodes)); };
  const std::vector batch{Tensor::normal(float32, {nodes, 16}, 100), ends(101), ends(102)};
  NamedTensors tensors{{"x", batch[0]}, {"from", batch[1]}, {"to", batch[2]}};
  for (const Variable& parameter : graph.parameters()) tensors[parameter.name()] = parameter.value();
  if (!file.empty()) save_safetensors(tensors, file);

  const Timing timing = time_steps([&] { return compile(inputs, {loss}, Adam{}.minimize(loss)); }, batch,
                                   [](const Results& results) { return results[0].item<double>(); }, options);
  fmt::print(stderr, "{}", timing.details);
  fmt::print("{{{}}}\n", json_members(timing));
  return 0;
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) try { return dodiff::tools::run(argc, argv); } catch (const std::exception& error) {
  fmt::print(stderr, "dodiff_message_bench: {}\n", error.what());
  return 1;
}
