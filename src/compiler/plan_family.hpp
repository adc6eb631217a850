#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/schedule/steps.hpp"
#include "compiler/sizes/size_table.hpp"

namespace dodiff::compiler {

class PlanTemplate;

// The plans of one function whose inputs have symbolic sizes. It sorts sizes into a few classes, plans a template for
// each class that it meets, and binds that. The class depends on the sizes alone, and so does the plan. Any thread may
// use it.
class PlanFamily {
 public:
  struct Options {
    BodyPasses passes = BodyPasses::all;
    // As for plan_segment.
    std::vector<std::size_t> updated{};
    // For a subgraph: the typical values of the symbols around it, and of its inputs' sizes. It has no classes of
    // magnitude, as the function around it has those.
    Sizes typical_outer{};
    Sizes typical_sizes{};
    // For the kernels that each template remembers.
    std::size_t most_bytes = 0;
  };

  // Every size in `inputs` is plannable. A symbol that is not one of the outer ones is some size by itself.
  PlanFamily(SubgraphData function, std::vector<Facts> inputs, Options options);
  PlanFamily(const PlanFamily&) = delete;
  PlanFamily& operator=(const PlanFamily&) = delete;
  ~PlanFamily();

  const std::vector<Facts>& inputs() const { return inputs_; }

  // The values of all symbols, or nothing if the sizes do not fit the inputs. `sizes` lists, for each input that is no
  // constant, its shape and then its contents. Static inputs at the end may be left out.
  std::optional<Sizes> read_symbols(std::span<const std::int64_t> outer, std::span<const std::int64_t> sizes);
  // Nothing if these sizes must be planned as numbers.
  std::optional<runtime::Executable> bind(const Sizes& symbols);
  // The function after one of the passes, with these sizes filled in. bind() must have given a plan for them.
  SubgraphData after_pass(const Sizes& symbols, std::string_view pass) const;

 private:
  // The symbols that are too small to be symbolic have their values, and the others kLeastSymbolicSize. Then comes a 1
  // for each input that has at most half the volume of the largest, and else a 0. The last number is the magnitude.
  using Class = Sizes;

  Class class_of(const Sizes& symbols) const;
  Sizes typical_sizes(const Class& sizes) const;
  std::shared_ptr<PlanTemplate> plan(const Class& sizes) const;

  SubgraphData function_;
  std::vector<Facts> inputs_;
  Options options_;
  // For each symbol of its own, its first place among the sizes.
  std::vector<std::size_t> places_;
  // For each input that has any, its symbols.
  std::vector<std::vector<std::size_t>> input_symbols_;

  std::mutex lock_;
  SizeTable table_;
  std::vector<SizeTable::Index> expected_;  // by place
  // A class that cannot be planned has no template.
  std::list<std::pair<Class, std::shared_ptr<PlanTemplate>>> latest_first_;
};

}  // namespace dodiff::compiler
