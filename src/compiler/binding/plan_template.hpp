#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/binding/layouts.hpp"
#include "compiler/binding/likeness.hpp"
#include "compiler/binding/stacking.hpp"
#include "compiler/sizes/guards.hpp"
#include "kernels/gemm/precision.hpp"

namespace dodiff::compiler {

// Why the steps of a template are being bound.
struct Occasion {
  enum class Kind : std::uint8_t {
    typical,     // the first time, for the typical sizes
    call,        // only the kernels are needed
    describing,  // and the plans of their bodies
  };
  Kind kind;
  std::span<const std::int64_t> symbols;
  // The template's sizes, with their present values.
  const SizeTable& sizes;
};
using SizedBodyPlanner =
    std::function<PlannedBody(const Occasion& occasion, const SubgraphData& body, const std::vector<Facts>& inputs,
                              const TensorTypes& outputs, BodyPasses passes)>;

// A function on symbolic sizes that has been scheduled once, for typical ones. Binding it to other sizes keeps the
// steps, their order and the order of the buffers. It makes new kernels where it must, and checks what the schedule
// relies on. Any thread may bind it, and the result depends on the sizes alone.
class PlanTemplate : public std::enable_shared_from_this<PlanTemplate> {
 public:
  // The function has been through the passes, and its graph now belongs to the template. `updated` is as for
  // place_buffers. The kernels that are remembered take about `most_bytes`.
  PlanTemplate(SubgraphData function, Assumptions assumptions, const Sizes& typical,
               std::span<const std::size_t> updated, SizedBodyPlanner plan_body, std::size_t most_bytes);

  // Nothing if an assumption does not hold for these values of the symbols, or if no tensor of symbolic size has
  // `least_elements`.
  std::optional<runtime::Executable> bind(std::span<const std::int64_t> symbols, std::int64_t least_elements);

 private:
  // The first of some steps that are alike, which makes the kernel for them all.
  struct Model {
    Ids group;
    Recipe recipe;
    // What the placement of buffers has relied on.
    Overwrites overwrites;
    bool tolerates_repeats;
    bool is_undoable;
  };
  // The kernels of the models that depend on the same symbols, for some values of those.
  struct Kernels {
    std::vector<Kernel> kernels;
    // The offset of each model's inputs, in bytes.
    Sizes offsets;
    std::map<std::size_t, runtime::Executable::Code> undoing;
  };
  struct Part {
    SymbolSet symbols = 0;
    std::vector<Model> models{};
    std::size_t input_count = 0;
    std::unordered_map<Sizes, std::shared_ptr<const Kernels>, SizesHash> remembered{};
  };
  struct Step {
    Ids group;
    std::vector<const View*> inputs;
    Ids outputs;
  };
  // Where a step finds its kernel and its inputs' offsets. A step that depends on no symbol has no part.
  struct Source {
    std::uint32_t part;
    std::uint32_t model;
    std::uint32_t first_offset;
  };
  static constexpr std::uint32_t kNoPart = std::numeric_limits<std::uint32_t>::max();
  struct SizedBlock {
    Stacking::Block block;
    SizeTable::Index count;
    std::size_t element_bytes;
  };

  void track_sizes();
  void schedule(Likeness& likeness, std::span<const std::size_t> updated, Assumptions& assumptions);
  void assume_counts(const Likeness& likeness, const BoundStep& step, const Recipe& recipe,
                     Assumptions& assumptions) const;
  void assign_models(Likeness& likeness, std::vector<Model> models);
  void assign_blocks(const Likeness& likeness);

  bool resize(Occasion::Kind kind, std::span<const std::int64_t> symbols);
  bool remake(Model& model);
  std::shared_ptr<const Kernels> kernels_of(Part& part, std::span<const std::int64_t> symbols);
  bool lay_out(std::span<const std::int64_t> symbols, runtime::Executable::Resizing& resizing);
  runtime::Plan describe(std::span<const std::int64_t> symbols);

  // For `describe`, which binds kernels outside a call.
  DType precision_ = kernels::ProductPrecision::current();
  std::mutex lock_;
  // Its types and attributes hold the sizes of the latest binding, and so does the work.
  SubgraphData function_;
  SizeTable sizes_;
  std::vector<SizeTable::Index> counts_;  // of the buffers that have symbolic sizes
  bool has_symbolic_outputs_ = false;
  Work work_;
  std::optional<Guards> guards_;
  std::optional<Layouts> layouts_;
  std::optional<Stacking> stacking_;
  Occasion::Kind occasion_ = Occasion::Kind::typical;
  Sizes symbols_;
  KernelMaker maker_;
  BoundStep made_;

  // The plan for the typical sizes.
  std::shared_ptr<const runtime::Executable> pattern_;
  std::vector<Step> steps_;
  std::vector<Source> sources_;  // by step
  std::vector<Part> parts_;
  // The pattern's calls with every block at the offset 0, and the block of each operand.
  runtime::Executable::Schedule schedule_;
  std::vector<Stacking::Block> operand_blocks_;
  std::vector<SizedBlock> sized_blocks_;
  std::vector<std::size_t> block_bytes_;
  // The sums over the steps that depend on no symbol.
  Kernel fixed_totals_;

  Sizes key_;
  std::size_t most_kernels_;
  std::size_t remembered_kernels_ = 0;
};

}  // namespace dodiff::compiler
