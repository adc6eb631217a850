#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/graph.hpp"
#include "graph/reserved_names.hpp"
#include "train/seeds.hpp"

namespace dodiff::train {

// The seed of a new parameter's value. It depends only on the full name and on the graph's seed.
inline std::uint64_t initial_seed(const Graph& graph, std::string_view name) {
  std::uint64_t seed = 0;
  if (graph.contains(kRandomStateName)) seed = graph[kRandomStateName].value().data<std::int64_t>()[0];
  for (const char letter : name) seed = mix_seed(seed, static_cast<unsigned char>(letter));
  return seed;
}

}  // namespace dodiff::train
