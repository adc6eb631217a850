#pragma once

#include <dodiff/eval.hpp>

#include "images/preprocessing.hpp"

namespace dodiff::tools {

// The input of a model that takes the images, and the form in which it does.
struct ImageInput {
  // Finds the one input of `outputs` that `feeds` leave open. The settings decide what its type and shape do not.
  ImageInput(const Variables& outputs, const Feeds& feeds, const ImageSettings& settings);

  // The shape of a tensor of so many images.
  Sizes shape_for(std::int64_t images) const;
  // Prints a note if the range of the values is only the default.
  void note_guessed_range() const;

  Variable variable;
  // Nothing in it is unknown.
  Preprocessing preprocessing;
  // 4 with an axis of channels, 3 without one, and 2 for a flat row of values.
  int rank = 4;
  // Neither the settings nor the input's type has told the range of the values.
  bool guesses_range = false;
};

}  // namespace dodiff::tools
