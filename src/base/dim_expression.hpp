#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/shape.hpp"

// The parts of a symbolic size, which is a polynomial over atoms in one canonical form.
namespace dodiff {

// The coefficient times the atoms. A power repeats its atom, and the constant term has none.
struct DimTerm {
  std::int64_t coefficient;
  Dims atoms;
};

// The terms whose sum is `dim`: highest degree first, and none for 0. Throws NotYetKnown for an unknown size.
std::vector<DimTerm> terms_of(Dim dim);

// A name has no operands, a quotient is floor_divide of two, and a broadcast has two or more.
struct DimAtom {
  enum class Kind : std::uint8_t { name, quotient, broadcast } kind;
  Dims operands;
};

// Whether the size is one name, and no expression.
bool is_name(Dim dim);

// What one of a term's atoms stands for.
DimAtom atom_of(Dim atom);

}  // namespace dodiff
