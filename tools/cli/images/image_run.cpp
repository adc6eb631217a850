#include "images/image_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <dodiff/error.hpp>
#include <numeric>

#include "images/batches.hpp"
#include "names.hpp"
#include "predictions.hpp"
#include "scores.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

constexpr std::int64_t kImagesAtOnce = 16;

// A model whose batch size cannot be lifted can still run at that size.
Model open_for_images(const RunCommand& command) try {
  return open_model(command.model, command.inputs, {.outputs = command.outputs, .lift_batch = true});
} catch (const Error& error) {
  if (error.kind() != ErrorKind::unsupported) throw;
  return open_model(command.model, command.inputs, {.outputs = command.outputs});
}

Variables outputs_for_images(const Graph& model, const RunCommand& command, bool for_table) {
  const std::string classifier = TableNames(model).classifier;
  if (for_table && command.outputs.empty() && !classifier.empty()) return {model[classifier]};
  return outputs_named(model, command.outputs);
}

// Whether these are rows of scores for the model's classes. Without names, any one axis of real numbers is taken so.
bool holds_scores(const Variable& output, const Tensor& rows, const TableNames& names) {
  if (!is_floating(rows.dtype()) || rows.rank() == 0 || rows.element_count() == 0) return false;
  const std::int64_t width = rows.element_count() / rows.shape()[0];
  if (!names.classes.empty()) return std::max<std::int64_t>(width, 2) == std::ssize(names.classes);
  return output.name() != names.regressor &&
         (width == 1 || std::ranges::count(std::span(rows.shape()).subspan(1), width) > 0);
}

}  // namespace

ImageRun::ImageRun(const RunCommand& command, bool for_table)
    : command_(command),
      files_(find_images(command.table.path, false)),
      model_(open_for_images(command)),
      outputs_(outputs_for_images(model_.graph, command, for_table)),
      input_(outputs_, model_.feeds, chosen_settings(model_.graph, command.images.settings, false)) {
  refuse_to_overwrite_image(command.output_file);
  const Shape shape = input_.variable.shape();
  if (shape.has_rank() && shape[0].is_static()) fixed_batch_ = shape[0].size();
  input_.note_guessed_range();
  if (command.images.skip_unreadable) {
    check_images(files_, {.skips_unreadable = true, .threads = command.compile.threads});
  }
}

Feeds ImageRun::feeds_for(std::int64_t first, std::int64_t count) try {
  Sizes indices(static_cast<std::size_t>(fixed_batch_ > 0 ? fixed_batch_ : count));
  for (std::int64_t& index : indices) index = std::min(first++, files_.count() - 1);
  Feeds feeds = model_.feeds;
  feeds.push_back({input_.variable, load_images(files_, indices, input_, {.threads = command_.compile.threads})});
  return feeds;
} catch (const Error&) {
  // This names the other broken images too.
  check_images(files_, {.threads = command_.compile.threads});
  throw;
}

void ImageRun::for_each_batch(const BatchListener& listener) {
  Variables inputs = variables_of(model_.feeds);
  inputs.push_back(input_.variable);
  const Function function = compile(inputs, outputs_, {}, command_.compile);
  const std::int64_t batch = fixed_batch_ > 0 ? fixed_batch_ : kImagesAtOnce;
  for (std::int64_t first = 0; first < files_.count(); first += batch) {
    const std::int64_t count = std::min(batch, files_.count() - first);
    const std::int64_t fed = std::max(count, fixed_batch_);
    std::vector<Tensor> results = function(values_of(feeds_for(first, count)));
    for (std::size_t index = 0; index < results.size(); ++index) {
      Tensor& result = results[index];
      if (result.rank() == 0 || result.shape()[0] != fed) {
        throw Error(fmt::format("the output {} has no row for each image; choose another with --output",
                                to_string(outputs_[index])));
      }
      result = result.rows(0, count);
    }
    listener(first, results);
  }
}

std::vector<Tensor> ImageRun::results() {
  std::vector<Tensor> all;
  for_each_batch([&](std::int64_t first, const std::vector<Tensor>& results) {
    for (std::size_t index = 0; index < results.size(); ++index) {
      const Tensor& part = results[index];
      Sizes shape = part.shape();
      shape[0] = files_.count();
      if (first == 0) all.push_back(Tensor::empty(part.dtype(), shape));
      if (all[index].shape() != shape) {
        throw Error(fmt::format("the output {} has different shapes for different images", to_string(outputs_[index])));
      }
      const Tensor place = all[index].rows(first, first + part.shape()[0]);
      if (part.byte_count() > 0) std::memcpy(place.bytes(), part.bytes(), part.byte_count());
    }
  });
  return all;
}

std::vector<CsvColumn> ImageRun::columns() {
  const TableNames names(model_.graph);
  const Feeds sample = feeds_for(0, 3);
  const Variable output = outputs_[0];
  std::vector<CsvColumn> table;
  const std::int64_t count = files_.count();
  if (!command_.outputs.empty() || !holds_scores(output, eval(output, sample, {.threads = 1}), names)) {
    table = result_columns(outputs_, results(), sample);
  } else {
    if (outputs_.size() > 1)
      print_note("the classes come from the output \"{}\"; --output prints another", output.name());
    outputs_ = {output};
    const Scores scores(output, sample);
    Sizes classes;
    std::vector<float> probabilities;
    for_each_batch([&](std::int64_t first, const std::vector<Tensor>& results) {
      for (std::int64_t row = 0; row < results[0].shape()[0]; ++row) {
        const std::vector<double> shares = scores.probabilities(results[0].rows(row, row + 1).to_vector<double>());
        if (!std::isfinite(std::accumulate(shares.begin(), shares.end(), 0.0))) {
          throw Error(files_.path(first + row) + ": the model's scores for it are not finite", ErrorKind::numerical);
        }
        const auto best = std::ranges::max_element(shares);
        classes.push_back(best - shares.begin());
        probabilities.push_back(static_cast<float>(*best));
      }
    });
    table = {{.name = "class", .values = Tensor({count}, classes), .classes = names.classes},
             {.name = "probability", .values = Tensor({count}, probabilities)}};
  }
  Sizes indices(files_.names.size());
  std::iota(indices.begin(), indices.end(), 0);
  table.insert(table.begin(), {.name = "file", .values = Tensor({count}, indices), .classes = files_.names});
  return table;
}

}  // namespace dodiff::tools
