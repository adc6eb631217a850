#include "compiler/pipeline.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/message.hpp"
#include "compiler/loops/read_narrow_weights.hpp"
#include "compiler/passes/convolutions.hpp"
#include "compiler/passes/fuse_updates.hpp"
#include "dodiff/compile.hpp"
#include "graph/builder.hpp"

namespace dodiff::compiler {
namespace {

enum class When : std::uint8_t {
  always,
  with_loops,     // if the function has a loop
  after_changes,  // if the pass before it has run, and has changed the function
};

struct Pass {
  std::string_view name;
  // Returns whether it may have changed the function.
  bool (*run)(Compilation&);
  When when = When::always;
};

template <bool (*kPass)(SubgraphData&)>
bool on_function(Compilation& compilation) {
  return kPass(compilation.function);
}

std::atomic<bool> makes_programs = true;

// A region's subgraph is one level deeper than its nodes were.
template <bool (*kPass)(SubgraphData&)>
bool if_unrolling(Compilation& compilation) {
  return makes_programs && compilation.function.graph->nesting < kMaxNesting && kPass(compilation.function);
}

bool specialize_for_inputs(Compilation& compilation) {
  compilation.function = specialize(compilation.function, compilation.inputs);
  return true;
}

bool fold_constants(Compilation& compilation) {
  const SubgraphData folded = specialize(compilation.function);
  return std::exchange(compilation.function, folded).graph != folded.graph;
}

bool cut_at_dynamic_sizes(Compilation& compilation) {
  compilation.rest = split_dynamic(compilation.function);
  return compilation.rest.has_value();
}

bool find_loops(Compilation& compilation) { return compilation.has_loops = specialize_loops(compilation.function); }

// Each pass is described where it is declared, mostly in passes.hpp. A pass that runs again has a numbered name.
constexpr std::array kPasses{
    Pass{"specialize", specialize_for_inputs},
    Pass{"fuse_idioms", on_function<fuse_idioms>},
    Pass{"fold_batch_norms", on_function<fold_batch_norms>},
    Pass{"lower", on_function<lower>},
    Pass{"read_narrow_weights", on_function<read_narrow_weights>},
    Pass{"order_effects", on_function<order_effects>},
    Pass{"split_dynamic", cut_at_dynamic_sizes},

    Pass{"merge", on_function<merge>},
    Pass{"merge_loops", on_function<merge_loops>},
    Pass{"specialize_loops", find_loops},
    Pass{"prune_loops", on_function<prune_loops>},
    Pass{"hoist_invariants", on_function<hoist_invariants>, When::with_loops},
    Pass{"hoist_projections", on_function<hoist_projections>, When::with_loops},
    Pass{"sink_products", on_function<sink_products>, When::with_loops},
    Pass{"prune_loops_2", on_function<prune_loops>, When::after_changes},
    Pass{"read_narrow_weights_2", on_function<read_narrow_weights>, When::with_loops},
    Pass{"pack_weights", on_function<pack_weights>, When::with_loops},
    Pass{"split_scans", on_function<split_scans>, When::with_loops},
    Pass{"fold_constants", fold_constants, When::with_loops},
    Pass{"lower_2", on_function<lower>, When::with_loops},
    Pass{"merge_2", on_function<merge>, When::with_loops},

    Pass{"simplify", on_function<simplify>},
    Pass{"join_slices", on_function<join_slices>},
    Pass{"simplify_2", on_function<simplify>, When::after_changes},
    Pass{"plan_attention", on_function<plan_attention>},
    Pass{"unroll_scalars", if_unrolling<unroll_scalars>},
    Pass{"unroll_lanes", if_unrolling<unroll_lanes>},
    Pass{"choose_layouts", on_function<choose_layouts>},
    Pass{"simplify_3", on_function<simplify>, When::after_changes},
    Pass{"join_products", on_function<join_products>},
    Pass{"shrink_products", on_function<shrink_products>},
    Pass{"group_scatters", on_function<group_scatters>},
    Pass{"fold_constants_2", fold_constants},
    Pass{"lower_3", on_function<lower>},
    Pass{"merge_3", on_function<merge>},
    Pass{"rectify_batch_norms", on_function<rectify_batch_norms>},
    Pass{"pack_convolutions", on_function<pack_convolutions>},
    Pass{"pack_shared_weights", on_function<pack_shared_weights>},
    Pass{"fuse_updates", on_function<fuse_updates>},

    Pass{"shard", on_function<shard>},
};

std::size_t place_of(std::string_view name) {
  const auto found = std::ranges::find(kPasses, name, &Pass::name);
  if (found == kPasses.end()) fail("there is no pass \"{}\"; the passes are {}", name, join(compiler_passes()));
  return static_cast<std::size_t>(found - kPasses.begin());
}

// `earlier` has the types of its results before the pass.
void verify(const SubgraphData& function, const TensorTypes& earlier) {
  GraphData& graph = *function.graph;
  Access::graph(graph).verify();
  std::vector<bool> is_input(graph.variables.size());
  for (const Id input : function.inputs) is_input[input] = true;
  for (const Id node : function.order) {
    for (const Id input : graph.nodes[node].inputs) {
      const VariableData& variable = graph.variables[input];
      if (variable.node != kNoId || variable.facts.value.defined() || is_input[input]) continue;
      fail("{} reads \"{}\", which is neither an input nor a constant", describe_node(graph, graph.nodes[node]),
           variable.name);
    }
  }
  const auto agrees = [](const TensorType& a, const TensorType& b) {
    return a.dtype == b.dtype && !provably_different(a.shape, b.shape);
  };
  if (!std::ranges::equal(result_types(function), earlier, agrees)) fail("the results' types have changed");
}

void run_range(Compilation& compilation, std::string_view first, std::string_view last) {
  const bool checks = verifies();
  bool has_changed = false;
  for (const Pass& pass : std::span(kPasses).first(place_of(last) + 1).subspan(place_of(first))) {
    if ((pass.when == When::with_loops && !compilation.has_loops) ||
        (pass.when == When::after_changes && !has_changed)) {
      has_changed = false;
      continue;
    }
    const TensorTypes earlier = checks ? result_types(compilation.function) : TensorTypes();
    const std::shared_ptr<const GraphData> graph = checks ? compilation.function.graph : nullptr;
    has_changed = pass.run(compilation);
    if (!checks || (!has_changed && compilation.function.graph == graph)) continue;
    try {
      // The part before a dynamic size has other results than the whole.
      verify(compilation.function, pass.run == cut_at_dynamic_sizes ? result_types(compilation.function) : earlier);
    } catch (const Error&) {
      rethrow_within(message("the verifier, after the pass {}", pass.name));
    }
  }
}

}  // namespace

TensorTypes result_types(const SubgraphData& function) {
  TensorTypes types;
  for (const Id output : function.outputs) types.push_back(function.graph->type(output));
  return types;
}

void set_unrolling(bool is_on) { makes_programs = is_on; }

bool unrolls() { return makes_programs; }

bool verifies() { return std::getenv("DODIFF_VERIFY") != nullptr; }

void run_passes(Compilation& compilation, std::string_view last) {
  run_range(compilation, kPasses.front().name, last.empty() ? kPasses.back().name : last);
}

void resume_passes(Compilation& compilation, std::string_view done, std::string_view last) {
  if (done != last)
    run_range(compilation, kPasses.at(place_of(done) + 1).name, last.empty() ? kPasses.back().name : last);
}

void optimize(SubgraphData& function) {
  Compilation compilation{.function = std::move(function)};
  run_range(compilation, "merge", "pack_shared_weights");
  function = std::move(compilation.function);
}

}  // namespace dodiff::compiler

std::vector<std::string> dodiff::compiler_passes() {
  std::vector<std::string> names;
  names.reserve(compiler::kPasses.size());
  for (const compiler::Pass& pass : compiler::kPasses) names.emplace_back(pass.name);
  return names;
}
