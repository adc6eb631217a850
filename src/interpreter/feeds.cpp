#include "interpreter/feeds.hpp"

#include <algorithm>
#include <cstdint>

#include "base/dim_expression.hpp"
#include "base/message.hpp"

namespace dodiff {
namespace {

struct NamedSize {
  Dim dim;
  std::int64_t size;
  std::size_t feed;
};

// The size with its names replaced, or unknown if `known` lacks one that matters. It is never a new expression, since
// those are kept for good.
Dim substitute(Dim dim, const std::vector<NamedSize>& known) {
  Dim total = 0;
  for (const DimTerm& term : terms_of(dim)) {
    Dim value = term.coefficient;
    for (Dim atom : term.atoms) {
      const DimAtom parts = atom_of(atom);
      if (const auto found = std::ranges::find(known, atom, &NamedSize::dim); found != known.end()) {
        atom = found->size;
      } else if (parts.kind == DimAtom::Kind::quotient) {
        atom = floor_divide(substitute(parts.operands[0], known), substitute(parts.operands[1], known));
      } else if (parts.kind == DimAtom::Kind::broadcast) {
        atom = 1;
        for (const Dim operand : parts.operands) atom = broadcast(atom, substitute(operand, known));
      } else {
        return Dim::unknown();
      }
      value = value * atom;
    }
    total = total + value;
  }
  return total;
}

}  // namespace

void check_feeds(const GraphData& graph, std::span<const Id> variables, std::span<const TensorType> types) {
  const auto describe = [&](std::size_t feed) {
    return message("\"{}\" {} is given {}", graph.variables[variables[feed]].name, graph.type(variables[feed]),
                   types[feed]);
  };
  std::vector<NamedSize> sizes;
  for (std::size_t feed = 0; feed < variables.size(); ++feed) {
    const TensorType& declared = graph.type(variables[feed]);
    const Shape& given = types[feed].shape;
    if (!given.is_static()) fail("{}, whose sizes are not all numbers", describe(feed));
    if (declared.dtype != types[feed].dtype || provably_different(declared.shape, given)) throw Error(describe(feed));
    for (int axis = 0; declared.shape.has_rank() && axis < given.rank(); ++axis) {
      const NamedSize size{.dim = declared.shape[axis], .size = given[axis].size(), .feed = feed};
      if (size.dim.is_static() || size.dim.is_unknown()) continue;
      const auto earlier = std::ranges::find(sizes, size.dim, &NamedSize::dim);
      if (earlier == sizes.end()) {
        sizes.push_back(size);
      } else if (earlier->size != size.size) {
        fail("{} is both {} and {}: {}{}", size.dim, earlier->size, size.size, describe(earlier->feed),
             earlier->feed == feed ? "" : ", and " + describe(feed));
      }
    }
  }
  if (sizes.size() < 2) return;
  std::vector<NamedSize> names = sizes;
  std::erase_if(names, [](const NamedSize& size) { return !is_name(size.dim); });
  for (const NamedSize& size : sizes) {
    if (const Dim value = substitute(size.dim, names); provably_different(value, size.size)) {
      fail("{}, but {} is {}", describe(size.feed), size.dim, value);
    }
  }
}

void require_distinct(const GraphData& graph, Ids variables, std::string_view role) {
  std::ranges::sort(variables);
  if (const auto twice = std::ranges::adjacent_find(variables); twice != variables.end()) {
    fail("\"{}\" is {} twice", graph.variables[*twice].name, role);
  }
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.bytes());
  const auto second = reinterpret_cast<std::uintptr_t>(b.bytes());
  return std::max(first, second) < std::min(first + a.byte_count(), second + b.byte_count());
}

}  // namespace dodiff
