#include <fmt/core.h>

#include <dodiff/error.hpp>
#include <dodiff/io.hpp>

#include "commands.hpp"

namespace dodiff::tools {

void RunCommand::operator()() const {
  const auto [graph, feeds] = open_model(model, inputs, {.outputs = outputs});
  const Variables wanted = outputs_named(graph, outputs);
  const bool as_npy = output_file.ends_with(".npy");
  if (as_npy && wanted.size() > 1) {
    throw Error(fmt::format("{}: an npy file holds one tensor, not {}; choose one with --output, or write safetensors",
                            output_file, wanted.size()));
  }
  const Results results = dodiff::compile(variables_of(feeds), wanted, {}, compile)(values_of(feeds));

  NamedTensors named;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    named[wanted[i].name()] = results[i];
    if (output_file.empty()) fmt::print("{} = {}\n", wanted[i].name(), to_string(results[i]));
  }
  if (as_npy) {
    save_npy(results[0], output_file);
  } else if (!output_file.empty()) {
    save_safetensors(named, output_file);
  }
}

}  // namespace dodiff::tools
