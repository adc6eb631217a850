// Adding variables, ops and layers to a graph.
#include "c_api/call.hpp"
#include "dodiff/op.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

Shape placeholder_shape(const std::int64_t* sizes, const char* const* size_names, std::int64_t rank) {
  if (rank == DODIFF_UNKNOWN) return Shape::unknown_rank();
  Dims dims = dims_of(sizes, size_names, rank);
  std::ranges::replace(dims, Dim(std::int64_t{DODIFF_UNKNOWN}), Dim::unknown());
  return dims;
}

Variables add_named_op(dodiff_graph* graph, const char* op, dodiff_variable* const* inputs, std::int64_t input_count,
                       dodiff_options* attributes) {
  return add_node(get(graph, "graph"), text_of(op, "op"), variables_of(inputs, input_count, "inputs"),
                  attributes_of(attributes));
}

}  // namespace

dodiff_status dodiff_placeholder(dodiff_graph* graph, const char* name, dodiff_dtype dtype, const int64_t* sizes,
                                 const char* const* size_names, int64_t rank, dodiff_variable** variable) {
  return give(__func__, variable, [&] {
    return get(graph, "graph")
        .placeholder(name_of(name), kDTypes.member(dtype), placeholder_shape(sizes, size_names, rank));
  });
}

dodiff_status dodiff_parameter(dodiff_graph* graph, const char* name, dodiff_tensor* value,
                               dodiff_variable** variable) {
  return give(__func__, variable,
              [&] { return get(graph, "graph").parameter(name_of(name), readable(value, "value")); });
}

dodiff_status dodiff_state(dodiff_graph* graph, const char* name, dodiff_tensor* value, dodiff_variable** variable) {
  return give(__func__, variable, [&] { return get(graph, "graph").state(name_of(name), readable(value, "value")); });
}

dodiff_status dodiff_constant(dodiff_graph* graph, const char* name, dodiff_tensor* value, dodiff_variable** variable) {
  return give(__func__, variable,
              [&] { return get(graph, "graph").constant(name_of(name), readable(value, "value")); });
}

dodiff_status dodiff_literal(double number, dodiff_variable** variable) {
  return give(__func__, variable, [&] { return Variable(number); });
}

dodiff_status dodiff_apply_op(dodiff_graph* graph, const char* op, dodiff_variable* const* inputs, int64_t input_count,
                              dodiff_options* attributes, dodiff_variable** output) {
  return give(__func__, output, [&] { return add_named_op(graph, op, inputs, input_count, attributes).at(0); });
}

dodiff_status dodiff_add_node(dodiff_graph* graph, const char* op, dodiff_variable* const* inputs, int64_t input_count,
                              dodiff_options* attributes, dodiff_list** outputs) {
  return give(__func__, outputs, [&] { return add_named_op(graph, op, inputs, input_count, attributes); });
}

dodiff_status dodiff_add_layer(const char* kind, const char* name, dodiff_variable* const* inputs, int64_t input_count,
                               dodiff_options* settings, dodiff_list** outputs) {
  return give(__func__, outputs, [&] {
    return add_layer(text_of(kind, "kind"), name_of(name), variables_of(inputs, input_count, "inputs"),
                     attributes_of(settings));
  });
}

dodiff_status dodiff_random_source(dodiff_graph* graph, dodiff_variable** key, int64_t* stream) {
  Out key_out(key);
  Out stream_out(stream);
  const auto work = [&] {
    const RandomSource source = next_random_source(get(graph, "graph"));
    key_out.put(source.key);
    stream_out.put(source.stream);
  };
  return guarded(__func__, work, key_out, stream_out);
}
