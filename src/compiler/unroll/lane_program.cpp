#include <algorithm>
#include <bit>
#include <cstring>

#include "base/elements.hpp"
#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "codegen/arithmetic.hpp"
#include "codegen/routine.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "compiler/unroll/translations.hpp"
#include "compiler/unroll/unroller.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/blocks.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::compiler {
namespace {

using codegen::Opcode;
using codegen::Value;

// A program reads and writes a column for each element of a row. The frame holds a pointer to each column, in which
// the rows are adjacent and a bool is a mask. A column of an operand that all rows share has one element.
struct LaneProgram {
  struct Column {
    std::size_t operand;  // among the inputs and then the outputs
    std::size_t element;
    std::int64_t pointer;  // its place in the frame
  };

  codegen::Program program;
  std::int64_t rows = 0;  // where the frame holds their number, a multiple of the lanes
  std::vector<Column> columns{};
};

DType real_type_of(const SubgraphData& body) {
  DType real = boolean;
  for (const VariableData& variable : body.graph->variables) {
    const DType dtype = variable.facts.type.dtype;
    if (!is_floating(dtype)) continue;
    if (real != boolean && real != dtype) throw CannotUnroll();
    real = dtype;
  }
  return real == boolean ? float32 : real;
}

LaneProgram with_lanes(const SubgraphData& body, const Sizes& input_axes) {
  const DType real = real_type_of(body);
  const codegen::Type type = codegen::type_for(real);
  std::int64_t elements = 0;
  for (const Id id : body.order)
    elements += body.graph->type(body.graph->nodes[id].first_output).shape.element_count().size();
  codegen::Builder code(codegen::lanes_for(type, static_cast<std::size_t>(elements)), type);
  Unroller unroller(code);
  LaneProgram made{.program = {}, .rows = code.reserve(sizeof(std::int64_t))};
  const Value rows = code.load(int64, {.offset = made.rows}, false);
  const Value row = code.begin_loop(std::array{code.integer(0)}).front();
  const auto column = [&](std::size_t operand, std::size_t element, bool is_shared) {
    made.columns.push_back({.operand = operand, .element = element, .pointer = code.reserve(sizeof(void*))});
    return codegen::Address{.base = code.load(kPointer, {.offset = made.columns.back().pointer}, false),
                            .index = is_shared ? codegen::kNone : row};
  };

  std::vector<Array> inputs;
  for (const Id input : body.inputs) {
    const std::size_t operand = inputs.size();
    const bool is_shared = input_axes[operand] == AxisMap::kWhole;
    Array& array = inputs.emplace_back(
        Array{.dtype = body.graph->type(input).dtype, .sizes = body.graph->type(input).shape.sizes()});
    for (std::size_t element = 0; std::cmp_less(element, array.count()); ++element) {
      const Value value =
          code.load(real, column(operand, element, is_shared), true, is_shared ? Opcode::broadcast : Opcode::load);
      array.elements.push_back(unroller.typed().of(value, array.dtype));
    }
  }
  std::size_t operand = inputs.size();
  for (Array& result : unroller.run(body, std::move(inputs))) {
    const Registers& all = unroller.arrays().elements(result);
    for (std::size_t element = 0; element < all.size(); ++element)
      code.store(real, column(operand, element, false), code.mask_as(type, all[element].value()));
    ++operand;
  }
  const Value next = code.binary(Opcode::add, row, code.integer(code.lanes()));
  code.exit_unless(code.binary(Opcode::less, next, rows));
  code.end_loop(std::array{next});
  made.program = code.finish();

  std::vector<bool> is_read(made.program.frame_bytes / sizeof(void*));
  for (const codegen::Instruction& instruction : made.program.instructions) {
    if (instruction.op == Opcode::load && instruction.a == codegen::kNone)
      is_read[static_cast<std::size_t>(instruction.immediate) / sizeof(void*)] = true;
  }
  std::erase_if(made.columns, [&](const LaneProgram::Column& one) { return !is_read[one.pointer / sizeof(void*)]; });
  return made;
}

// Runs a program on tiles of rows. A column that the program cannot use where it lies passes through scratch memory.
class LaneKernel {
 public:
  explicit LaneKernel(const KernelContext& op) {
    const SubgraphData& body = Access::data(op.attribute<Subgraph>("body"));
    Sizes axes = op.attribute<Sizes>("input_axes");
    struct Translation {
      LaneProgram made;
      std::unique_ptr<const codegen::Routine> routine;
    };
    const auto translation = std::static_pointer_cast<const Translation>(shared_translation(body, {}, [&] {
      auto result = std::make_shared<Translation>(Translation{with_lanes(body, axes), nullptr});
      result->routine = codegen::make_routine(result->made.program);
      return result;
    }));
    const LaneProgram& made = translation->made;
    routine_ = {translation, translation->routine.get()};
    lanes_ = made.program.lanes;
    real_bytes_ = made.program.lane_type == codegen::Type::f32 ? 4 : 8;
    rows_cell_ = made.rows;
    const auto& output_axes = op.attribute<Sizes>("output_axes");
    axes.insert(axes.end(), output_axes.begin(), output_axes.end());
    rows_ = op.output_type().shape[output_axes.front()].size();

    std::size_t last = axes.size();
    Sizes positions;
    Column common{};
    for (const LaneProgram::Column& column : made.columns) {
      if (std::exchange(last, column.operand) != column.operand) {
        const bool is_output = last >= op.input_count();
        const std::size_t index = is_output ? last - op.input_count() : last;
        const TensorType& type = is_output ? op.output_type(index) : op.type(index);
        Sizes sizes = type.shape.sizes();
        const Sizes strides = is_output ? row_major_strides(sizes) : op.strides(index);
        const bool is_shared = axes[last] == AxisMap::kWhole;
        if (!is_shared) sizes[axes[last]] = 1;
        positions = ops::element_positions(sizes, {.strides = strides});
        common = {.operand = index,
                  .stride = is_shared ? 0 : strides[axes[last]],
                  .is_output = is_output,
                  .is_shared = is_shared,
                  .is_bool = type.dtype == boolean};
      }
      columns_.push_back(common);
      columns_.back().position = positions[column.element];
      columns_.back().pointer = column.pointer;
    }
    const std::int64_t staged =
        std::ranges::count_if(columns_, [](const Column& column) { return !column.lies_well(); });
    tile_ = round_up(std::min(tuning::kMostTileRows, 1 + (tuning::kStagedBytes / real_bytes_ / (staged + 1))), lanes_);
    const double nanoseconds =
        static_cast<double>(rows_) * ((static_cast<double>(made.program.instructions.size() * real_bytes_) / 256) +
                                      (static_cast<double>(staged) / 3));
    blocks_ = kernels::Blocks(rows_, nanoseconds, lanes_);
    flops_ = static_cast<double>(rows_) *
             static_cast<double>(std::ranges::count_if(made.program.instructions, [](const auto& one) {
               return codegen::is_binary(one.op) && one.type != codegen::Type::i64;
             }));
  }

  Kernel kernel() const {
    return {
        .run = *this,
        .scratch_bytes = aligned(routine_->bytes()) + (columns_.size() * static_cast<std::size_t>(tile_ * real_bytes_)),
        .parallel = blocks_.parallel(),
        .flops = flops_};
  }

  void operator()(const KernelCall& call) const {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* scratch) {
      for (std::int64_t row = blocks_.begin(block), end = blocks_.end(block); row < end;) {
        const std::int64_t count = end - row < lanes_ ? end - row : std::min(tile_, (end - row) / lanes_ * lanes_);
        real_bytes_ == 4 ? run_tile<std::uint32_t>(call, scratch, row, count)
                         : run_tile<std::uint64_t>(call, scratch, row, count);
        row += count;
      }
    });
  }

 private:
  struct Column {
    std::size_t operand = 0;
    std::int64_t position = 0;
    std::int64_t stride = 0;
    std::int64_t pointer = 0;
    bool is_output = false;
    bool is_shared = false;
    bool is_bool = false;

    bool lies_well() const { return !is_bool && (is_shared || stride == 1); }
    // Its element in a row.
    template <class T>
    T* at(const KernelCall& call, std::int64_t row) const {
      return (is_output ? call.output<T>(operand) : const_cast<T*>(call.input<T>(operand))) + position + (row * stride);
    }
  };

  // A last, partial vector repeats its last row.
  template <class Bits>
  static void read_column(const KernelCall& call, const Column& column, std::int64_t row, std::int64_t count,
                          std::int64_t padded, Bits* room) {
    const std::int64_t stride = column.stride;
    if (column.is_bool) {
      const auto* const source = column.at<std::uint8_t>(call, row);
      for (std::int64_t i = 0; i < count; ++i) room[i] = source[i * stride] != 0 ? ~Bits{0} : 0;
    } else {
      const auto* const source = column.at<Bits>(call, row);
      DODIFF_UNROLL(4)
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(room + i, source + (i * stride), sizeof(Bits));
    }
    std::fill(room + count, room + padded, room[count - 1]);
  }

  template <class Bits>
  static void write_column(const KernelCall& call, const Column& column, std::int64_t row, std::int64_t count,
                           const Bits* room) {
    const std::int64_t stride = column.stride;
    if (column.is_bool) {
      auto* const target = column.at<std::uint8_t>(call, row);
      for (std::int64_t i = 0; i < count; ++i) target[i * stride] = room[i] & 1U;
    } else {
      auto* const target = column.at<Bits>(call, row);
      DODIFF_UNROLL(4)
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(target + (i * stride), room + i, sizeof(Bits));
    }
  }

  template <class Bits>
  void run_tile(const KernelCall& call, std::byte* scratch, std::int64_t row, std::int64_t count) const {
    std::byte* const frame = routine_->frame(scratch);
    auto* const rooms = reinterpret_cast<Bits*>(scratch + aligned(routine_->bytes()));
    const std::int64_t padded = std::max(count, lanes_);
    const auto is_staged = [&](const Column& column) {
      return !column.lies_well() || (count < lanes_ && !column.is_shared);
    };
    Bits* room = rooms;
    for (const Column& column : columns_) {
      const Bits* const place = is_staged(column) ? std::exchange(room, room + tile_) : column.at<Bits>(call, row);
      if (is_staged(column) && !column.is_output) read_column(call, column, row, count, padded, room - tile_);
      std::memcpy(frame + column.pointer, static_cast<const void*>(&place), sizeof(void*));
    }
    std::memcpy(frame + rows_cell_, &padded, sizeof(padded));
    routine_->run(frame);
    room = rooms;
    for (const Column& column : columns_) {
      if (!is_staged(column)) continue;
      if (column.is_output) write_column(call, column, row, count, room);
      room += tile_;
    }
  }

  std::shared_ptr<const codegen::Routine> routine_;
  std::vector<Column> columns_;
  kernels::Blocks blocks_{1, 0};
  std::int64_t lanes_ = 1;
  std::int64_t real_bytes_ = 8;
  std::int64_t rows_ = 0;
  std::int64_t rows_cell_ = 0;
  std::int64_t tile_ = 0;
  double flops_ = 0;
};

TensorTypes infer_lane_program(const InferContext& op) {
  const SubgraphData& body = Access::data(op.attribute<Subgraph>("body"));
  const auto& input_axes = op.attribute<Sizes>("input_axes");
  const auto split = std::ranges::find_if(input_axes, [](std::int64_t axis) { return axis != AxisMap::kWhole; });
  const Dim rows = op.shape(static_cast<std::size_t>(split - input_axes.begin()))[*split];
  TensorTypes types;
  for (const std::int64_t axis : op.attribute<Sizes>("output_axes")) {
    const TensorType& one = body.graph->type(body.outputs[types.size()]);
    Dims dims = one.shape.dims();
    dims[static_cast<std::size_t>(axis)] = rows;
    types.push_back({.dtype = one.dtype, .shape = std::move(dims)});
  }
  return types;
}

}  // namespace

const OpDef& lane_program_op() {
  using enum AttributeKind;
  static const OpDef& op = *lasting(OpDef{
      .name = "lane_program",
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"body", subgraph}, {"input_axes", integers}, {"output_axes", integers}},
      .traits = Trait::any_dtype | Trait::strided | Trait::infallible,
      .infer = infer_lane_program,
      .kernel = [](const KernelContext& node) { return LaneKernel(node).kernel(); },
  });
  return op;
}

std::optional<double> lane_cost(const SubgraphData& body, const Sizes& input_axes) {
  try {
    const LaneProgram made = with_lanes(body, input_axes);
    const auto count = std::ranges::count_if(made.program.instructions, [](const codegen::Instruction& one) {
      return one.type != codegen::Type::i64 && one.op != Opcode::constant;
    });
    return static_cast<double>(count) + (tuning::kLaneCallCost * static_cast<double>(made.program.hosts.size()));
  } catch (const CannotUnroll&) {
    return std::nullopt;
  }
}

}  // namespace dodiff::compiler
