
#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <random>
#include <thread>

#include "base/message.hpp"
#include "cli/project.hpp"
#include "dodiff/data.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

using namespace std::chrono_literals;

Child in_background(const TableProject& project, const std::string& arguments) {
  return {project.folder, kProgram + " " + arguments};
}

}  // namespace

TEST_CASE("a trained classifier keeps its columns, scaling and classes", "[train]") {
  const TableProject project;
  project.save_network(8, false);
  const Outcome trained =
      project.succeeds(kClassify + "--lr 0.05 --epochs 30 --validation 0.2 --report run.html -o out.json");
  CHECK_THAT(trained.output, says("validation (20 rows)"));
  CHECK_THAT(trained.errors, says("epoch 30/30"));
  CHECK_THAT(project.folder.read("run.html"), says("0: &#60;right&#62;"));
  if (!lacks_graphviz()) CHECK_THAT(project.folder.read("run.html"), says("data:image/svg+xml"));
  const Graph graph = load(project.folder.path("out.json"));
  CHECK(are_same(graph.placeholders(), {graph["x"]}));
  CHECK(are_same(graph.outputs(), {graph["y"]}));

  project.folder.write("new.csv", "B ;other;A\n1000;x;0,9\n;x;1\n1050;y;-0,5\n");
  project.fails(1, "run out.json --data new.csv", "row 3, column 1 (\"B\"): the value is missing");
  project.succeeds("run out.json --input x=new.csv --drop-incomplete -o classes.csv");
  CHECK_THAT(project.folder.read("classes.csv"), says("row,class,y[<right>],y[left]\n2,<right>,"));
  CHECK_THAT(project.folder.read("classes.csv"), says("\n4,left,"));
  project.folder.write("bare.csv", "0.9,1000\n");
  CHECK_THAT(project.succeeds("run out.json --data bare.csv").output, says("\n<right>,"));

  // Training it again adds no second scaling.
  project.succeeds(
      "train out.json --data data.csv --label kind --loss cross_entropy --standardize --epochs 0 -o again.json");
  CHECK(same_bits(project.weights("again.json"), project.weights("out.json")));
}

TEST_CASE("an ONNX model is trained, and keeps the names of its columns and classes", "[train]") {
  const TableProject project;
  project.save_model("model.onnx", [](const Variable& x) { return softmax(layers::dense(x, "line", 2)); });
  const std::string train =
      " --data data.csv --label kind --loss cross_entropy --standardize --optimizer lbfgs --epochs 5 --checkpoint "
      "saved ";
  project.succeeds("train model.onnx" + train + "--columns a,b -o out.onnx");
  project.folder.write("new.csv", "kind,b,a\n?,1000,0.9\n");
  const std::string predicted = project.succeeds("run out.onnx --data new.csv").output;
  CHECK_THAT(predicted, says("class,y[<right>],y[left]\n<right>,"));
  project.succeeds("train out.onnx" + train + "--resume -o again.json");
  CHECK(project.succeeds("run again.json --data new.csv").output == predicted);
}

TEST_CASE("the class comes from the variable that was trained", "[train]") {
  const TableProject project;
  const Graph graph;
  const Variable logit = layers::dense(graph.placeholder("x", float32, {"batch", 2}), "line", 1).named("logit");
  graph.set_outputs({(-logit).named("other"), logit});
  save(graph, project.folder.path("model.json"));
  project.folder.write("new.csv", "a,b\n0.9,1000\n");
  for (const std::string name : {"out.json", "out.onnx"}) {
    project.succeeds(message("{}--output logit --optimizer lbfgs --epochs 5 -o {}", kClassify, name));
    const std::string predicted = project.succeeds(message("run {} --data new.csv", name)).output;
    CHECK_THAT(predicted, says("class,other,logit\n<right>,"));
    project.succeeds(
        message("train {} --data data.csv --label kind --loss cross_entropy --epochs 0 -o again.json", name));
    CHECK(project.succeeds("run again.json --data new.csv").output == predicted);
  }
  const Outcome without = project.succeeds("run out.json --data new.csv --output other");
  CHECK(without.output.starts_with("other\n"));
  CHECK_THAT(without.errors, says("--output logit gives the class column"));
}

TEST_CASE("a model whose output is its loss is trained on a named variable", "[train]") {
  const TableProject project;
  project.save_model("model.json", [](const Variable& x) { return sum(layers::dense(x, "line", 1).named("logit")); });
  project.fails(1, kClassify + "-o out.json", "name the predictions with --output");
  project.succeeds(kClassify + "--output logit --optimizer lbfgs --epochs 5 -o out.json");
  project.folder.write("new.csv", "a,b\n0.9,1000\n");
  CHECK(project.succeeds("run out.json --data new.csv").output.starts_with("y\n"));
  CHECK_THAT(project.succeeds("run out.json --data new.csv --output logit").output, says("class,logit\n<right>,"));
}

TEST_CASE("training on arrays keeps the names of the columns and classes", "[train]") {
  const TableProject project;
  project.save_network(4, false);
  project.succeeds(kClassify + "--epochs 1 -o out.json");
  save_npz({{"x", Tensor::zeros(float32, {2, 2})}, {"kind", Tensor({2}, Sizes{0, 1})}},
           project.folder.path("data.npz"));
  project.succeeds("train out.json --data data.npz --label kind --loss cross_entropy --epochs 0 -o again.json");
  CHECK(project.succeeds("run again.json --data data.csv").output ==
        project.succeeds("run out.json --data data.csv").output);
}

TEST_CASE("a trained model finds columns that have numbers for names, or no names", "[train]") {
  const TableProject project;
  project.save_model("line.json", [](const Variable& x) { return layers::dense(x, "line", 1); });
  const auto predict = [&](const std::string& data, const std::string& label, const std::string& fresh) {
    project.folder.write("old.csv", data + "1,0,1\n0,1,10\n1,1,11\n2,1,12\n");
    project.folder.write("new.csv", fresh);
    project.succeeds("train line.json --data old.csv --loss mse --optimizer lbfgs -o out.json --label " + label);
    project.succeeds("run out.json --data new.csv -o y.csv");
    return load_csv(project.folder.path("y.csv")).features.item<double>();
  };
  CHECK(predict("2019,2020,total\n", "total", "2020,2019\n2,3\n") == Approx(23).epsilon(1e-3));
  CHECK(predict("", "3", ",a,b\n0,3,2\n") == Approx(23).epsilon(1e-3));
  CHECK(predict("", "3", ",0,1,2\n0,3,2,0\n") == Approx(23).epsilon(1e-3));
}

TEST_CASE("a model with a fixed batch size trains and predicts on any number of rows", "[train]") {
  const TableProject project;
  const Graph graph;
  graph.set_outputs({layers::dense(graph.placeholder("x", float32, {8, 2}), "line", 2)});
  save(graph, project.folder.path("model.json"));
  project.succeeds(kClassify + "--epochs 1 -o out.json");
  CHECK(load(project.folder.path("out.json"))["x"].shape() == Shape{8, 2});
  CHECK(std::ranges::count(project.succeeds("run out.json --data data.csv").output, '\n') == 102);
}

TEST_CASE("L-BFGS finds a linear law, from a table or from arrays", "[train]") {
  const TableProject project;
  project.save_model("line.json", [](const Variable& x) { return layers::dense(x, "line", 1); });
  const Table table = load_csv(project.folder.path("data.csv"), {.labels = {"size"}, .columns = {"a", "b"}});
  save_npz({{"features", table.features}, {"size", table.labels}}, project.folder.path("data.npz"));
  project.folder.write("new.csv", "a,b\n1,900\n");
  for (const std::string data : {"data.csv --ignore note,kind", "data.npz"}) {
    project.succeeds("train line.json --label size --loss mse --optimizer lbfgs --standardize -o out.json --data " +
                     data);
    project.succeeds("run out.json --data new.csv -o y.csv");
    CHECK(load_csv(project.folder.path("y.csv")).features.item<double>() == Approx(-1).epsilon(1e-4));
  }
}

TEST_CASE("train names what is wrong, and writes nothing", "[train]") {
  const TableProject project;
  project.save_network(4, false);
  const std::string start = "train model.json --data data.csv -o out.json ";
  project.fails(1, start + "--label kind --loss cross_entropy", R"(row 2, column 1 ("note"): "x, y" is not a number)");
  project.fails(1, start + "--label kind --ignore note --loss cross_entropy",
                "3 columns of features, but the model takes 2");
  project.fails(1, start + "--label size --columns a,b --loss cross_entropy", "101 classes");
  project.fails(1, start + "--label kind --columns a,b --loss mse", "--loss cross_entropy");
  for (const std::string option : {"--lr", "--momentum", "--weight-decay", "--clip-norm", "--validation"}) {
    for (const char* value : {"-1", "nan", "0,1"}) {
      project.fails(2, message("{}-o out.json --optimizer sgd {} {}", kClassify, option, value), option + ": must be");
    }
  }
  project.fails(2, kClassify + "-o out.json --momentum 0.9", "--momentum is for sgd and rmsprop");
  project.fails(2, kClassify + "-o out.json --optimizer lbfgs --clip-norm 1", "lbfgs takes no");
  project.fails(2, kClassify + "-o out.json --optimizer lbfgs --weight-decay 1", "lbfgs takes no");
  project.fails(1, kClassify + "-o out.csv", "written as .json or .onnx");
  project.fails(1, kClassify + "-o out.json --lr 1e38", "not finite");
  project.save_model("line.json", [](const Variable& x) { return layers::dense(x, "line", 1); });
  project.fails(1,
                "train line.json --data data.csv --label size --columns a,b --loss mse --lr 1e30 --epochs 1 --batch "
                "101 -o out.json",
                "not finite after the last step");
  project.fails(1, kClassify + "-o out.json --report ./model.json", "overwrite a model");
  project.fails(1, "run model.json --data data.csv --columns a,b -o ./data.csv", "overwrite the data");
  project.fails(1, "show model.json --dot -o model.json", "overwrite the model");
  project.fails(1, "bench model.json --trace model.json", "overwrite the model");
  project.folder.write("typo.csv", "a,b,kind\n1,2,cat\n3,4,dog\n5,6,Cat\n7,8,dog\n9,0,cat\n");
  project.fails(1, "train model.json --data typo.csv --label kind --loss cross_entropy -o out.json",
                "the rarest is \"Cat\", as in row 4");
  project.folder.write("colour.csv", "a,b,y\n1,2,3\n\x1b[31m4,5,6\n");
  project.fails(1, "train line.json --data colour.csv --label y --loss mse -o out.json",
                R"("\x1b[31m4" is not a number)");
  const Tensor holed({2, 2}, std::vector<double>{1, 2, NAN, 4});
  save_npz({{"x", holed}, {"y", Tensor::zeros(float32, {2})}}, project.folder.path("holed.npz"));
  project.fails(1, "train line.json --data holed.npz --label y --loss mse -o out.json", "holed.npz: x[1, 0] is nan");
  project.fails(1, "train line.json --data holed.npz --label y --columns 2,1 --loss mse -o out.json", "read whole");
  project.fails(1, kClassify + "-o nowhere/out.json", "cannot write it");
  project.fails(1, kClassify + "-o data.csv", "overwrite the data");
  project.fails(2, kClassify + "-o out.json --resume", "--checkpoint");
  project.fails(2, kClassify + "-o out.json --optimizer newton", "lbfgs");
  CHECK(!std::filesystem::exists(project.folder.path("out.json")));
}

TEST_CASE("a result that cannot be written is refused before the training", "[train]") {
  const TableProject project;
  project.save_model("model.json", [](const Variable& x) {
    return matmul(x, inverse(x.graph().parameter("w", Tensor({2, 2}, std::vector<float>{2, 0, 0, 2}))));
  });
  project.fails(1, kClassify + "--checkpoint saved -o out.onnx", "dodiff: out.onnx: cannot write inverse");
  project.fails(1, kClassify + "--checkpoint saved -o data.csv/out.json", "data.csv/out.json: cannot write it");
  CHECK(!std::filesystem::exists(project.folder.path("saved")));
}

TEST_CASE("Ctrl-C without a checkpoint keeps the work, and replaces no file", "[train]") {
  const TableProject project;
  project.save_network(8, false);
  project.folder.write("out.json", "earlier");
  for (const std::string name : {"out.interrupted.json", "out.interrupted-2.json"}) {
    project.folder.write(".errors", "");
    Child child = in_background(project, kClassify + "--threads 1 --epochs 1000000000 -o out.json");
    CHECK(child.wait_until([&] { return project.folder.read(".errors").find("epoch") != std::string::npos; }));
    CHECK(child.interrupt() == 130);
    CHECK_THAT(project.folder.read(".errors"), says("saved in " + name));
    CHECK(!same_bits(project.weights(name)[0], project.weights("model.json")[0]));
    CHECK_THAT(project.succeeds("run " + name + " --data data.csv").output, says("class,y[<right>],y[left]"));
  }
  CHECK(project.folder.read("out.json") == "earlier");
}

TEST_CASE("kills, Ctrl-C and a full disk do not change a run's result", "[train]") {
  const TableProject project;
  project.save_network(256, true);
  const std::string run = kClassify + "--threads 1 --batch 8 --epochs 400 ";
  project.succeeds(run + "-o unbroken.json");
  const std::string resume = run + "--checkpoint saved --resume -o out.json";
  const std::string checkpoint = "saved/checkpoint.safetensors";
  const auto after_a_save = [&](const Child& child) {
    const std::string earlier = project.folder.read(checkpoint);
    return child.wait_until([&] { return project.folder.read(checkpoint) != earlier; });
  };
  const auto is_saving = [&](const Child& child) {
    return std::ranges::any_of(
        std::filesystem::directory_iterator(project.folder.path("saved")), [&](const auto& entry) {
          return entry.path().filename().string().starts_with(message(".dodiff-{}-", child.id()));
        });
  };

  Child interrupted = in_background(project, resume);
  REQUIRE(after_a_save(interrupted));
  CHECK(interrupted.interrupt() == 130);

  if (!skips(kIsWindows, "Windows has no limit on the size of files, to stand for a full disk")) {
    const std::string good = project.folder.read(checkpoint);
    Child limited = [&] {
      const FileSizeLimit limit(4096);
      return in_background(project, resume);
    }();
    CHECK(limited.wait() == 1);
    CHECK_THAT(project.folder.read(".errors"), says("checkpoint.safetensors: cannot write it"));
    CHECK(project.folder.read(checkpoint) == good);
  }

  std::mt19937 random(1);
  int kills = 0;
  int kills_in_saves = 0;
  for (int round = 0; round < 12; ++round) {
    Child child = in_background(project, resume);
    if (round % 2 == 1) {
      child.wait_until([&] { return is_saving(child); });
    } else if (after_a_save(child)) {
      std::this_thread::sleep_for(1us * (random() % 3000));
    }
    kills += child.kill() == Child::kKilled ? 1 : 0;
    kills_in_saves += is_saving(child) ? 1 : 0;
  }
  CAPTURE(kills, kills_in_saves);
  CHECK(kills > 0);
  project.succeeds(resume);
  CHECK(same_bits(project.weights("out.json"), project.weights("unbroken.json")));
  CHECK(std::ranges::distance(std::filesystem::directory_iterator(project.folder.path("saved"))) == 1);
}

TEST_CASE("show draws a model", "[train]") {
  const TableProject project;
  project.save_model("model.json", [](const Variable& x) { return tanh(tanh(layers::dense(x, "<b>\"&amp;\\", 1))); });
  if (lacks_graphviz()) {
    project.fails(1, "show model.json --svg", "needs Graphviz");
    return;
  }
  project.succeeds("show model.json -o model.svg");
  CHECK_THAT(project.folder.read("model.svg"), says(">&lt;b&gt;&quot;&amp;amp;\\</text>"));
  // On Windows, the PATH also leads to the libraries.
  if (!kIsWindows) project.fails(1, "show model.json --svg", "needs Graphviz", "PATH=/nowhere " + kProgram);
}

}  // namespace dodiff::testing
