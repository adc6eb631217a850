// Gathers and scatters, which become loads and stores at computed addresses.
#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/unroller.hpp"
#include "ops/index/indexing_rules.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::compiler {

using codegen::Opcode;

// For each picked element, its distance from the table's start: a fixed part and one that an index gives.
struct Unroller::Picks {
  Sizes fixed;
  codegen::Values indexed;
  bool are_constant = true;

  codegen::Address address(codegen::Builder& code, const Array& table, std::size_t pick) const {
    codegen::Address result = table.address(fixed[pick]);
    result.index =
        result.index == codegen::kNone ? indexed[pick] : code.binary(Opcode::add, result.index, indexed[pick]);
    return result;
  }
  std::size_t position(const codegen::Builder& code, std::size_t pick) const {
    return static_cast<std::size_t>(fixed[pick]) + *code.bits(indexed[pick]);
  }
};

// It checks every index before anything is read or written.
Unroller::Picks Unroller::picks_of(Site& site, const Sizes& strides) {
  const Sizes& sizes = site.inputs[0]->sizes;
  Array& indices = *site.inputs[1];
  const OpContext op = site.node.context();
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), static_cast<int>(sizes.size()));
  const Sizes picked = is_scatter(site.node) ? site.inputs[2]->sizes : site.output_type().shape.sizes();
  if (product(picked) > tuning::kMostUnrolledElements || code_.lanes() > 1) throw CannotUnroll();

  // The strides of the table and of the indices, along the axes of what is picked.
  Sizes in_table = strides;
  Sizes in_indices = row_major_strides(indices.sizes);
  if (site.node.is_any_of(builtin::gather_elements, builtin::scatter_add_elements, builtin::scatter_elements)) {
    in_table = broadcast_strides(sizes, strides, picked.size());
    in_table[axis] = 0;
    in_indices = broadcast_strides(indices.sizes, in_indices, picked.size());
  } else {
    const std::int64_t shared = op.attribute<std::int64_t>("batch_axes");
    in_table.insert(in_table.erase(in_table.begin() + axis), indices.sizes.size() - shared, 0);
    in_indices.insert(in_indices.begin() + shared, axis - shared, 0);
    in_indices.resize(picked.size());
  }

  Picks picks{.fixed = ops::element_positions(picked, {.strides = in_table}), .indexed = {}};
  codegen::Values distances;
  for (const Register& index : arrays_.elements(indices)) {
    const codegen::Value position = typed_.position(index, sizes[axis]);
    picks.are_constant = picks.are_constant && code_.bits(position);
    distances.push_back(code_.binary(Opcode::multiply, position, code_.integer(strides[axis])));
  }
  for (const std::int64_t index : ops::element_positions(picked, {.strides = in_indices}))
    picks.indexed.push_back(distances[index]);
  return picks;
}

Array Unroller::add_gather(Site& site) {
  Array& table = *site.inputs[0];
  Array result{.dtype = table.dtype, .sizes = site.output_type().shape.sizes()};
  const bool has_registers = !table.elements.empty() || (table.constant.defined() && table.is_small());
  Picks picks = picks_of(site, table.memory && !has_registers ? table.memory->strides : row_major_strides(table.sizes));
  const bool reads_registers = has_registers && picks.are_constant;
  if (!reads_registers && (has_registers || !table.memory)) arrays_.place_densely(table);
  for (std::size_t pick = 0; pick < picks.fixed.size(); ++pick) {
    result.elements.push_back(reads_registers ? arrays_.elements(table)[picks.position(code_, pick)]
                                              : typed_.load(table.dtype, picks.address(code_, table, pick),
                                                            table.right == Array::Right::fixed));
  }
  return result;
}

Array Unroller::add_scatter(Site& site) {
  const ScatterMode mode = ops::scatter_mode(site.node.context());
  const Picks picks = picks_of(site, row_major_strides(site.inputs[0]->sizes));
  const Registers& updates = arrays_.elements(*site.inputs[2]);
  Array table = handed_over(site, 0, site.inputs);
  const bool is_in_place = table.right == Array::Right::owned && table.elements.empty();
  if (picks.are_constant && table.is_small() && !is_in_place) {
    Array result{.dtype = table.dtype, .sizes = table.sizes, .elements = arrays_.elements(table)};
    for (std::size_t pick = 0; pick < updates.size(); ++pick) {
      Register& element = result.elements[picks.position(code_, pick)];
      element = ops::scattered_element(mode, element, updates[pick]);
    }
    return result;
  }
  Array result = arrays_.own(table, [&] { return room_for(site, 0); });
  for (std::size_t pick = 0; pick < updates.size(); ++pick) {
    const codegen::Address address = picks.address(code_, result, pick);
    typed_.store(address, ops::scattered_element(mode, typed_.load(result.dtype, address, false), updates[pick]));
  }
  return result;
}

}  // namespace dodiff::compiler
