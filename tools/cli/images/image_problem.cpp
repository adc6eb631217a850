#include "images/image_problem.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/weights.hpp>
#include <memory>
#include <numeric>
#include <set>

#include "images/batches.hpp"
#include "images/head.hpp"
#include "labels.hpp"
#include "standardize.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

using ClassNames = std::vector<std::string>;

std::string abridged(const ClassNames& names) {
  constexpr std::size_t kShown = 10;
  return fmt::format("{}{}", fmt::join(std::span(names).first(std::min(names.size(), kShown)), ", "),
                     names.size() > kShown ? ", ..." : "");
}

ClassNames classes_in(const ImageFiles& files) {
  std::set<std::string> names;
  for (const std::string& name : files.names) names.insert(class_of_image(name));
  return sorted_classes({names.begin(), names.end()});
}

void require_two_classes(const ClassNames& found, const ImageFiles& files) {
  if (found.size() > 1) return;
  throw Error(fmt::format(R"({}: its only class is "{}"; --data names the folder that has a subfolder for each class)",
                          files.folder, found[0]));
}

// The name of each of the model's classes, where its head stays. `known` has those that it remembers.
ClassNames classes_for_head(const ClassNames& found, const ClassNames& known, std::int64_t outputs,
                            const ImageFiles& files, bool quiet) {
  const std::int64_t count = std::max<std::int64_t>(outputs, 2);
  const auto are_among = [&](const ClassNames& names) {
    const std::set<std::string> all(names.begin(), names.end());
    return std::ranges::all_of(found, [&](const std::string& name) { return all.contains(name); });
  };
  const bool is_known = std::ssize(known) == count;
  ClassNames classes = is_known ? known : numbered_classes(count);
  if (are_among(classes)) {
    if (std::ssize(found) < count && !quiet) {
      print_note("{} has {} of the model's {} classes; --replace-head would drop the others", files.folder,
                 found.size(), count);
    }
    return classes;
  }
  require_two_classes(found, files);
  if (!is_known && std::ssize(found) == count) return found;
  throw Error(fmt::format("{} has {} classes ({}), but the model {}; pass --replace-head to give it a new last layer",
                          files.folder, found.size(), abridged(found),
                          is_known ? fmt::format("was trained on {} ({})", count, abridged(known))
                                   : fmt::format("has {} output{}", outputs, outputs == 1 ? "" : "s")));
}

Sizes labels_of(const ImageFiles& files, const ClassNames& classes) {
  std::map<std::string_view, std::int64_t> indices;
  for (std::int64_t index = 0; const std::string& name : classes) indices.emplace(name, index++);
  Sizes labels;
  labels.reserve(files.names.size());
  for (const std::string& name : files.names) {
    const auto found = indices.find(class_of_image(name));
    if (found == indices.end()) {
      throw Error(fmt::format(R"({}: "{}" is none of the training classes ({}))", files.folder, class_of_image(name),
                              abridged(classes)));
    }
    labels.push_back(found->second);
  }
  return labels;
}

Dataset dataset_of(ImageFiles files, const ClassNames& classes, const ImageInput& input, const BatchOptions& options) {
  struct Source {
    Sizes labels;
    ImageFiles files;
  };
  Sizes labels = labels_of(files, classes);
  const auto source = std::make_shared<const Source>(Source{std::move(labels), std::move(files)});
  return {source->files.count(),
          [source, input, options](std::span<const std::int64_t> rows, std::int64_t /*epoch*/, std::uint64_t seed) {
            // Only the steps of training have a seed.
            BatchOptions own = seed == 0 ? BatchOptions{.threads = options.threads} : options;
            own.seed = seed;
            Sizes targets;
            targets.reserve(rows.size());
            for (const std::int64_t row : rows) targets.push_back(source->labels[static_cast<std::size_t>(row)]);
            return std::vector{load_images(source->files, rows, input, own), Tensor({std::ssize(rows)}, targets)};
          }};
}

// Two rows in which each channel has the mean and the deviation that it has in the data. Unless the input is flat,
// they have one pixel, so that the statistics suit images of any size.
Tensor rows_with_statistics(const Dataset& data, const ImageInput& input, std::int64_t batch) {
  const auto channels = static_cast<std::size_t>(input.preprocessing.channel_count());
  const auto channel_of = [&](const ImageInput& form, std::size_t element) {
    const auto pixels = static_cast<std::size_t>(form.preprocessing.width * form.preprocessing.height);
    return (form.preprocessing.layout == "hwc" ? element : element / pixels) % channels;
  };
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  double count = 0;
  for (std::int64_t first = 0; first < data.row_count(); first += batch) {
    Sizes rows(static_cast<std::size_t>(std::min(batch, data.row_count() - first)));
    std::iota(rows.begin(), rows.end(), first);
    const Elements<float> values = data.batch(rows)[0].cast(float32).values<float>();
    for (std::size_t at = 0; at < values.size(); ++at) {
      const std::size_t channel = channel_of(input, at);
      sums[channel] += values[at];
      squares[channel] += double{values[at]} * values[at];
    }
    count += static_cast<double>(values.size()) / static_cast<double>(channels);
  }
  ImageInput small = input;
  if (input.rank > 2) small.preprocessing.width = small.preprocessing.height = 1;
  const Tensor rows = Tensor::empty(float32, small.shape_for(2));
  const Elements<float> values = rows.values<float>();
  for (std::size_t at = 0; at < values.size(); ++at) {
    const std::size_t channel = channel_of(small, at);
    const double mean = sums[channel] / count;
    const double variance = squares[channel] / count - mean * mean;
    // What is left of a constant channel's variance is rounding.
    const double deviation = variance > 1e-8 * mean * mean ? std::sqrt(variance) : 0;
    values[at] = static_cast<float>(2 * at < values.size() ? mean - deviation : mean + deviation);
  }
  return rows;
}

Prediction predict_images(const ImageInput& input, const Variable& output, const Tensor& images) try {
  return {{input.variable}, output, {images}};
} catch (const Error& error) {
  const Shape shape = input.variable.shape();
  if (!shape.has_rank() || !shape[0].is_static()) throw;
  throw Error("", error, "; to free the model of its batch size, convert its original with --lift-batch");
}

// Returns the names of the parameters that --freeze and --thaw leave untrained.
std::set<std::string> frozen_names(const Variable& output, const ImageOptions& options) {
  std::set<std::string> names;
  if (!options.freeze) return names;
  for (const Variable& weight : backbone_parameters(output)) names.insert(weight.name());
  if (options.thaw.empty()) return names;
  try {
    for (const Variable& weight : find_parameters(output.graph(), options.thaw)) names.erase(weight.name());
  } catch (const Error& error) {
    throw Error("--thaw: ", error);
  }
  return names;
}

void announce(const Problem& problem, const ImageInput& input) {
  print_note("{} images of {} classes: {}", problem.training.row_count() + problem.validation.row_count(),
             problem.classes.size(), abridged(problem.classes));
  print_note("reading them with {}", as_options(input.preprocessing.settings()));
}

}  // namespace

Problem image_problem(const Graph& model, const TrainCommand& command, int threads, bool quiet) {
  const ImageOptions& options = command.images;
  for (const std::string& path : {command.output_file, command.report}) refuse_to_overwrite_image(path);
  auto [files, validation_files] = find_class_folders(command.data.path, command.validation == 0, quiet);
  const ClassNames found = classes_in(files);
  TableNames names(model);
  Variable output = output_to_train(model, command, quiet);
  ImageInput input({output}, {}, chosen_settings(model, options.settings, options.replace_head));
  if (options.replace_head) {
    require_two_classes(found, files);
    output = replace_head(output, std::ssize(found), command.fit.seed);
  }

  // The model's faults are found first, since checking the images may take minutes.
  const std::int64_t width =
      predict_images(input, output, Tensor::zeros(input.variable.dtype(), input.shape_for(1))).width;
  if (options.replace_head && std::max<std::int64_t>(width, 2) != std::ssize(found)) {
    throw Error(
        fmt::format("--replace-head: with a new last layer, {} has {} values an image, not one for each of {} "
                    "classes; name the scores with --output",
                    to_string(output), width, found.size()));
  }
  const std::set<std::string> frozen = frozen_names(output, options);
  Problem problem;
  problem.classes = options.replace_head ? found : classes_for_head(found, names.classes, width, files, quiet);
  labels_of(validation_files, problem.classes);

  const CheckOptions check{.skips_unreadable = options.skip_unreadable, .threads = threads, .quiet = quiet};
  const std::uint64_t training_digest = check_images(files, check);
  const std::uint64_t digest = training_digest + 3 * check_images(validation_files, check);
  if (const ClassNames left = classes_in(files); left != found) {
    throw Error(fmt::format(R"({}: no image of the class "{}" can be read)", files.folder,
                            *std::ranges::mismatch(found, left).in1));
  }
  problem.training =
      dataset_of(std::move(files), problem.classes, input, {.augmentations = options.augment, .threads = threads});
  problem.validation = dataset_of(std::move(validation_files), problem.classes, input, {.threads = threads});
  problem.hold_out(command);
  problem.evaluation_batch = command.fit.batch;
  if (!quiet) announce(problem, input);
  if (command.standardize) {
    const Tensor rows = rows_with_statistics(problem.training, input, command.fit.batch);
    input.variable = standardize({input.variable}, {rows}, {.scales_all = true, .new_columns = {}})[0];
  } else if (!quiet) {
    input.note_guessed_range();
  }

  const Prediction prediction = predict_images(input, output, first_rows(problem.training, Prediction::kSampleRows)[0]);
  // Only the copy that is trained gets constants, so the saved model can be trained in full later. A batch norm whose
  // scale and bias are frozen leaves its statistics alone.
  for (const std::string& name : frozen) freeze(prediction.result.graph()[name]);
  problem.task = classification_task(prediction, names);
  prediction.result.graph().set_seed(command.fit.seed);

  names.targets.clear();
  names.classes = problem.classes;
  names.classifier = output.name();
  names.regressor.clear();
  names.store_in(model);
  remember_settings(model, input.preprocessing.settings());
  problem.description = describe_run(names, {input.variable}, command);
  problem.description.merge(input.preprocessing.settings());
  const std::set<std::string> augmentations(options.augment.begin(), options.augment.end());
  problem.description["--augment"] = fmt::format("{}", fmt::join(augmentations, ","));
  problem.description["--freeze"] = options.freeze ? "on" : "off";
  problem.description["images"] = fmt::format("{} with the checksum {:016x}",
                                              problem.training.row_count() + problem.validation.row_count(), digest);
  return problem;
}

}  // namespace dodiff::tools
