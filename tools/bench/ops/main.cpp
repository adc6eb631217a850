// Times single ops, forward and with their gradients, for beside_torch.py. It prints a JSON line for each, and writes
// its inputs and results to a folder so that PyTorch can do the same work.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <dodiff/grad.hpp>
#include <dodiff/io.hpp>
#include <span>

#include "cases.hpp"
#include "timing.hpp"

namespace dodiff::tools {
namespace {

std::uint64_t next_seed = 0;

void measure(const OpCase& op, const std::string& folder) {
  const Graph graph;
  Variables inputs;
  Variables real_inputs;
  std::vector<Tensor> values = op.inputs;
  const auto write = [&](const std::string& part, const Tensor& value) {
    save_npy(value, fmt::format("{}/{}.{}.npy", folder, op.name, part));
  };
  for (const Tensor& value : values) {
    write(fmt::format("input{}", inputs.size()), value);
    inputs.push_back(graph.placeholder("", value.dtype(), value.shape()));
    if (is_floating(value.dtype())) real_inputs.push_back(inputs.back());
  }
  const auto milliseconds = [&](const Variables& outputs) {
    return time_steps([&] { return compile(inputs, outputs); }, values, {}, {.seconds = 0.05}).step_ms;
  };
  const Variable y = op.apply(inputs);
  const Tensor result = compile(inputs, {y})(values)[0];
  write("result", result);
  fmt::print(R"({{"name": "{}", "inputs": {}, "forward_ms": {})", op.name, inputs.size(), milliseconds({y}));
  if (is_floating(y.dtype()) && !real_inputs.empty()) {
    values.push_back(reals(result.shape()));
    inputs.push_back(graph.placeholder("", y.dtype(), result.shape()));
    Variables outputs = vjp({y}, real_inputs, {inputs.back()});
    outputs.push_back(y);
    fmt::print(R"(, "both_ms": {})", milliseconds(outputs));
  }
  fmt::print("}}\n");
}

}  // namespace

Tensor reals(const Sizes& shape, double low, double high) {
  return Tensor::uniform(float32, shape, ++next_seed, low, high);
}

Tensor integers(const Sizes& shape, std::int64_t count) {
  return Tensor::uniform(int64, shape, ++next_seed, 0, static_cast<double>(count));
}

}  // namespace dodiff::tools

int main(int argc, char** argv) try {
  using namespace dodiff::tools;
  if (argc < 3) {
    std::fputs("usage: dodiff_op_bench FOLDER CASE...\n", stderr);
    return 2;
  }
  OpCases all;
  add_math_cases(all);
  add_network_cases(all);
  for (const std::string name : std::span(argv + 2, argv + argc)) {
    const auto found = std::ranges::find(all, name, &OpCase::name);
    if (found == all.end()) throw std::runtime_error("there is no case named " + name);
    measure(*found, argv[1]);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "dodiff_op_bench: {}\n", error.what());
  return 1;
}
