#include "compiler/symbolic_passes.hpp"

#include <algorithm>
#include <array>

#include "compiler/passes/symbolic.hpp"
#include "compiler/pipeline.hpp"
#include "compiler/sizes/symbol_scope.hpp"

namespace dodiff::compiler {
namespace {

bool is_prime(std::int64_t number) {
  for (std::int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

class SymbolicRun {
 public:
  SymbolicRun(const SymbolicJob& job, std::string_view last) : job_(job), last_(last) {
    values_.reserve(job.middle.size());
    for (const std::int64_t size : job.middle) {
      const bool is_fixed = values_.size() >= job.outer_symbols && size < kLeastSymbolicSize;
      values_.push_back(is_fixed ? Dim(size) : size_symbol(values_.size()));
    }
  }

  // Each attempt that fails has removed a symbol.
  SymbolicFunction run() {
    for (;;) {
      if (std::optional<SymbolicFunction> result = attempt()) return std::move(*result);
    }
  }

 private:
  std::optional<SymbolicFunction> attempt() {
    SymbolScope scope(job_.middle);
    std::vector<Facts> inputs;
    inputs.reserve(job_.inputs.size());
    for (const Facts& input : job_.inputs) inputs.push_back(substituted(input, values_));
    Compilation compilation{.function = substituted(job_.function, values_), .inputs = inputs};
    run_passes(compilation, "specialize");
    if (unify(scope.assumptions())) return std::nullopt;
    if (job_.passes != BodyPasses::none) scope.set_typical(typical_for(scope.assumptions()));
    if (job_.passes == BodyPasses::all) resume_passes(compilation, "specialize", last_);
    if (job_.passes == BodyPasses::optimizing) optimize(compilation.function);
    if (unify(scope.assumptions())) return std::nullopt;
    const GraphData& graph = *compilation.function.graph;
    const auto waits = [&](Id node) { return waits_for_data(graph, graph.nodes[node]); };
    if (compilation.rest || (last_.empty() && std::ranges::any_of(compilation.function.order, waits)))
      throw NotYetKnown("some size is not an expression of the inputs' sizes");
    Assumptions assumptions = scope.assumptions();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i] != size_symbol(i)) assumptions.equal.emplace_back(size_symbol(i), values_[i]);
    }
    Sizes typical = typical_for(assumptions);
    return SymbolicFunction{std::move(compilation.function), std::move(assumptions), std::move(typical)};
  }

  // Replaces each symbol that must be equal to some other size by that size. Returns whether there was any.
  bool unify(const Assumptions& assumptions) {
    const Dims before = values_;
    for (const auto& [first, second] : assumptions.equal) {
      const Dim a = dodiff::substituted(first, values_);
      const Dim b = dodiff::substituted(second, values_);
      if (!replace(a, b)) replace(b, a);
    }
    return values_ != before;
  }

  bool replace(Dim symbol, Dim value) {
    const std::optional<std::size_t> index = symbol_index(symbol);
    if (!index || *index < job_.outer_symbols || !is_plannable(value) || (symbols_in(value) & symbols_in(symbol)) != 0)
      return false;
    Dims change(*index + 1, value);
    for (std::size_t i = 0; i < *index; ++i) change[i] = size_symbol(i);
    for (Dim& each : values_) each = dodiff::substituted(each, change);
    return true;
  }

  // Different primes keep sizes that are unrelated from being equal, or from dividing each other.
  Sizes candidate(double scale, std::int64_t multiple, std::int64_t least) const {
    Sizes sizes = job_.middle;
    for (std::size_t i = job_.outer_symbols; i < sizes.size(); ++i) {
      std::int64_t prime = std::max(least, static_cast<std::int64_t>(static_cast<double>(sizes[i]) * scale) / multiple);
      while (!is_prime(prime) || std::ranges::count(std::span(sizes).first(i), prime * multiple) > 0) ++prime;
      sizes[i] = prime * multiple;
    }
    const Dims free(sizes.begin(), sizes.end());
    for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] = dodiff::substituted(values_[i], free).size();
    return sizes;
  }

  // A function may need sizes that are multiples of something, or within some range.
  Sizes typical_for(const Assumptions& assumptions) const {
    Guards guards(assumptions);
    for (const std::int64_t least : {5, 2}) {
      for (const double scale : {1.0, 0.5, 0.25, 2.0, 0.125, 4.0, 0.03, 16.0, 0.004, 0.0}) {
        for (const std::int64_t multiple : {1, 4, 32, 12, 60, 256}) {
          Sizes sizes = candidate(scale, multiple, least);
          if (guards.hold(sizes)) return sizes;
        }
      }
    }
    throw NotYetKnown("no typical sizes meet the assumptions");
  }

  const SymbolicJob& job_;
  std::string_view last_;
  // What stands for each symbol.
  Dims values_;
};

}  // namespace

SymbolicFunction run_symbolic_passes(const SymbolicJob& job, std::string_view last) {
  return SymbolicRun(job, last).run();
}

}  // namespace dodiff::compiler
