#pragma once

#include <string_view>

#include "dodiff/error.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"

namespace dodiff::ops {

// What `build` gives, for a public function that adds several nodes, of which only those that are needed stay. If it
// throws, it leaves no node, uses up no random stream, and the message starts with the function's name.
template <class Build>
auto all_or_nothing(std::string_view function, const Graph& graph, const Build& build) {
  GraphData& data = Access::data(graph);
  Transaction transaction(data);
  const std::int64_t stream = data.outermost().next_stream;
  try {
    auto result = build();
    transaction.keep(Variables{result});
    return result;
  } catch (const Error&) {
    data.outermost().next_stream = stream;
    rethrow_within(function);
  }
}

}  // namespace dodiff::ops
