// Whole graphs and their files.
#include "c_api/call.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/modes.hpp"
#include "dodiff/weights.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

ImportOptions import_options_of(dodiff_options* options) {
  ImportOptions result;
  read_settings("options", attributes_of(options),
                {{"lift_batch", result.lift_batch}, {"map_weights", result.map_weights}});
  return result;
}

}  // namespace

dodiff_status dodiff_graph_create(dodiff_graph** graph) {
  return give(__func__, graph, [] { return Graph(); });
}

dodiff_status dodiff_graph_load(const char* path, dodiff_options* options, dodiff_graph** graph) {
  return give(__func__, graph, [&] { return load(path_of(path), import_options_of(options)); });
}

dodiff_status dodiff_graph_load_part(const char* path, const char* const* outputs, int64_t output_count,
                                     dodiff_options* options, dodiff_graph** graph) {
  return give(__func__, graph, [&] {
    ImportOptions part = import_options_of(options);
    for (const char* output : array_of(outputs, output_count, "outputs")) {
      part.outputs.emplace_back(text_of(output, {"outputs", std::ssize(part.outputs)}));
    }
    Graph model = load(path_of(path), part);
    Variables wanted;
    wanted.reserve(part.outputs.size());
    for (const std::string& name : part.outputs) wanted.push_back(model[name]);
    if (!wanted.empty()) model.set_outputs(wanted);
    return model;
  });
}

dodiff_status dodiff_graph_save(dodiff_graph* graph, const char* path) {
  return guarded(__func__, [&] { save(get(graph, "graph"), path_of(path)); });
}

dodiff_status dodiff_graph_from_json(const char* json, dodiff_graph** graph) {
  return give(__func__, graph, [&] { return from_json(text_of(json, "json")); });
}

dodiff_status dodiff_graph_to_json(dodiff_graph* graph, dodiff_text** json) {
  return give(__func__, json, [&] { return to_json(get(graph, "graph")); });
}

dodiff_status dodiff_graph_save_weights(dodiff_graph* graph, const char* path) {
  return guarded(__func__, [&] { save_weights(get(graph, "graph"), path_of(path)); });
}

dodiff_status dodiff_graph_load_weights(dodiff_graph* graph, const char* path, dodiff_options* options) {
  return guarded(__func__, [&] {
    LoadWeightsOptions allowed;
    read_settings("options", attributes_of(options),
                  {{"allow_missing", allowed.allow_missing}, {"allow_unexpected", allowed.allow_unexpected}});
    load_weights(get(graph, "graph"), path_of(path), allowed);
  });
}

dodiff_status dodiff_graph_extract(dodiff_variable* const* inputs, int64_t input_count, dodiff_variable* const* outputs,
                                   int64_t output_count, dodiff_graph** graph) {
  return give(__func__, graph, [&] {
    return extract(variables_of(inputs, input_count, "inputs"), variables_of(outputs, output_count, "outputs"));
  });
}

dodiff_status dodiff_graph_find(dodiff_graph* graph, const char* name, dodiff_variable** variable) {
  return give(__func__, variable, [&] { return get(graph, "graph")[text_of(name, "name")]; });
}

dodiff_status dodiff_graph_variables(dodiff_graph* graph, int32_t kind, dodiff_list** variables) {
  return give(__func__, variables, [&] {
    const Graph source = get(graph, "graph");
    return kind == DODIFF_ANY_KIND ? source.variables() : source.variables(kVariableKinds.member(kind));
  });
}

dodiff_status dodiff_graph_find_weights(dodiff_graph* graph, const char* pattern, dodiff_list** weights) {
  return give(__func__, weights,
              [&] { return find_weights(get(graph, "graph"), {std::string(text_of(pattern, "pattern"))}); });
}

dodiff_status dodiff_graph_outputs(dodiff_graph* graph, dodiff_list** outputs) {
  return give(__func__, outputs, [&] { return get(graph, "graph").outputs(); });
}

dodiff_status dodiff_graph_set_outputs(dodiff_graph* graph, dodiff_variable* const* outputs, int64_t count) {
  return guarded(__func__, [&] { get(graph, "graph").set_outputs(variables_of(outputs, count, "outputs")); });
}

dodiff_status dodiff_graph_metadata_keys(dodiff_graph* graph, dodiff_list** keys) {
  return give(__func__, keys, [&] {
    Texts all;
    for (const auto& [key, value] : get(graph, "graph").metadata()) all.push_back(key);
    return all;
  });
}

dodiff_status dodiff_graph_metadata(dodiff_graph* graph, const char* key, dodiff_list** values) {
  return give(__func__, values, [&] {
    const Metadata metadata = get(graph, "graph").metadata();
    const auto found = metadata.find(text_of(key, "key"));
    if (found == metadata.end()) return Texts();
    const auto* const text = std::get_if<std::string>(&found->second);
    return text != nullptr ? Texts{*text} : std::get<Texts>(found->second);
  });
}

dodiff_status dodiff_graph_set_seed(dodiff_graph* graph, uint64_t seed) {
  return guarded(__func__, [&] { get(graph, "graph").set_seed(seed); });
}

dodiff_status dodiff_graph_reset_modes(dodiff_graph* graph) {
  return guarded(__func__, [&] { reset_modes(get(graph, "graph")); });
}
