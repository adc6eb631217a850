#include "compiler/plan_family.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/address_limit.hpp"
#include "compiler/binding/plan_template.hpp"
#include "compiler/passes/symbolic.hpp"
#include "compiler/pipeline.hpp"
#include "compiler/sized_bodies.hpp"
#include "compiler/symbolic_passes.hpp"
#include "compiler/tuning.hpp"
#include "runtime/plan_verifier.hpp"

namespace dodiff::compiler {

PlanFamily::PlanFamily(SubgraphData function, std::vector<Facts> inputs, Options options)
    : function_(std::move(function)), inputs_(std::move(inputs)), options_(std::move(options)) {
  const std::size_t outer = options_.typical_outer.size();
  for (const Facts& input : inputs_) {
    std::vector<std::size_t> own;
    for_each_size(input, [&](Dim size) {
      if (const std::optional<std::size_t> index = symbol_index(size); index && *index >= outer) {
        places_.resize(std::max(places_.size(), *index - outer + 1), kNoPlace);
        places_[*index - outer] = std::min(places_[*index - outer], expected_.size());
        own.push_back(*index);
      }
      expected_.push_back(table_.add(size));
    });
    if (!own.empty()) input_symbols_.push_back(std::move(own));
  }
  if (std::ranges::count(places_, kNoPlace) > 0) throw NotYetKnown("no input has one of the sizes");
}

PlanFamily::~PlanFamily() = default;

std::optional<Sizes> PlanFamily::read_symbols(std::span<const std::int64_t> outer,
                                              std::span<const std::int64_t> sizes) {
  Sizes symbols(outer.size() + places_.size());
  std::ranges::copy(outer, symbols.begin());
  for (std::size_t i = 0; i < places_.size(); ++i) symbols[outer.size() + i] = sizes[places_[i]];
  const std::scoped_lock guard(lock_);
  if (!table_.evaluate(symbols)) return std::nullopt;
  for (std::size_t place = 0; place < sizes.size(); ++place) {
    if (sizes[place] != table_[expected_[place]]) return std::nullopt;
  }
  return symbols;
}

// An input's volume is the product of its symbolic sizes. The largest volume decides the magnitude.
PlanFamily::Class PlanFamily::class_of(const Sizes& symbols) const {
  Class sizes(symbols.size() + input_symbols_.size() + 1, kLeastSymbolicSize);
  for (std::size_t i = options_.typical_outer.size(); i < symbols.size(); ++i)
    sizes[i] = std::min(symbols[i], kLeastSymbolicSize);
  const auto volume_of = [&](const std::vector<std::size_t>& own) {
    double product = 1;
    for (const std::size_t index : own) product *= static_cast<double>(symbols[index]);
    return product;
  };
  double volume = 1;
  for (const std::vector<std::size_t>& own : input_symbols_) volume = std::max(volume, volume_of(own));
  const bool tells_inputs_apart = options_.typical_sizes.empty() && volume >= tuning::kLeastComparedVolume;
  for (std::size_t i = 0; i < input_symbols_.size(); ++i)
    sizes[symbols.size() + i] = tells_inputs_apart && 2 * volume_of(input_symbols_[i]) <= volume ? 1 : 0;
  sizes.back() = options_.typical_sizes.empty() ? std::ilogb(std::min(volume, 1e18)) / tuning::kClassOctaves : 0;
  return sizes;
}

// The symbols of an input share the volume in the middle of the class equally.
Sizes PlanFamily::typical_sizes(const Class& sizes) const {
  Sizes typical = options_.typical_outer;
  typical.resize(typical.size() + places_.size(), tuning::kLargestTypicalSize);
  const double octaves = (static_cast<double>(sizes.back()) + 0.5) * tuning::kClassOctaves;
  auto is_smaller = sizes.begin() + std::ssize(typical);
  for (const std::vector<std::size_t>& own : input_symbols_) {
    const double own_octaves = *is_smaller++ != 0 ? octaves - tuning::kSmallerInputOctaves : octaves;
    const auto count =
        std::ranges::count_if(own, [&](std::size_t index) { return sizes[index] >= kLeastSymbolicSize; });
    const double share = std::exp2(own_octaves / static_cast<double>(std::max<std::ptrdiff_t>(count, 1)));
    for (const std::size_t index : own) {
      const std::int64_t size = options_.typical_sizes.empty()
                                    ? static_cast<std::int64_t>(std::min(share, 1e18))
                                    : options_.typical_sizes[places_[index - options_.typical_outer.size()]];
      typical[index] = sizes[index] < kLeastSymbolicSize ? sizes[index]
                                                         : std::min(typical[index], std::max(size, kLeastSymbolicSize));
    }
  }
  return typical;
}

std::shared_ptr<PlanTemplate> PlanFamily::plan(const Class& sizes) const {
  try {
    SymbolicFunction planned =
        run_symbolic_passes({function_, inputs_, typical_sizes(sizes), options_.typical_outer.size(), options_.passes});
    return std::make_shared<PlanTemplate>(std::move(planned.function), std::move(planned.assumptions), planned.typical,
                                          options_.updated, sized_body_planner(options_.most_bytes),
                                          options_.most_bytes);
  } catch (const Error& error) {
    // Planning on numbers either does without what has failed, or gives the error that the user should see. The
    // typical sizes may also need more than a 32-bit program can address, while the real ones do not.
    if (error.kind() == ErrorKind::out_of_memory && !is_past_address_limit(error)) throw;
    return nullptr;
  }
}

std::optional<runtime::Executable> PlanFamily::bind(const Sizes& symbols) {
  const Class sizes = class_of(symbols);
  const auto own = std::span(symbols).subspan(options_.typical_outer.size());
  // A function has nothing to share if all its sizes are numbers, and little to plan if one is 0.
  const bool is_all_ones = options_.typical_outer.empty() && std::ranges::count(own, 1) == std::ssize(own);
  if (is_all_ones || std::ranges::any_of(own, [](std::int64_t size) { return size < 1; })) return std::nullopt;
  std::unique_lock guard(lock_);
  auto found = std::ranges::find(latest_first_, sizes, &decltype(latest_first_)::value_type::first);
  if (found == latest_first_.end()) {
    guard.unlock();
    std::shared_ptr<PlanTemplate> planned = plan(sizes);
    guard.lock();
    found = latest_first_.emplace(latest_first_.begin(), sizes, std::move(planned));
    if (latest_first_.size() > tuning::kMostTemplates) latest_first_.pop_back();
  }
  latest_first_.splice(latest_first_.begin(), latest_first_, found);
  const std::shared_ptr<PlanTemplate> chosen = found->second;
  guard.unlock();
  // If every tensor is tiny, the function is better as machine code. There are few such sizes.
  const std::int64_t least_elements =
      options_.typical_outer.empty() && unrolls() ? tuning::kMostUnrolledElements + 1 : 0;
  std::optional<runtime::Executable> executable = chosen ? chosen->bind(symbols, least_elements) : std::nullopt;
  if (executable && verifies()) runtime::verify(executable->plan());
  return executable;
}

SubgraphData PlanFamily::after_pass(const Sizes& symbols, std::string_view pass) const {
  const SymbolicFunction planned =
      run_symbolic_passes({function_, inputs_, typical_sizes(class_of(symbols)), 0, options_.passes}, pass);
  return substituted(planned.function, Shape(symbols).dims());
}

}  // namespace dodiff::compiler
