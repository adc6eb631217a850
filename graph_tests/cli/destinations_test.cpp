// No command destroys what it needs, and a resumed run is right or refused.
#include <filesystem>

#include "base/message.hpp"
#include "cli/project.hpp"
#include "dodiff/dodiff.hpp"
#include "formats/onnx/model_writer.hpp"
#include "platform/paths.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

namespace fs = std::filesystem;

TEST_CASE_METHOD(TableProject, "no subcommand writes over a file that it reads", "[destinations]") {
  save_network(600, false);
  const std::string weights(platform::file_name(weights_files(folder.path("model.json")).at(0)));
  save_safetensors({{"x", Tensor::zeros(float32, {1, 2})}}, folder.path("x.safetensors"));
  folder.write("data.bin", std::string(8, '\0'));
  const std::string branch = external("c", "data.bin") + node("Identity", {"c"}, {"inner"}) + output("inner");
  folder.write("outer.onnx",
               model(input("x", float32, {"n", 2}) + literal("on", Tensor::scalar(true)) +
                     node("If", {"on"}, {"b"}, subgraph("then_branch", branch) + subgraph("else_branch", branch)) +
                     node("Add", {"x", "b"}, {"y"}) + output("y")));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"run model.json --inputs x.safetensors -o", "x.safetensors"},
      {"run model.json --input x=x.safetensors -o", "x.safetensors"},
      {"run model.json --data x.safetensors -o", "x.safetensors"},
      {"run model.json --input x=data.csv --columns a,b -o", "data.csv"},
      {"run model.json --inputs x.safetensors -o", weights},
      {"run outer.onnx --inputs x.safetensors -o", "data.bin"},
      {"run outer.onnx --inputs x.safetensors -o", "outer.onnx"},
      {"bench model.json --input x=x.safetensors --trace", "x.safetensors"},
      {"bench model.json --input x=x.safetensors --trace", weights},
      {"show outer.onnx --dot -o", "data.bin"},
      {"convert outer.onnx -o", "data.bin"},
      {"grad outer.onnx --of y --wrt x -o", "data.bin"},
      {kClassify + "-o out.json --report", weights},
      {kClassify + "-o out.json --report", "data.csv"},
  };
  const bool has_links = make_link(".", folder.path("here"));
  for (const auto& [command, victim] : cases) {
    const std::string before = folder.read(victim);
    std::vector<std::string> names{victim, "./" + victim, "hard"};
    if (has_links && make_link(victim, folder.path("soft"))) names.insert(names.end(), {"./here/" + victim, "soft"});
    fs::create_hard_link(folder.path(victim), folder.path("hard"));
    for (const std::string& name : names) {
      fails(1, message("{} {}", command, name), "that would overwrite");
    }
    CHECK(folder.read(victim) == before);
    fs::remove(folder.path("soft"));
    fs::remove(folder.path("hard"));
  }
  fails(1, "convert outer.onnx --output b -o outer.onnx", "overwrite the model with a part of it");
  if (make_link("out.json", folder.path("page.html"))) {
    fails(1, kClassify + "-o out.json --report page.html", "overwrite a model");
  }
  fails(1, kClassify + "-o out.json --checkpoint saved --report saved/checkpoint.safetensors",
        "overwrite the checkpoint");
  fails(1, kClassify + "-o saved --checkpoint saved/", "overwrite the checkpoint's folder");
}

TEST_CASE_METHOD(TableProject, "a model may be replaced by one that holds all of it", "[destinations]") {
  save_network(600, false);
  succeeds(kClassify + "--epochs 1 -o other.json");
  succeeds(kClassify + "--epochs 1 -o model.json");
  succeeds("convert model.json -o model.json");
  CHECK(same_bits(weights("model.json"), weights("other.json")));
  succeeds("grad model.json --of y --wrt x -o model.json");
  CHECK(load(folder.path("model.json")).outputs().size() == 2);
}

TEST_CASE_METHOD(TableProject, "arguments, files and messages may be outside ASCII", "[destinations]") {
  save_network(600, false);
  const std::string name = "ßя 数😀";
  folder.write(name + ".csv", "größe,b,вид\n1,2,猫\n3,4,犬\n");
  succeeds(message("convert model.json -o '{0}.json'", name));
  succeeds(
      message("train '{0}.json' --data '{0}.csv' --label вид --loss cross_entropy --epochs 1 --checkpoint '{0}' "
              "--report '{0}.html' -o '{0}.onnx'",
              name));
  CHECK(succeeds(message("run '{0}.onnx' --data '{0}.csv'", name)).output.starts_with("class,y[犬],y[猫]\n"));
  succeeds(message("show '{0}.onnx' -o '{0}.dot'", name));
  save_npy(Tensor::zeros(float32, {1, 2}), folder.path(name + ".npy"));
  succeeds(message("bench '{0}.onnx' --input 'x={0}.npy' --seconds 0 --trace '{0}.trace'", name));
  for (const char* ending : {".html", ".dot", ".trace", "/checkpoint.safetensors"}) {
    CHECK(!folder.read(name + ending).empty());
  }
  CHECK(folder.read(name + ".dot").find('\r') == std::string::npos);
  fails(1, message("run '{0}.onnx' --data '{0}.csv' -o './{0}.csv'", name), name + ".csv: that would overwrite");
}

TEST_CASE_METHOD(TableProject, "an extension counts in any case", "[destinations]") {
  save_network(2, false);
  for (const std::string& command : {kClassify + "--epochs 1", std::string("convert model.json")}) {
    succeeds(command + " -o out.ONNX");
    CHECK(load_onnx(folder.path("out.ONNX")).contains("y"));
    fs::remove(folder.path("out.ONNX"));
  }
  succeeds("show model.json -o model.DOT");
  CHECK_THAT(folder.read("model.DOT"), says("digraph"));
}

TEST_CASE_METHOD(TableProject, "a resumed run is the unbroken one, or is refused", "[resume]") {
  save_network(4, true);
  succeeds(kClassify + "--epochs 4 -o unbroken.json");
  succeeds(kClassify + "--epochs 2 --checkpoint saved -o half.json");
  const std::string checkpoint = folder.read("saved/checkpoint.safetensors");
  const auto write_changed = [&](const std::string& name, const std::string& from, const std::string& to) {
    std::string text = folder.read("data.csv");
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
      text.replace(at, from.size(), to);
    }
    folder.write(name, text);
  };
  write_changed("classes.csv", "left", "west");
  write_changed("values.csv", ",10", ",11");
  write_changed("label.csv", "kind", "sort");
  const std::string resume = "train model.json --epochs 4 --checkpoint saved --resume -o out.json ";
  const std::string usual = " --loss cross_entropy --standardize";
  for (const std::string& change :
       {"--data data.csv --label kind --columns b,a" + usual, "--data classes.csv --label kind --columns a,b" + usual,
        "--data values.csv --label kind --columns a,b" + usual, "--data label.csv --label sort --columns a,b" + usual,
        "--data data.csv --label kind --columns a,b --seed 1" + usual,
        "--data data.csv --label kind --columns a,b --optimizer adamw" + usual,
        "--data data.csv --label kind --columns a,b --validation 0.1" + usual,
        std::string("--data data.csv --label kind --columns a,b --loss cross_entropy")}) {
    fails(1, resume + change, "the checkpoint");
    CHECK((folder.read("saved/checkpoint.safetensors") == checkpoint));
  }
  // The data may move, and the model may be the first run's result.
  fs::rename(folder.path("data.csv"), folder.path("moved.csv"));
  succeeds("train half.json --data moved.csv --label kind --epochs 3 --checkpoint saved --resume -o out.json" + usual);
  succeeds(resume + "--data moved.csv --label kind --columns a,b" + usual);
  CHECK(same_bits(weights("out.json"), weights("unbroken.json")));
}

// dodiff 0.1.0 wrote the samples with this command: the checkpoint after 2 epochs, and trained.json after 4.
TEST_CASE_METHOD(TableProject, "a checkpoint and a trained model of version 0.1.0 still work", "[resume]") {
  // MinGW's fs::copy copies nothing into a folder that exists.
  const fs::path samples = source_path("graph_tests/cli/samples/v0.1.0");
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(samples)) {
    const fs::path copy = folder.path() / entry.path().lexically_relative(samples);
    fs::create_directories(copy.parent_path());
    if (entry.is_regular_file()) fs::copy_file(entry, copy);
  }
  const std::string command =
      "train model.json --data pets.csv --label kind --loss cross_entropy --standardize --lr 0.1";
  CHECK_THAT(succeeds(command + " --epochs 4 --checkpoint saved --resume -o out.json").errors,
             says("resuming after 2 epochs"));
  CHECK(close(weights("out.json"), weights("trained.json"), 1e-5));
  folder.write("new.csv", "height,id,mass\n60,1,30\n25,2,4\n");
  const std::string printed = succeeds("run trained.json --data new.csv --ignore id").output;
  CHECK_THAT(printed, says("class,y\ndog,"));
  CHECK_THAT(printed, says("\ncat,"));
}

}  // namespace
}  // namespace dodiff::testing
