#pragma once

#include <dodiff/data.hpp>
#include <functional>
#include <vector>

#include "commands.hpp"
#include "images/folder.hpp"
#include "images/image_input.hpp"

namespace dodiff::tools {

// Runs a model on the images that the command's --data names, a batch at a time.
class ImageRun {
 public:
  // Unless the command names outputs, a table needs only the variable that was trained on classes.
  ImageRun(const RunCommand& command, bool for_table);

  const Variables& outputs() const { return outputs_; }
  // Each output, with a row for each image.
  std::vector<Tensor> results();
  // The files' names, with their classes and the probabilities of those. If the command names outputs, or the model is
  // no classifier, their values take the place of the probabilities.
  std::vector<CsvColumn> columns();

 private:
  using BatchListener = std::function<void(std::int64_t first, const std::vector<Tensor>& results)>;
  void for_each_batch(const BatchListener& listener);
  // The feeds for the images from `first` on. The last one is repeated if there are too few.
  Feeds feeds_for(std::int64_t first, std::int64_t count);

  const RunCommand& command_;
  ImageFiles files_;
  Model model_;
  Variables outputs_;
  ImageInput input_;
  // The only batch size that the model takes, or 0.
  std::int64_t fixed_batch_ = 0;
};

}  // namespace dodiff::tools
