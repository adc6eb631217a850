#include <algorithm>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <set>

#include "arrays.hpp"
#include "commands.hpp"
#include "images/image_run.hpp"
#include "paths.hpp"
#include "predictions.hpp"
#include "terminal.hpp"
#include "values.hpp"

namespace dodiff::tools {
namespace {

// A data file, and the name of the input that it feeds, if it was given one.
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
  Dims dims(rows.shape().begin(), rows.shape().end());
  dims[0] = "rows";
  Variable stand_in = input.graph().placeholder("", input.dtype(), dims);
  replace_all_uses(input, stand_in);
  return stand_in;
}

// Where the rows that were read stand in their files.
struct RowPlaces {
  // Their numbers, as a spreadsheet shows them. Arrays have none.
  Sizes numbers;
  // The positions of the empty rows among all rows of data.
  Sizes gaps;
  std::string first_gap;
};

RowPlaces places_of(const Table& table, const std::string& path) {
  RowPlaces places{.numbers = table.row_numbers, .gaps = {}, .first_gap = {}};
  for (const std::int64_t row : table.empty_rows) {
    const std::int64_t before = std::ranges::lower_bound(table.row_numbers, row) - table.row_numbers.begin();
    places.gaps.push_back(before + std::ssize(places.gaps));
  }
  if (!table.empty_rows.empty()) places.first_gap = fmt::format("{}: row {} is empty", path, table.empty_rows[0]);
  return places;
}

RowPlaces feed_tables(const std::vector<NamedTable>& tables, const Variables& outputs, Feeds& feeds) {
  const Graph graph = outputs[0].graph();
  RowPlaces places;
  std::set<std::uint32_t> fed_by_rows;
  for (const NamedTable& named : tables) {
    const auto& [name, file] = named;
    // As any --input does, a named table overrides --inputs.
    std::erase_if(feeds, [&](const Feed& feed) { return feed.variable.name() == named.first; });
    const Variables inputs = name.empty() ? placeholders_behind(outputs, feeds) : Variables{graph[name]};
    const Rows rows = read_rows(file, inputs);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      feeds.push_back({inputs[index], converted_for(inputs[index], rows.features[index], file.path)});
      fed_by_rows.insert(inputs[index].id());
    }
    const RowPlaces own = places_of(rows.table, file.path);
    if (&named != tables.data() && own.gaps != places.gaps) {
      throw Error((own.gaps.empty() ? places : own).first_gap + ", but the data files' empty rows are not the same");
    }
    if (!own.numbers.empty()) places = own;
  }
  // This comes last, since the inputs that it replaces are those that the model's columns belong to.
  for (Feed& feed : feeds) {
    if (fed_by_rows.contains(feed.variable.id())) feed.variable = taking_rows(feed.variable, feed.value);
  }
  return places;
}

void check_destination(const RunCommand& command) {
  const std::string& path = command.output_file;
  refuse_to_overwrite_model(path, command.model);
  refuse_to_overwrite(path, command.table.path, "the data");
  command.inputs.protect_from(path);
  if (has_ending(path, {".tsv", ".txt", ".json", ".onnx", ".pb", ".gz"}) && !has_ending(path, {".csv.gz"})) {
    throw Error(path + ": results are written as .csv, .csv.gz, .npy, .npz or .safetensors");
  }
}

void require_room_for(const Variables& outputs, const std::string& path) {
  if (has_ending(path, {".npy"}) && outputs.size() > 1) {
    throw Error(fmt::format("{}: an npy file holds one tensor, not {}; choose one with --output, or write safetensors",
                            path, outputs.size()));
  }
}

void write_table(std::vector<CsvColumn> columns, const RowPlaces& places, const RunCommand& command) {
  const bool has_those_rows = !columns.empty() && columns[0].values.element_count() == std::ssize(places.numbers);
  const bool numbers_rows = command.table.selection.drop_incomplete;
  if (has_those_rows && numbers_rows) {
    columns.insert(columns.begin(), {.name = "row", .values = Tensor({std::ssize(places.numbers)}, places.numbers)});
  }
  const Sizes gaps = has_those_rows && !numbers_rows ? places.gaps : Sizes{};
  if (command.output_file.empty()) {
    print_text(stdout, to_csv(columns, gaps));
  } else {
    save_csv(columns, command.output_file, gaps);
  }
}

void write_tensors(const Variables& outputs, const std::vector<Tensor>& results, const std::string& path) {
  NamedTensors named;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    named[outputs[index].name()] = results[index];
    if (path.empty()) print_result("{} = {}\n", outputs[index].name(), to_string(results[index]));
  }
  if (has_ending(path, {".npy"})) {
    save_npy(results[0], path);
  } else if (has_ending(path, {".npz"})) {
    save_npz(named, path);
  } else if (!path.empty()) {
    save_safetensors(named, path);
  }
}

void run_on_images(const RunCommand& command) {
  const bool as_table = command.output_file.empty() || has_ending(command.output_file, {".csv", ".csv.gz"});
  ImageRun run(command, as_table);
  require_room_for(run.outputs(), command.output_file);
  if (as_table) {
    write_table(run.columns(), {}, command);
  } else {
    write_tensors(run.outputs(), run.results(), command.output_file);
  }
}

}  // namespace

std::optional<std::string> RunCommand::conflict() const { return images.conflict(table, is_images(table.path)); }

void RunCommand::operator()() const {
  check_destination(*this);
  if (is_images(table.path)) {
    run_on_images(*this);
    return;
  }
  InputFiles files = inputs;
  const std::vector<NamedTable> tables = take_tables(files, table);
  auto [graph, feeds] = open_model(model, files, {.outputs = outputs, .lift_batch = !tables.empty()});
  const Variables wanted = outputs_named(graph, outputs);
  require_room_for(wanted, output_file);
  if (tables.size() > 1 && table.selection.drop_incomplete) throw Error("--drop-incomplete works on only one table");
  const RowPlaces places = feed_tables(tables, wanted, feeds);
  const bool as_table = output_file.empty() ? !tables.empty() : has_ending(output_file, {".csv", ".csv.gz"});
  if (!as_table && !places.gaps.empty() && !table.selection.drop_incomplete) {
    throw Error(places.first_gap + ", and a tensor has no empty rows; write a .csv file, or use --drop-incomplete");
  }
  require_inputs(wanted, feeds);
  const Results results = dodiff::compile(variables_of(feeds), wanted, {}, compile)(values_of(feeds));
  if (as_table) {
    write_table(result_columns(wanted, results, feeds), places, *this);
  } else {
    write_tensors(wanted, results, output_file);
  }
}

}  // namespace dodiff::tools
