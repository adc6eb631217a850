#include <filesystem>

#include "cli/program.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {

TEST_CASE("train resumes from a checkpoint of version 1", "[train]") {
  const ScratchFolder folder;
  const std::string samples = source_path("graph_tests/train/samples/");
  std::filesystem::copy_file(samples + "command_model.json", folder.path("model.json"));
  std::filesystem::copy_file(samples + "command_data.csv", folder.path("data.csv"));
  std::filesystem::create_directory(folder.path("saved"));
  std::filesystem::copy_file(samples + "command_v1.safetensors", folder.path("saved/checkpoint.safetensors"));
  const std::string resume =
      "dodiff train model.json --data data.csv --label kind --standardize --validation 0.2 --patience 20 --batch 4 "
      "--lr 0.05 --loss cross_entropy --epochs 6 --checkpoint saved --resume -o out.json ";
  CHECK_THAT(run_program(folder, resume + "--seed 6").errors, says("the seed 5, not 6"));
  CHECK_THAT(run_program(folder, resume + "--seed 5 --columns b,a").errors,
             says("another model, loss or validation data"));

  const Outcome outcome = run_program(folder, resume + "--seed 5");
  CHECK_THAT(outcome.errors, says("resuming after 3 epochs"));
  // As in an unbroken run of the version that wrote the checkpoint.
  CHECK_THAT(outcome.output, says("validation (4 rows): loss 0.2722"));
}

}  // namespace dodiff::testing
