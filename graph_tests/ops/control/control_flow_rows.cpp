#include <cmath>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/control/subgraph_rules.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

Tensor mapped(const Tensor& a, const Tensor& b, const std::function<double(double, double)>& function) {
  return tabulate(a.shape(), [&](const Sizes& index) { return function(at(a, index), at(b, index)); });
}

// The inputs are a predicate, x and y.
OpCase branch_case(bool taken) {
  return {.op = "cond",
          .inputs = {Tensor::scalar(taken), reals({2, 3}), reals({3})},
          .reference = [taken](const Tensors& in) -> Tensors {
            if (taken) return {mapped(in[1], in[2], [](double x, double y) { return std::sin(x) * y; }), in[1]};
            return {in[1], mapped(in[1], in[1], [](double x, double /*same*/) { return x * x; })};
          },
          .build =
              [](const Variables& in) {
                return cond(
                    in[0], [&] { return Variables{sin(in[1]) * in[2], in[1]}; },
                    [&] { return Variables{in[1], in[1] * in[1]}; });
              }};
}

// A recurrent layer whose inputs are h, a sequence and a matrix. It gives the last h, every h, and every earlier h
// times the index.
OpCase recurrent_case(std::int64_t steps, const ScanOptions& options) {
  const auto reference = [=](const Tensors& in) -> Tensors {
    Tensors before(static_cast<std::size_t>(steps));
    Tensors after = before;
    Tensor h = in[0];
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t t = options.reverse ? steps - 1 - step : step;
      before[static_cast<std::size_t>(t)] = h;
      h = tabulate(h.shape(), [&](const Sizes& i) {
        double total = at(in[1], {t, i[0], i[1]});
        for (std::int64_t k = 0; k < 3; ++k) total += at(h, {i[0], k}) * at(in[2], {k, i[1]});
        return std::tanh(total);
      });
      after[static_cast<std::size_t>(t)] = h;
    }
    const auto element = [](const Tensors& all, const Sizes& i) {
      return at(all[static_cast<std::size_t>(i[0])], {i[1], i[2]});
    };
    return {h, tabulate(in[1].shape(), [&](const Sizes& i) { return element(after, i); }),
            tabulate(in[1].shape(), [&](const Sizes& i) { return element(before, i) * static_cast<double>(i[0]); })};
  };
  const auto build = [=](const Variables& in) {
    const auto cell = [&](const Variables& h, const Variables& x, const Variable& index) {
      const Variable next = tanh(matmul(h[0], in[2]) + x[0]);
      return ScanResult{.carries = {next}, .outputs = {next, h[0] * cast(index, next.dtype())}};
    };
    const auto [carries, outputs] = scan(cell, {in[0]}, {in[1]}, options);
    return ops::chained(carries, outputs);
  };
  return {.op = "scan",
          .inputs = {reals({2, 3}), reals({steps, 2, 3}), reals({3, 3}, -0.7, 0.7)},
          .reference = reference,
          .build = build};
}

// Two carries that change places, with no sequence.
OpCase swapping_case() {
  const auto reference = [](Tensors in) {
    for (int step = 0; step < 3; ++step)
      in = {in[1], mapped(in[0], in[1], [](double a, double b) { return std::sin(a) + b; })};
    return in;
  };
  const auto build = [](const Variables& in) {
    const auto step = [](const Variables& c, const Variables& /*none*/) {
      return ScanResult{.carries = {c[1], sin(c[0]) + c[1]}};
    };
    return scan(step, in, {}, {.length = 3}).carries;
  };
  return {.op = "scan", .inputs = {reals({4}), reals({4})}, .reference = reference, .build = build};
}

// x becomes sin(x) * y while a counter is below the limit.
OpCase while_case(std::int64_t limit, const WhileOptions& options = {}) {
  const auto reference = [limit](const Tensors& in) -> Tensors {
    Tensor x = in[0];
    for (std::int64_t trip = 0; trip < limit; ++trip)
      x = mapped(x, in[1], [](double a, double y) { return std::sin(a) * y; });
    return {x, Tensor::scalar(limit)};
  };
  const auto build = [options](const Variables& in) {
    return while_loop([&](const Variables& c) { return c[1] < in[2]; },
                      [&](const Variables& c) { return Variables{sin(c[0]) * in[1], c[1] + 1}; }, {in[0], in[2] * 0},
                      options);
  };
  return {.op = "while_loop",
          .inputs = {reals({2, 3}), reals({3}, 0.5, 1.2), Tensor::scalar(limit)},
          .reference = reference,
          .build = build};
}

// Each of these computes exp(x) * y.
OpCase block_case(const char* op, const GraphFunction& build) {
  return {.op = op,
          .inputs = {reals({2, 3}), reals({3})},
          .reference = [](const Tensors& in) -> Tensors {
            return {mapped(in[0], in[1], [](double x, double y) { return std::exp(x) * y; })};
          },
          .build = build};
}

Variables checkpointed(const Variables& in) {
  return checkpoint([&](const Variables& x) { return Variables{exp(x[0]) * in[1]}; }, {in[0]});
}

Variables with_own_gradient(const Variables& in) {
  const auto gradient = [](const Variables& x, const Variables& y, const Variables& g) {
    return Variables{g[0] * y[0], sum_to(g[0] * exp(x[0]), shape_of(x[1]))};
  };
  return custom_gradient([](const Variables& x) { return Variables{exp(x[0]) * x[1]}; }, gradient, in);
}

Variables counted(const Variables& in) {
  return ops::counted_block(argmax(in[1]), [&] { return Variables{exp(in[0]) * in[1]}; });
}

OpCases control_flow_cases() {
  return {
      branch_case(true),
      branch_case(false),
      recurrent_case(4, {}),
      recurrent_case(3, {.reverse = true}),
      recurrent_case(1, {}),
      recurrent_case(0, {}),
      recurrent_case(5, {.checkpoint = true}),
      recurrent_case(5, {.reverse = true, .checkpoint = true, .segment = 3}),
      swapping_case(),
      while_case(0),
      while_case(2),
      while_case(5, {.checkpoint = true}),
      block_case("checkpoint", checkpointed),
      block_case("custom_gradient", with_own_gradient),
      block_case("counted_block", counted),
      {.op = "borrow_rows",
       .inputs = {doubles({3, 2}, {1, 2, 3, 4, 5, 6}), Tensor({3}, std::vector{false, true, true})},
       .reference = gives({doubles({3, 2}, {3, 4, 3, 4, 5, 6})}),
       .order = 0},
      {.op = "borrow_rows",
       .inputs = {reals({2, 3}), Tensor::full(boolean, {2}, 1)},
       .reference = [](const Tensors& in) { return Tensors{in[0]}; }},
      {.op = "after",
       .inputs = {reals({2, 3}), reals({4})},
       .reference = [](const Tensors& in) { return Tensors{in[0]}; }},
  };
}

const OpRows kRows("control_flow", control_flow_cases);

}  // namespace
}  // namespace dodiff::testing
