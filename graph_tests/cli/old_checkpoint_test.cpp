#include <array>
#include <cmath>
#include <filesystem>

#include "cli/program.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/ops/activations.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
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

TEST_CASE("train resumes from checkpoints of version 2, and then from its own", "[train]") {
  // The losses are those of unbroken runs of the version that wrote the checkpoints.
  const std::vector<std::array<std::string, 4>> runs{
      {"command", "command_model.json", "--standardize --validation 0.2 --patience 20 --batch 4 --seed 5",
       "loss 0.2722"},
      {"training_mode", "training_mode.onnx", "", "loss 0.599"}};
  for (const auto& [name, model, options, loss] : runs) {
    CAPTURE(name);
    const ScratchFolder folder;
    const std::string samples = source_path("graph_tests/train/samples/");
    std::filesystem::copy_file(samples + model, folder.path("model"));
    std::filesystem::copy_file(samples + "command_data.csv", folder.path("data.csv"));
    std::filesystem::create_directory(folder.path("saved"));
    std::filesystem::copy_file(samples + name + "_v2.safetensors", folder.path("saved/checkpoint.safetensors"));
    const std::string resume =
        "dodiff train model --data data.csv --label kind --lr 0.05 --loss cross_entropy --checkpoint saved --resume "
        "-o out.json " +
        options;
    CHECK_THAT(run_program(folder, resume + " --epochs 4").errors, says("resuming after 3 epochs"));
    const Outcome outcome = run_program(folder, resume + " --epochs 6");
    CHECK_THAT(outcome.errors, says("resuming after 4 epochs"));
    CHECK_THAT(outcome.output, says(loss));
  }
}

TEST_CASE("train resumes runs on ONNX ops that an earlier release imported otherwise", "[train]") {
  // The losses are those of unbroken runs of the version that wrote the checkpoints.
  const auto [name, version, loss] =
      GENERATE(table<std::string, std::string, std::string>({{"int8", "v2", "loss 0.694"},
                                                             {"int8", "v3", "loss 0.694"},
                                                             {"int8", "v3_probed", "loss 0.694"},
                                                             {"blocks", "v2", "loss 0.820"},
                                                             {"masked", "v2", "loss 0.728"},
                                                             {"grouped", "v2", "loss 0.722"},
                                                             {"rotary", "v2", "loss 0.742"}}));
  CAPTURE(name, version);
  const ScratchFolder folder;
  const std::string samples = source_path("graph_tests/train/samples/");
  std::filesystem::copy_file(samples + name + ".onnx", folder.path("model.onnx"));
  std::filesystem::copy_file(samples + "command_data.csv", folder.path("data.csv"));
  std::filesystem::create_directory(folder.path("saved"));
  std::filesystem::copy_file(samples + name + "_" + version + ".safetensors",
                             folder.path("saved/checkpoint.safetensors"));
  const std::string resume =
      " --data data.csv --label kind --lr 0.05 --loss cross_entropy --epochs 6 --checkpoint saved --resume -o out.json";

  const Graph other = load(folder.path("model.onnx"));
  replace_all_uses(other["t"], sigmoid(other["g"]));
  save(other, folder.path("other.json"));
  CHECK_THAT(run_program(folder, "dodiff train other.json" + resume).errors, says("another model"));

  const Outcome outcome = run_program(folder, "dodiff train model.onnx" + resume);
  CHECK_THAT(outcome.errors, says("resuming after 3 epochs"));
  CHECK_THAT(outcome.output, says(loss));
}

TEST_CASE("a checkpoint of version 1 resumes on an export in training mode, and gains statistics", "[train]") {
  const ScratchFolder folder;
  const std::string samples = source_path("graph_tests/train/samples/");
  std::filesystem::copy_file(samples + "training_mode.onnx", folder.path("model.onnx"));
  std::filesystem::copy_file(samples + "command_data.csv", folder.path("data.csv"));
  std::filesystem::create_directory(folder.path("saved"));
  std::filesystem::copy_file(samples + "training_mode_v1.safetensors", folder.path("saved/checkpoint.safetensors"));
  const std::string train = "dodiff train model.onnx --data data.csv --label kind --lr 0.05 --loss cross_entropy ";
  // With no further step, the statistics would stay at their first values.
  CHECK(run_program(folder, train + "--epochs 3 --checkpoint saved --resume -o out.json").code == 1);
  CHECK_THAT(run_program(folder, train + "--epochs 6 --checkpoint saved --resume -o out.json").errors,
             says("resuming after 3 epochs"));
  REQUIRE(run_program(folder, train + "--epochs 6 -o unbroken.json").code == 0);
  const Graph resumed = load(folder.path("out.json"));
  const Graph unbroken = load(folder.path("unbroken.json"));
  CHECK(close(resumed["w"].value(), unbroken["w"].value()));
  // With a momentum of 1/2, three steps go 7/8 of the way, and six 63/64.
  const double ratio = resumed["mean"].value().to_vector<double>()[0] / unbroken["mean"].value().to_vector<double>()[0];
  CHECK(std::abs(ratio - 8.0 / 9) < 1e-4);
}

}  // namespace dodiff::testing
