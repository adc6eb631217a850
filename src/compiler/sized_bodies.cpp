#include "compiler/sized_bodies.hpp"

#include <algorithm>
#include <unordered_map>

#include "compiler/hash.hpp"
#include "compiler/passes/symbolic.hpp"
#include "compiler/plan_family.hpp"
#include "compiler/planner.hpp"
#include "compiler/tuning.hpp"

namespace dodiff::compiler {
namespace {

// The template's lock guards it.
class SizedBodies {
 public:
  explicit SizedBodies(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  PlannedBody plan(const Occasion& occasion, const SubgraphData& body, const std::vector<Facts>& inputs,
                   const TensorTypes& outputs, BodyPasses passes) {
    const auto on_numbers = [&] {
      return plan_body(substituted(body, Dims(occasion.symbols.begin(), occasion.symbols.end())), inputs, outputs,
                       passes);
    };
    Body* known = find(body, inputs, passes);
    if (known == nullptr && occasion.kind == Occasion::Kind::typical) known = add(occasion, body, inputs, passes);
    std::optional<Sizes> symbols =
        known != nullptr ? known->family->read_symbols(occasion.symbols, all_sizes(inputs)) : std::nullopt;
    if (!symbols) return on_numbers();

    Sizes key = *symbols;
    for (std::size_t i = 0; i < key.size(); ++i) key[i] = (known->symbols >> i & 1U) != 0 ? key[i] : 0;
    const auto found = known->remembered.find(key);
    Bound bound = found != known->remembered.end() ? found->second : Bound();
    if (found == known->remembered.end()) {
      std::optional<runtime::Executable> executable =
          known->symbols != 0 ? known->family->bind(*symbols) : std::nullopt;
      if (executable) {
        bound.executable = std::make_shared<const runtime::Executable>(std::move(*executable));
      } else {
        bound.on_numbers = on_numbers();
      }
      remember(*known, std::move(key), bound);
    }
    if (!bound.executable) return bound.on_numbers;
    require_outputs(*bound.executable, outputs);
    PlannedBody planned{.kernel = runtime::as_kernel(bound.executable),
                        .overwrites = bound.executable->outline().overwrites};
    if (occasion.kind == Occasion::Kind::describing) planned.plan = {bound.executable, &bound.executable->plan()};
    return planned;
  }

 private:
  struct Bound {
    std::shared_ptr<const runtime::Executable> executable;
    PlannedBody on_numbers;
  };
  struct Body {
    SubgraphData function;
    BodyPasses passes;
    std::unique_ptr<PlanFamily> family;
    // Those that its plans depend on, by whose values they are remembered.
    SymbolSet symbols;
    std::unordered_map<Sizes, Bound, SizesHash> remembered;
  };

  static Sizes all_sizes(const std::vector<Facts>& inputs) {
    Sizes sizes;
    sizes.reserve(4 * inputs.size());
    for (const Facts& input : inputs) {
      for_each_size(input, [&](Dim size) { sizes.push_back(size.size()); });
    }
    return sizes;
  }

  static bool are_alike(const Facts& planned, const Facts& given) {
    if (planned.value.defined() || given.value.defined()) {
      return planned.value.defined() && given.value.defined() && planned.type == given.type &&
             (planned.value.bytes() == given.value.bytes() || identical(planned.value, given.value));
    }
    const auto is_told = [](Dim a, Dim b) { return a.is_unknown() == b.is_unknown(); };
    return planned.type.dtype == given.type.dtype && planned.type.shape.rank() == given.type.shape.rank() &&
           planned.contents.has_value() == given.contents.has_value() &&
           (!planned.contents || std::ranges::equal(*planned.contents, *given.contents, is_told));
  }

  Body* find(const SubgraphData& body, const std::vector<Facts>& inputs, BodyPasses passes) {
    for (auto [entry, end] = bodies_.equal_range(body.graph.get()); entry != end; ++entry) {
      Body& known = entry->second;
      if (known.passes == passes && known.function.inputs == body.inputs && known.function.outputs == body.outputs &&
          std::ranges::equal(known.family->inputs(), inputs, are_alike)) {
        return &known;
      }
    }
    return nullptr;
  }

  // A subgraph that the passes have not specialised has the user's names for its sizes. The typical values differ from
  // each other, so they tell which symbolic size each is. A wrong guess only fails to fit other sizes.
  static Dims guessed(const Occasion& occasion, const Dims& declared, Dims given) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i].is_unknown()) continue;
      const bool is_declared = declared.size() == given.size() && is_plannable(declared[i]);
      given[i] = is_declared ? declared[i] : occasion.sizes.size_with_value(given[i].size());
    }
    return given;
  }

  Body* add(const Occasion& occasion, const SubgraphData& body, const std::vector<Facts>& inputs, BodyPasses passes) {
    if (inputs.size() != body.inputs.size()) return nullptr;
    std::vector<Facts> symbolic = inputs;
    SymbolSet symbols = symbols_in(body);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Facts& input = symbolic[i];
      if (input.value.defined()) continue;
      const Facts& declared = body.graph->variables[body.inputs[i]].facts;
      input.type.shape = guessed(occasion, declared.type.shape.has_rank() ? declared.type.shape.dims() : Dims(),
                                 input.type.shape.dims());
      if (input.contents) input.contents = guessed(occasion, declared.contents.value_or(Dims()), *input.contents);
      symbols |= symbols_in(input);
    }
    auto family = std::make_unique<PlanFamily>(
        body, std::move(symbolic),
        PlanFamily::Options{.passes = passes,
                            .typical_outer = {occasion.symbols.begin(), occasion.symbols.end()},
                            .typical_sizes = all_sizes(inputs),
                            .most_bytes = most_bytes_ / 2});
    return &bodies_.emplace(body.graph.get(), Body{body, passes, std::move(family), symbols, {}})->second;
  }

  // A subgraph that depends on no symbol has one plan, which is always kept.
  void remember(Body& body, Sizes key, const Bound& bound) {
    const std::size_t bytes =
        body.function.order.size() * (bound.executable ? tuning::kCachedBytesPerKernel : tuning::kCachedBytesPerStep);
    if (body.symbols != 0 && bytes_ + bytes > most_bytes_) return;
    bytes_ += body.symbols != 0 ? bytes : 0;
    body.remembered.emplace(std::move(key), bound);
  }

  std::unordered_multimap<const GraphData*, Body> bodies_;
  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
};

}  // namespace

SizedBodyPlanner sized_body_planner(std::size_t most_bytes) {
  return [bodies = std::make_shared<SizedBodies>(most_bytes)](const Occasion& occasion, const SubgraphData& body,
                                                              const std::vector<Facts>& inputs,
                                                              const TensorTypes& outputs, BodyPasses passes) {
    return bodies->plan(occasion, body, inputs, outputs, passes);
  };
}

}  // namespace dodiff::compiler
