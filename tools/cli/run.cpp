#include <fmt/core.h>

#include <algorithm>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>

#include "commands.hpp"

namespace dodiff::tools {
namespace {

// A table, and the name of the input that it feeds, if it was given one.
using NamedTable = std::pair<std::string, TableFile>;

// Takes the CSV files out of `files`.
std::vector<NamedTable> take_tables(InputFiles& files, const TableFile& settings) {
  std::vector<NamedTable> tables;
  for (const std::string& assignment : files.each) {
    if (!is_table(assignment)) continue;
    const std::size_t equals = assignment.find('=');
    tables.emplace_back(assignment.substr(0, equals), settings).second.path = assignment.substr(equals + 1);
  }
  std::erase_if(files.each, is_table);
  if (!settings.path.empty()) tables.emplace_back("", settings);
  return tables;
}

// A graph file may declare a batch size, which a table need not have.
Variable taking_rows(const Variable& input, const Tensor& rows) {
  if (!provably_different(input.shape(), rows.shape())) return input;
  Variable stand_in = input.graph().placeholder("", input.dtype(), rows.shape());
  replace_all_uses(input, stand_in);
  return stand_in;
}

// Returns the numbers of the rows that were read.
Sizes feed_table(const NamedTable& named, const Variables& outputs, Feeds& feeds) {
  const auto& [name, file] = named;
  const Graph graph = outputs[0].graph();
  Variables inputs = name.empty() ? placeholders_behind(outputs) : Variables{graph[name]};
  for (const Feed& feed : feeds)
    std::erase_if(inputs, [&](const Variable& input) { return input.is_same(feed.variable); });
  const Table table = read_table(file, graph, inputs);
  const std::vector<Tensor> values = cut_for_inputs(table, inputs, file.path);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    feeds.push_back({taking_rows(inputs[index], values[index]), values[index]});
  }
  return table.row_numbers;
}

}  // namespace

void RunCommand::operator()() const {
  InputFiles files = inputs;
  const std::vector<NamedTable> tables = take_tables(files, table);
  refuse_to_overwrite(output_file, model, "the model");
  for (const auto& [name, file] : tables) refuse_to_overwrite(output_file, file.path, "the data");
  if (has_ending(output_file, {".tsv", ".txt", ".json", ".onnx", ".pb"})) {
    throw Error(output_file + ": results are written as .csv, .npy, .npz or .safetensors");
  }
  auto [graph, feeds] = open_model(model, files, {.outputs = outputs, .lift_batch = !tables.empty()});
  const Variables wanted = outputs_named(graph, outputs);
  const bool as_npy = has_ending(output_file, {".npy"});
  if (as_npy && wanted.size() > 1) {
    throw Error(fmt::format("{}: an npy file holds one tensor, not {}; choose one with --output, or write safetensors",
                            output_file, wanted.size()));
  }
  if (tables.size() > 1 && table.selection.drop_incomplete) throw Error("--drop-incomplete works on only one table");
  Sizes rows;
  for (const NamedTable& each : tables) rows = feed_table(each, wanted, feeds);
  require_inputs(wanted, feeds);
  const Results results = dodiff::compile(variables_of(feeds), wanted, {}, compile)(values_of(feeds));

  if (output_file.empty() ? !tables.empty() : has_ending(output_file, {".csv"})) {
    std::vector<CsvColumn> columns = result_columns(wanted, results);
    if (table.selection.drop_incomplete && !rows.empty()) {
      columns.insert(columns.begin(), {.name = "row", .values = Tensor({std::ssize(rows)}, rows)});
    }
    if (output_file.empty()) fmt::print("{}", to_csv(columns));
    if (!output_file.empty()) save_csv(columns, output_file);
    return;
  }
  NamedTensors named;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    named[wanted[i].name()] = results[i];
    if (output_file.empty()) fmt::print("{} = {}\n", wanted[i].name(), to_string(results[i]));
  }
  if (as_npy) {
    save_npy(results[0], output_file);
  } else if (has_ending(output_file, {".npz"})) {
    save_npz(named, output_file);
  } else if (!output_file.empty()) {
    save_safetensors(named, output_file);
  }
}

}  // namespace dodiff::tools
