#include "inputs.hpp"

#include <algorithm>
#include <dodiff/data.hpp>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <map>
#include <optional>
#include <set>

#include "arrays.hpp"
#include "paths.hpp"
#include "terminal.hpp"
#include "values.hpp"

namespace dodiff::tools {
namespace {

struct GivenValue {
  Tensor value;
  std::string path;
  // Whether --input names it, so that the model must have it.
  bool is_required = false;
};
using GivenValues = std::map<std::string, GivenValue>;

void refuse_table(const std::string& path) {
  if (is_table(path)) throw Error(path + ": only run reads a table as an input, with --data or --input");
}

Tensor load_tensor(const std::string& path, const std::string& name) {
  refuse_table(path);
  if (has_ending(path, {".idx", "-ubyte", ".gz"})) return load_idx(path);
  const Arrays arrays = load_arrays(path);
  if (has_array(arrays, name)) return numbers_named(arrays, name, path);
  if (arrays.numbers.size() == 1) return arrays.numbers.begin()->second;
  if (arrays.numbers.empty()) throw Error(path + ": it has no array of numbers");
  throw Error(fmt::format("{}: none of its {} tensors is named \"{}\"", path, arrays.numbers.size(), name));
}

GivenValues load_values(const InputFiles& files) {
  GivenValues values;
  if (!files.all.empty()) {
    refuse_table(files.all);
    const Arrays arrays = load_arrays(files.all);
    if (has_array(arrays, "")) {
      throw Error(files.all + ": it is an npy file, whose array has no name; give it with --input NAME=FILE");
    }
    for (const auto& [name, value] : arrays.numbers) values[name] = {.value = value, .path = files.all};
    for (const auto& [name, text] : arrays.texts) print_note("{}: \"{}\" holds text, and is ignored", files.all, name);
    for (const auto& [name, why] : arrays.skipped) print_note("{}: \"{}\" is ignored: {}", files.all, name, why);
  }
  for (const std::string& assignment : files.each) {
    const std::size_t equals = assignment.find('=');
    const std::string name = assignment.substr(0, equals);
    const std::string path = assignment.substr(equals + 1);
    values[name] = {.value = load_tensor(path, name), .path = path, .is_required = true};
  }
  return values;
}

std::optional<Graph> load_if_possible(const std::string& path, const ImportOptions& options) try {
  return load(path, options);
} catch (const Error&) {
  return std::nullopt;
}

// An importer takes the types of the values that are fed. If the model rejects those, it is imported once without the
// values, which shows the element types that it wants.
Graph load_for(const std::string& path, const GivenValues& values, const ImportOptions& options) {
  ImportOptions fed = options;
  for (const auto& [name, given] : values) fed.inputs[name] = given.value.type();
  try {
    return load(path, fed);
  } catch (const Error&) {
    const std::optional<Graph> plain = values.empty() ? std::nullopt : load_if_possible(path, options);
    if (!plain) throw;
    for (auto& [name, type] : fed.inputs) {
      if (plain->contains(name)) type.dtype = (*plain)[name].dtype();
    }
    return load(path, fed);
  }
}

// The names in --inputs of the outputs that no other output reads, if an input is given too.
std::vector<std::string> given_outputs(const Graph& graph, const GivenValues& values, const ImportOptions& options) {
  const Variables outputs = options.outputs.empty() ? graph.outputs() : outputs_named(graph, options.outputs);
  std::set<std::string> ends;
  for (const Variable& output : outputs) ends.insert(output.name());
  for (const Variable& variable : dependencies(outputs)) {
    if (variable.kind() != VariableKind::result) continue;
    for (const Variable& input : variable.node().inputs()) ends.erase(input.name());
  }
  std::vector<std::string> names;
  bool has_input = false;
  for (const auto& [name, given] : values) {
    if (!graph.contains(name)) continue;
    const VariableKind kind = graph[name].kind();
    if (!ends.contains(name)) {
      has_input = has_input || kind == VariableKind::placeholder;
    } else if (!given.is_required && (kind == VariableKind::result || kind == VariableKind::placeholder)) {
      names.push_back(name);
    }
  }
  return has_input ? names : std::vector<std::string>{};
}

}  // namespace

Variables outputs_named(const Graph& graph, const std::vector<std::string>& names) {
  Variables outputs = names.empty() ? graph.outputs() : Variables{};
  std::set<std::uint32_t> seen;
  for (const std::string& name : names) {
    if (seen.insert(graph[name].id()).second) outputs.push_back(graph[name]);
  }
  if (outputs.empty()) throw Error("the model has no outputs; name a variable");
  return outputs;
}

Variables placeholders_behind(const Variables& outputs, const Feeds& feeds) {
  std::set<std::uint32_t> fed;
  for (const Feed& feed : feeds) fed.insert(feed.variable.id());
  std::set<std::uint32_t> needed;
  for (Variables pending = outputs; !pending.empty();) {
    const Variable variable = pending.back();
    pending.pop_back();
    if (fed.contains(variable.id()) || !needed.insert(variable.id()).second) continue;
    if (variable.kind() != VariableKind::result) continue;
    for (const Variable& input : variable.node().inputs()) pending.push_back(input);
  }
  Variables placeholders = outputs[0].graph().placeholders();
  std::erase_if(placeholders, [&](const Variable& input) { return !needed.contains(input.id()); });
  return placeholders;
}

std::set<std::uint32_t> ids_depending_on(VariableKind kind, const Variables& outputs) {
  std::set<std::uint32_t> ids;
  const auto depends = [&](const Variable& input) { return ids.contains(input.id()); };
  for (const Variable& variable : dependencies(outputs)) {
    if (variable.kind() == kind ||
        (variable.kind() == VariableKind::result && std::ranges::any_of(variable.node().inputs(), depends))) {
      ids.insert(variable.id());
    }
  }
  return ids;
}

void InputFiles::protect_from(const std::string& destination) const {
  refuse_to_overwrite(destination, all, "the inputs");
  for (const std::string& assignment : each) {
    const std::size_t equals = assignment.find('=');
    refuse_to_overwrite(destination, assignment.substr(equals + 1),
                        fmt::format("the input \"{}\"", assignment.substr(0, equals)));
  }
}

Model open_model(const std::string& path, const InputFiles& files, const ImportOptions& options) {
  GivenValues values = load_values(files);
  Model model{.graph = load_for(path, values, options), .feeds = {}};
  // A data set often holds its labels under the name of the model's output. Fed, they would pass for the predictions.
  const std::vector<std::string> outputs =
      files.all.empty() ? std::vector<std::string>{} : given_outputs(model.graph, values, options);
  if (!outputs.empty()) {
    GivenValues others = values;
    for (const std::string& name : outputs) others.erase(name);
    model.graph = load_for(path, others, options);
  }
  for (const std::string& name : outputs) {
    if (model.graph[name].kind() != VariableKind::result) continue;
    print_note("{}: \"{}\" is an output of the model, which is computed and not read", files.all, name);
    values.erase(name);
  }
  for (const auto& [name, given] : values) {
    if (model.graph.contains(name) || given.is_required) {
      model.feeds.push_back({model.graph[name], converted_for(model.graph[name], given.value, given.path)});
    } else {
      print_note("{}: \"{}\" is not a variable of the model, and is ignored", files.all, name);
    }
  }
  return model;
}

void require_inputs(const Variables& outputs, const Feeds& feeds) {
  const Variables missing = placeholders_behind(outputs, feeds);
  if (missing.empty()) return;
  throw Error(fmt::format("the input {} needs a value; give it with --input {}=FILE or --inputs FILE",
                          to_string(missing[0]), missing[0].name()));
}

Variables variables_of(const Feeds& feeds) {
  Variables variables(feeds.size());
  std::ranges::transform(feeds, variables.begin(), &Feed::variable);
  return variables;
}

std::vector<Tensor> values_of(const Feeds& feeds) {
  std::vector<Tensor> values(feeds.size());
  std::ranges::transform(feeds, values.begin(), &Feed::value);
  return values;
}

}  // namespace dodiff::tools
