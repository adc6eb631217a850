#include "compiler/unroll/arrays.hpp"

#include "base/serial_workers.hpp"
#include "base/sizes.hpp"
#include "compiler/tuning.hpp"
#include "interpreter/binding.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::compiler {

std::int64_t Array::count() const { return product(sizes); }
bool Array::is_small() const { return count() <= tuning::kMostUnrolledElements; }
bool Array::is_dense() const { return memory && is_row_major(sizes, memory->strides); }

codegen::Address Array::address(std::int64_t position) const {
  codegen::Address result = memory->start;
  result.offset += position * static_cast<std::int64_t>(size_of(dtype));
  return result;
}

Array ArrayBuilder::at(DType dtype, Sizes sizes, const codegen::Address& start) {
  Array::Memory memory{.start = start, .strides = row_major_strides(sizes)};
  return {.dtype = dtype, .sizes = std::move(sizes), .memory = std::move(memory), .right = Array::Right::owned};
}

Array ArrayBuilder::fresh(DType dtype, Sizes sizes) {
  if (code_.lanes() > 1) throw CannotUnroll();
  const std::size_t bytes = memory_for(product(sizes), size_of(dtype));
  return at(dtype, std::move(sizes), {.offset = code_.reserve(bytes, bytes < kAlignment ? 8 : kAlignment)});
}

std::int64_t ArrayBuilder::enlarged(Room& room, std::size_t bytes) {
  if (bytes > room.bytes) {
    room.bytes = aligned(std::max(bytes, 2 * room.bytes));
    room.offset = code_.reserve(room.bytes, kAlignment);
  }
  return room.offset;
}

codegen::Address ArrayBuilder::scratch(std::size_t part, std::size_t bytes) {
  if (part >= scratch_.size()) scratch_.resize(part + 1);
  return {.offset = enlarged(scratch_[part], bytes)};
}

const Registers& ArrayBuilder::elements(Array& array) {
  if (!array.elements.empty()) return array.elements;
  if (!array.is_small()) throw CannotUnroll();
  if (array.constant.defined()) {
    for (std::int64_t position = 0; position < array.count(); ++position)
      array.elements.push_back(typed_.constant(array.constant, position));
  } else if (array.memory) {
    for (const std::int64_t position : ops::element_positions(array.sizes, {.strides = array.memory->strides}))
      array.elements.push_back(typed_.load(array.dtype, array.address(position), array.right == Array::Right::fixed));
  }
  return array.elements;
}

void ArrayBuilder::place(Array& array) {
  if (!array.memory) place_densely(array);
}

void ArrayBuilder::place_densely(Array& array) {
  if (array.is_dense()) return;
  if (array.constant.defined() && code_.lanes() == 1) {
    const auto address = reinterpret_cast<std::intptr_t>(constants_.emplace_back(array.constant).bytes());
    array.memory = at(array.dtype, array.sizes, {.base = code_.integer(address)}).memory;
    return;
  }
  Array room = fresh(array.dtype, array.sizes);
  copy(array, room);
  array.memory = std::move(room.memory);
  array.right = Array::Right::owned;
}

void ArrayBuilder::copy(Array& source, const Array& target) {
  if (source.memory == target.memory) return;
  if (source.is_small() || !source.elements.empty()) {
    std::int64_t position = 0;
    for (const Register& element : elements(source)) typed_.store(target.address(position++), element);
    return;
  }
  place(source);
  const std::array operands{pointer(source), pointer(target)};
  const Kernel kernel = copy_kernel({source.dtype, source.sizes}, {.strides = source.memory->strides});
  call(operands, [run = kernel.run](void* const* pointers) {
    // A plan may have given a region the same buffer for a carry and for its result.
    if (pointers[0] == pointers[1]) return;
    SerialWorkers workers(nullptr);
    run({.inputs = pointers, .outputs = pointers + 1, .workers = &workers});
  });
}

Array ArrayBuilder::own(Array& array, const std::function<Array()>& room) {
  if (array.right == Array::Right::owned && array.is_dense()) return at(array.dtype, array.sizes, array.memory->start);
  Array result = room();
  copy(array, result);
  return result;
}

void ArrayBuilder::call(std::span<const codegen::Value> operands, Callee callee) {
  const std::int64_t table = enlarged(pointers_, operands.size() * sizeof(void*));
  for (std::size_t i = 0; i < operands.size(); ++i)
    code_.store(kPointer, {.offset = table + static_cast<std::int64_t>(i * sizeof(void*))}, operands[i]);
  code_.call(
      [table, callee = std::move(callee)](std::byte* frame) { callee(reinterpret_cast<void* const*>(frame + table)); });
}

}  // namespace dodiff::compiler
