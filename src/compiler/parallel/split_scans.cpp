#include <algorithm>

#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/parallel/row_wise.hpp"
#include "compiler/parallel/shard_rules.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/sizes/symbol_scope.hpp"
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
    if (!node.op->view) time += kernels::streaming_nanoseconds(static_cast<double>(typical_bytes(result)));
    time += multiply_adds(graph, node) / tuning::kProductsPerNanosecond;
  }
  return time;
}

std::uint64_t shared_bytes_of(const SubgraphData& body, const RowWise& rows) {
  std::uint64_t bytes = 0;
  for (const Id input : body.inputs) bytes += rows.is_split(input) ? 0 : typical_bytes(body.graph->type(input));
  return bytes;
}

// Every part reads all that is shared on each step, and pays for each step's calls.
std::int64_t count_parts(std::uint64_t shared_bytes, double step, std::int64_t rows, std::int64_t steps) {
  const bool is_cached = shared_bytes <= tuning::kCachedSharedBytes;
  if (rows < (is_cached ? tuning::kFewestCachedRows : tuning::kFewestStreamedRows) ||
      kernels::Blocks::worthwhile(step * static_cast<double>(steps)) < 4)
    return 1;
  std::int64_t parts = 2;
  while (parts < tuning::kMostScanParts &&
         rows >= 2 * parts * (is_cached ? tuning::kCachedRowsPerPart : tuning::kStreamedRowsPerPart) &&
         step >= 2 * tuning::kLeastPartStepNanoseconds * static_cast<double>(parts)) {
    parts *= 2;
  }
  return parts;
}

std::int64_t count_parts(const SubgraphData& body, const RowWise& rows, std::int64_t steps) {
  return count_parts(shared_bytes_of(body, rows), step_nanoseconds(body), rows.count().size(), steps);
}

Kernel bind_split_scan(const KernelContext& op) {
  const ops::ScanStep step = ops::scan_step(op);
  const SubgraphData& whole = Access::data(op.attribute<Subgraph>("body"));
  const RowWise rows(whole, step.layout.carries.size());
  kernels::ScanParts parts{.rows = rows.count().size(), .count = count_parts(whole, rows, step.layout.length)};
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

Kernel bind_open_split_scan(const KernelContext& op) {
  const ops::ScanStep step = ops::scan_step(op);
  const Ids& outputs = Access::data(op.attribute<Subgraph>("body")).outputs;
  const auto& is_split = op.attribute<std::vector<bool>>("split_inputs");
  // The step leaves out the results that the loop has elsewhere.
  const auto& whole_part = op.attribute<Subgraph>("part");
  Ids written = Access::data(step.body).outputs;
  for (Id& output : written)
    output = Access::data(whole_part).outputs[std::ranges::find(outputs, output) - outputs.begin()];
  const Subgraph part =
      written == Access::data(whole_part).outputs ? whole_part : ops::with_outputs(whole_part, written);

  const std::int64_t rows = op.shape(0)[0].size();
  const auto bind_for = [&](std::int64_t count) {
    const auto resize = [&](TensorType& type) {
      type.shape = ops::chained({count}, ops::rest_of(type.shape.dims(), 1));
    };
    std::vector<Facts> arguments = step.arguments;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!is_split[i]) continue;
      arguments[i] = {.type = std::move(arguments[i].type)};
      resize(arguments[i].type);
    }
    TensorTypes results = step.results;
    std::ranges::for_each(results, resize);
    return op.binder().bind(part, arguments, results);
  };
  kernels::ScanParts parts{.rows = rows,
                           .count = count_parts(static_cast<std::uint64_t>(op.attribute<std::int64_t>("shared_bytes")),
                                                op.attribute<double>("row_nanoseconds") * static_cast<double>(rows),
                                                rows, step.layout.length)};
  parts.shorter = bind_for(rows / parts.count);
  if (parts.count == 1) return kernels::scan_kernel(step.layout, std::move(parts.shorter));
  if (rows % parts.count != 0) parts.longer = bind_for((rows / parts.count) + 1);
  for (std::size_t i = 1; i < is_split.size(); ++i)
    parts.input_row_bytes.push_back(is_split[i] ? byte_count(step.arguments[i].type) / static_cast<std::size_t>(rows)
                                                : 0);
  for (std::size_t i = 0; i < op.output_count(); ++i) {
    const std::int64_t count = i < step.layout.carries.size() ? rows : rows * step.layout.length;
    parts.output_row_bytes.push_back(byte_count(op.output_type(i)) / static_cast<std::size_t>(count));
  }
  return kernels::split_scan_kernel(step.layout, parts);
}

// The attributes of the op for symbolic sizes, or none if no sizes of the class gain from it.
std::vector<Attribute> open_attributes(const NodeData& node, const ops::Scan& loop, const RowWise& rows) {
  const SubgraphData& body = Access::data(loop.body);
  const std::uint64_t shared_bytes = shared_bytes_of(body, rows);
  const double row_nanoseconds = step_nanoseconds(body) / static_cast<double>(typical(rows.count()));
  // A class fixes only the product of the rows and the steps.
  const auto most = [](Dim size) { return typical(size) << (size.is_static() ? 0 : tuning::kClassOctaves); };
  const std::int64_t most_rows = most(rows.count());
  if (count_parts(shared_bytes, row_nanoseconds * static_cast<double>(most_rows), most_rows, most(length_of(loop))) ==
      1)
    return {};
  std::vector<bool> split_inputs;
  split_inputs.reserve(body.inputs.size());
  for (const Id input : body.inputs) split_inputs.push_back(rows.is_split(input));
  const Subgraph part = Access::subgraph(rows.resized(body, SymbolScope::current().spare_symbol()));
  return ops::chained(node.attributes, {part, split_inputs, shared_bytes, row_nanoseconds});
}

}  // namespace

const OpDef& open_split_scan_op() {
  static const OpDef& op = *lasting([] {
    using enum AttributeKind;
    OpDef record = split_scan_op();
    record.attributes.insert(
        record.attributes.end(),
        {{"part", subgraph}, {"split_inputs", flags}, {"shared_bytes", integer}, {"row_nanoseconds", real}});
    record.kernel = bind_open_split_scan;
    return record;
  }());
  return op;
}

const OpDef& split_scan_op() {
  static const OpDef& op = *lasting([] {
    OpDef record = builtin::scan.record();
    record.name = "split_scan";
    record.kernel = bind_split_scan;
    return record;
  }());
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
    if (rows.count() == 0) return {};
    if (symbols_in(body) != 0 || !length_of(loop).is_static()) {
      const std::vector<Attribute> attributes = open_attributes(node, loop, rows);
      return attributes.empty() ? Variables()
                                : build_outputs(rewriter.target(), open_split_scan_op(), operands, attributes);
    }
    if (count_parts(body, rows, steps_of(loop)) == 1) return {};
    return build_outputs(rewriter.target(), split_scan_op(), operands, node.attributes);
  });
}

}  // namespace dodiff::compiler
