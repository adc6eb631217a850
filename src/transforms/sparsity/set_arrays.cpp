#include "transforms/sparsity/set_arrays.hpp"

#include <algorithm>

#include "base/sizes.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff::sparsity {

std::uint32_t SetArrays::depth_for(std::int64_t count) {
  std::uint32_t depth = 0;
  while (count > std::int64_t{1} << (kBits * depth)) ++depth;
  return depth;
}

// Which child of a node of that depth holds the element.
std::size_t SetArrays::digit(std::int64_t element, std::uint32_t depth) {
  return (static_cast<std::size_t>(element) >> (kBits * (depth - 1))) % kWidth;
}

SetArray SetArrays::make(std::span<const Set> elements) {
  if (elements.size() <= 1) return {.root = elements.empty() ? 0 : static_cast<std::uint32_t>(elements[0])};
  std::vector<std::uint32_t> level(elements.size());
  std::ranges::transform(elements, level.begin(), [](Set set) { return static_cast<std::uint32_t>(set); });
  std::uint32_t depth = 0;
  for (; level.size() > 1; ++depth) {
    level.resize(round_up(std::ssize(level), kWidth));
    for (std::size_t i = 0; i < level.size() / kWidth; ++i) {
      Node node;
      std::copy_n(&level[i * kWidth], kWidth, node.begin());
      level[i] = nodes_.add(node);
    }
    level.resize(level.size() / kWidth);
  }
  return {.root = level.front(), .depth = depth};
}

SetArray SetArrays::filled(Set set, std::int64_t count) {
  if (count == 0) return {};
  // At each level, all subtrees but the last are full.
  auto full = static_cast<std::uint32_t>(set);
  SetArray last{.root = full};
  while (last.depth < depth_for(count)) {
    Node node{};
    const std::size_t place = digit(count - 1, ++last.depth);
    std::fill_n(node.begin(), place, full);
    node[place] = last.root;
    last.root = nodes_.add(node);
    node.fill(full);
    full = nodes_.add(node);
  }
  return last;
}

SetArray SetArrays::numbered(std::int64_t first, std::int64_t count) {
  std::vector<Set> elements(memory_for(count));
  for (std::int64_t i = 0; i < count; ++i) elements[i] = sets.single(first + i);
  return make(elements);
}

SetArray SetArrays::unite(SetArray a, SetArray b) {
  if (a == b || b.empty()) return a;
  if (a.empty()) return b;
  if (a.depth == 0) return {.root = static_cast<std::uint32_t>(sets.unite(Set{a.root}, Set{b.root}))};
  const std::array key{std::min(a.root, b.root), std::max(a.root, b.root), a.depth};
  // Looking up a small array would take as long as uniting it.
  const bool is_remembered = a.depth > 1;
  if (const auto found = is_remembered ? unions_.find(key) : unions_.end(); found != unions_.end()) {
    return {.root = found->second, .depth = a.depth};
  }
  Node node = nodes_[a.root];
  const Node other = nodes_[b.root];
  for (std::size_t i = 0; i < kWidth; ++i) {
    node[i] = unite({.root = node[i], .depth = a.depth - 1}, {.root = other[i], .depth = a.depth - 1}).root;
  }
  const std::uint32_t root = nodes_.add(node);
  if (is_remembered) unions_.emplace(key, root);
  return {.root = root, .depth = a.depth};
}

std::uint32_t SetArrays::write(std::uint32_t root, std::uint32_t depth, std::span<const Write> writes) {
  if (depth == 0) {
    if (writes.size() == 1 && root == 0) return static_cast<std::uint32_t>(writes[0].set);
    std::vector<Set> terms{Set{root}};
    for (const Write& each : writes) {
      if (each.replaces) terms.clear();
      terms.push_back(each.set);
    }
    return static_cast<std::uint32_t>(sets.unite(terms));
  }
  Node node = nodes_[root];
  while (!writes.empty()) {
    const std::size_t child = digit(writes.front().element, depth);
    std::size_t count = 1;
    while (count < writes.size() && digit(writes[count].element, depth) == child) ++count;
    node[child] = write(node[child], depth - 1, writes.first(count));
    writes = writes.subspan(count);
  }
  return nodes_.add(node);
}

SetArray SetArrays::written(SetArray array, std::int64_t count, std::span<Write> writes) {
  if (writes.empty()) return array;
  if (!std::ranges::is_sorted(writes, {}, &Write::element)) std::ranges::stable_sort(writes, {}, &Write::element);
  return {.root = write(array.root, depth_for(count), writes), .depth = depth_for(count)};
}

SetArray SetArrays::along(SetArray array, const Sizes& from, const Sizes& axes, const Sizes& to) {
  if (array.empty() || product(to) == 0) return {};
  // The input's axes fall into the kept ones and the mixed ones.
  const Sizes strides = row_major_strides(from);
  Sizes kept = from;
  Sizes mixed = from;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const bool is_kept = axes[axis] != SparsityContext::kMixed && to[axes[axis]] == from[axis];
    (is_kept ? mixed : kept)[axis] = 1;
  }
  if (product(kept) == 1) return filled(total(array), product(to));
  if (product(mixed) > 1) {
    const Sizes offsets = ops::element_positions(mixed, {.strides = strides});
    std::vector<Set> terms(offsets.size());
    std::vector<Set> unions;
    unions.reserve(product(kept));
    for (const std::int64_t first : ops::element_positions(kept, {.strides = strides})) {
      for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = at(array, first + offsets[i]);
      unions.push_back(sets.unite(terms));
    }
    array = make(unions);
  }
  const Sizes kept_strides = row_major_strides(kept);
  Layout layout{.strides = Sizes(to.size())};
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (kept[axis] > 1) layout.strides[axes[axis]] += kept_strides[axis];
  }
  const bool is_same = product(kept) == product(to) && is_row_major(to, layout.strides);
  return is_same ? array : picked(array, ops::element_positions(to, layout));
}

SetArray SetArrays::broadcast(SetArray array, const Sizes& from, const Sizes& to) {
  if (array.empty() || from == to) return array;
  Sizes axes = iota(std::ssize(from));
  for (std::int64_t& axis : axes) axis = std::max(axis + std::ssize(to) - std::ssize(from), SparsityContext::kMixed);
  return along(array, from, axes, to);
}

SetArray SetArrays::picked(SetArray array, const Sizes& elements) {
  if (array.empty()) return {};
  std::vector<Set> picks(elements.size());
  for (std::size_t i = 0; i < picks.size(); ++i) picks[i] = at(array, elements[i]);
  return make(picks);
}

Set SetArrays::at(SetArray array, std::int64_t element) const {
  for (; array.depth > 0; --array.depth) array.root = nodes_[array.root][digit(element, array.depth)];
  return Set{array.root};
}

Set SetArrays::total(SetArray array) {
  if (array.empty() || array.depth == 0) return Set{array.root};
  const Node& node = nodes_[array.root];
  std::array<Set, kWidth> totals{};
  for (std::size_t i = 0; i < kWidth; ++i) {
    if (i == 0 || node[i] != node[i - 1]) totals[i] = total({.root = node[i], .depth = array.depth - 1});
  }
  return sets.unite(totals);
}

}  // namespace dodiff::sparsity
