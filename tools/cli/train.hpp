#pragma once

#include <dodiff/fit.hpp>
#include <exception>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "images/options.hpp"
#include "tables.hpp"

namespace dodiff::tools {

// Ends the command with a code, when its message has been printed.
struct Exit : std::exception {
  explicit Exit(int exit_code) : code(exit_code) {}
  int code;
};

struct TrainCommand {
  std::string model;
  std::string output;
  TableFile data;
  ImageOptions images;
  bool standardize = false;
  double validation = 0;
  // It may be empty for images.
  std::string loss;
  std::string optimizer = "adam";
  std::optional<double> lr;
  std::optional<double> weight_decay;
  double momentum = 0;
  double clip_norm = std::numeric_limits<double>::infinity();
  FitOptions fit{.epochs = 100};
  std::string output_file;
  std::string report;
  bool has_images() const;
  bool classifies() const { return loss.empty() || loss == "cross_entropy"; }
  // Why the options do not go together, if they do not.
  std::optional<std::string> conflict() const;
  void operator()() const;
};

}  // namespace dodiff::tools
