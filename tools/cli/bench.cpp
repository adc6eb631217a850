#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/optimizers.hpp>
#include <set>

#include "commands.hpp"
#include "paths.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

// The gradient would pass through such a variable to parameters that have no part in its value.
void refuse_fed_results(const Variable& loss, const Feeds& feeds) {
  const std::set<std::uint32_t> trained = ids_depending_on(VariableKind::parameter, {loss});
  for (const Feed& feed : feeds) {
    if (!trained.contains(feed.variable.id())) continue;
    throw Error(
        fmt::format("--train cannot feed {}, which is computed from parameters; feed the model's inputs instead",
                    to_string(feed.variable)));
  }
}

}  // namespace

void BenchCommand::operator()() const {
  refuse_to_overwrite_model(timing.trace, model);
  inputs.protect_from(timing.trace);
  const bool trains = !loss.empty();
  Model opened = open_model(model, inputs, {.outputs = trains ? std::vector{loss} : outputs});
  const Graph& graph = opened.graph;
  const Variables wanted = trains ? Variables{graph[loss]} : outputs_named(graph, outputs);
  Feeds& feeds = opened.feeds;
  // A value for a parameter is where it starts: fed on every step, it would never be trained.
  std::erase_if(feeds, [](const Feed& feed) {
    if (feed.variable.kind() != VariableKind::parameter) return false;
    feed.variable.set_value(feed.value);
    return true;
  });
  if (trains) refuse_fed_results(wanted[0], feeds);
  require_inputs(wanted, feeds);
  // What no step updates is a constant, which a plan prepares once.
  if (!trains) std::ranges::for_each(graph.parameters(), freeze);

  const auto prepare = [&] {
    return dodiff::compile(variables_of(feeds), wanted, trains ? Adam{}.minimize(wanted[0]) : Updates{}, compile);
  };
  const auto read_loss = [this](const Results& results) {
    const Tensor& value = results[0];
    if (value.element_count() == 1) return value.item<double>();
    throw Error(fmt::format("the loss \"{}\" is {}, not one number", loss, to_string(value.type())));
  };
  const Timing measured = time_steps(prepare, values_of(feeds), trains ? std::function(read_loss) : nullptr, timing);
  print_text(stderr, measured.details);

  if (json) {
    print_result("{{{}}}\n", json_members(measured));
    return;
  }
  print_result("step: {:.4g} ms\nfirst step: {:.4g} ms\n", measured.step_ms, measured.first_step_ms);
  if (trains) print_result("losses: {:.6g}\n", fmt::join(measured.losses, ", "));
}

}  // namespace dodiff::tools
