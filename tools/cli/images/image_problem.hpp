#pragma once

#include "problem.hpp"

namespace dodiff::tools {

// The problem of classifying the images in the command's folder. It replaces the model's head if it is asked to, and
// adds the preprocessing and the names of the classes to the model. Every image is checked, but none is kept.
Problem image_problem(const Graph& model, const TrainCommand& command, int threads, bool quiet);

}  // namespace dodiff::tools
