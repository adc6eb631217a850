#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/parallel/row_wise.hpp"
#include "compiler/parallel/shard_rules.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::compiler {
namespace {

// A rough time for one step on one core.
double step_nanoseconds(const SubgraphData& body) {
  const GraphData& graph = *body.graph;
  double time = 0;
  for (const Id id : body.order) {
    const NodeData& node = graph.nodes[id];
    const TensorType& result = graph.type(node.first_output);
    if (!node.op->view) time += kernels::streaming_nanoseconds(static_cast<double>(byte_count(result)));
    time += multiply_adds(graph, node) / tuning::kProductsPerNanosecond;
  }
  return time;
}

// Every part reads all that is shared on each step, and pays for each step's calls.
std::int64_t count_parts(const SubgraphData& body, const RowWise& rows, std::int64_t steps) {
  std::size_t shared_bytes = 0;
  for (const Id input : body.inputs) shared_bytes += rows.is_split(input) ? 0 : byte_count(body.graph->type(input));
  const bool is_cached = shared_bytes <= tuning::kCachedSharedBytes;
  const double step = step_nanoseconds(body);
  if (rows.count() < (is_cached ? tuning::kFewestCachedRows : tuning::kFewestStreamedRows) ||
      kernels::Blocks::worthwhile(step * static_cast<double>(steps)) < 4)
    return 1;
  std::int64_t parts = 2;
  while (parts < tuning::kMostScanParts &&
         rows.count() >= 2 * parts * (is_cached ? tuning::kCachedRowsPerPart : tuning::kStreamedRowsPerPart) &&
         step >= 2 * tuning::kLeastPartStepNanoseconds * static_cast<double>(parts)) {
    parts *= 2;
  }
  return parts;
}

Kernel bind_split_scan(const KernelContext& op) {
  const ops::ScanStep step = ops::scan_step(op);
  const SubgraphData& whole = Access::data(op.attribute<Subgraph>("body"));
  const RowWise rows(whole, step.layout.carries.size());
  kernels::ScanParts parts{.rows = rows.count(), .count = count_parts(whole, rows, step.layout.length)};
  const auto row_bytes = [&](Id variable) {
    return rows.is_split(variable) ? byte_count(whole.graph->type(variable)) / static_cast<std::size_t>(parts.rows) : 0;
  };
  std::ranges::transform(ops::rest_of(whole.inputs, 1), std::back_inserter(parts.input_row_bytes), row_bytes);
  std::ranges::transform(whole.outputs, std::back_inserter(parts.output_row_bytes), row_bytes);
  const auto bind_for = [&](std::int64_t count) {
    const Subgraph body = Access::subgraph(rows.resized(Access::data(step.body), count));
    std::vector<Facts> arguments = step.arguments;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (rows.is_split(whole.inputs[i])) arguments[i] = {.type = body.inputs()[i].type()};
    }
    return op.binder().bind(body, arguments, ops::types_of(body.outputs()));
  };
  const std::int64_t fewest = parts.rows / parts.count;
  parts.shorter = bind_for(fewest);
  if (parts.rows % parts.count != 0) parts.longer = bind_for(fewest + 1);
  return kernels::split_scan_kernel(step.layout, parts);
}

}  // namespace

const OpDef& split_scan_op() {
  static const OpDef op = [] {
    OpDef record = builtin::scan.record();
    record.name = "split_scan";
    record.kernel = bind_split_scan;
    return record;
  }();
  return op;
}

bool split_scans(SubgraphData& function) {
  if (!uses_op(function, builtin::scan)) return false;
  return rewrite(function, [](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (!node.is(builtin::scan)) return {};
    const ops::Scan loop = ops::Scan::of({node.context(), rewriter.graph(), operands});
    if (steps_of(loop) == 0) return {};
    const SubgraphData& body = Access::data(loop.body);
    const RowWise rows(body, loop.carries.size());
    if (rows.count() == 0 || count_parts(body, rows, steps_of(loop)) == 1) return {};
    return build_outputs(rewriter.target(), split_scan_op(), operands, node.attributes);
  });
}

}  // namespace dodiff::compiler
