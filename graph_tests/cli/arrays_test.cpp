// How arrays meet a model.
#include <filesystem>

#include "base/message.hpp"
#include "cli/project.hpp"
#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

Tensor doubles(Sizes shape, const std::vector<double>& values) { return {std::move(shape), values}; }

TEST_CASE_METHOD(TableProject, "arrays are converted to their variables' types", "[arrays]") {
  const auto law = [](const Variable& x) {
    return matmul(x, x.graph().parameter("w", Tensor({2, 1}, std::vector<float>{1, 10})));
  };
  save_model("model.json", law);
  save_model("model.onnx", law);
  const Tensor x = doubles({2, 2}, {1, 2, 3, 4});
  for (const std::string model : {"model.json", "model.onnx"}) {
    for (const DType dtype : {float64, int64}) {
      save_npy(x.cast(dtype), folder.path("X.NPY"));
      // The labels have the name of the output.
      save_npz({{"x", x.cast(dtype)}, {"y", Tensor::zeros(int64, {2})}}, folder.path("a.NPZ"));
      for (const std::string option : {"--input x=X.NPY", "--input x=a.NPZ", "--inputs a.NPZ",
                                       "--inputs a.NPZ --output y", "--data a.NPZ", "--data X.NPY"}) {
        INFO(model << " " << option);
        CHECK(predictions(message("{} {}", model, option)) == std::vector<double>{21, 43});
      }
    }
    save_npy(doubles({2, 1}, {2, 0}), folder.path("w.npy"));
    CHECK(predictions(model + " --input x=X.NPY --input w=w.npy") == std::vector<double>{2, 6});
    save_npy(doubles({1, 2}, {1, 1e300}), folder.path("huge.npy"));
    fails(1, message("run {} --input x=huge.npy", model), "cannot hold, such as 1e+300 at [0, 1]");
  }

  const Graph graph;
  graph.set_outputs({identity(graph.placeholder("id", int32, {"n"}))});
  save(graph, folder.path("ids.json"));
  save_npy(doubles({2}, {3, -4}), folder.path("id.npy"));
  CHECK(predictions("ids.json --input id=id.npy") == std::vector<double>{3, -4});
  for (const Tensor& wrong : {doubles({1}, {1.5}), doubles({1}, {NAN}), Tensor({1}, Sizes{(1LL << 32) + 1})}) {
    save_npy(wrong, folder.path("id.npy"));
    fails(1, "run ids.json --input id=id.npy", "\"id\" int32[n] cannot hold");
  }
}

TEST_CASE_METHOD(TableProject, "an array's axes are never reordered by a reshape", "[arrays]") {
  save_model("model.json", [](const Variable& x) { return layers::dense(reshape(x, {-1, 192}), "line", 1); },
             {"n", 3, 8, 8});
  const auto write = [&](const Sizes& shape) {
    save_npz({{"images", Tensor::zeros(float32, shape)}, {"y", Tensor::zeros(float32, {20})}}, folder.path("a.npz"));
  };
  const std::string train = "train model.json --data a.npz --label y --loss mse --epochs 1 -o out.json";
  for (const Sizes& shape : {Sizes{20, 3, 8, 8}, Sizes{20, 192}, Sizes{20, 3, 64}, Sizes{20, 1, 3, 8, 8}}) {
    write(shape);
    succeeds(train);
    CHECK(predictions("model.json --data a.npz").size() == 20);
  }
  write({20, 8, 8, 3});
  for (const std::string& command : {train, std::string("run out.json --data a.npz")}) {
    fails(1, command, "float32[20, 8, 8, 3] does not have the layout of the input \"x\" float32[n, 3, 8, 8]");
  }
  write({20, 64, 3});
  fails(1, train, "does not have the layout");
}

TEST_CASE_METHOD(TableProject, "labels in arrays may be text, one-hot rows or any numbers", "[arrays]") {
  save_model("model.json", [](const Variable& x) { return layers::dense(x, "line", 2); });
  const std::string options = " --loss cross_entropy --lr 0.1 --epochs 20 -o out.json";
  const auto classes = [&](const std::string& data) {
    succeeds("run out.json --data " + data + " -o y.csv");
    const Table table = load_csv(folder.path("y.csv"), {.labels = {"class"}, .as_classes = true});
    std::string text;
    for (const std::int64_t label : table.labels.to_vector<std::int64_t>()) text += table.classes[label] + " ";
    return text;
  };
  // It holds X = [[1, 0], [0, 1], [2, 0]], kind = ["dog", "cat", "dog"] and notes = ["a", "b", "c"].
  std::filesystem::copy_file(source_path("graph_tests/cli/samples/text_labels.npz"), folder.path("text.npz"));
  succeeds("train model.json --data text.npz --label kind" + options);
  CHECK(classes("text.npz") == "dog cat dog ");
  fails(1, "train model.json --data text.npz --label kind --loss mse -o out.json", "holds text");
  fails(1, "train out.json --data text.npz --label notes" + options, "notes[0]: \"a\" is none of the 2 known classes");

  const auto write = [&](const Tensor& labels) {
    save_npz({{"features", doubles({3, 2}, {1, 0, 0, 1, 2, 0})}, {"kind", labels}}, folder.path("a.npz"));
  };
  const std::string train = "train model.json --data a.npz --label kind" + options;
  write(doubles({3, 2}, {0, 1, 1, 0, 0, 1}));
  succeeds(train);
  CHECK(classes("a.npz") == "1 0 1 ");
  write(doubles({3}, {-1, 1, -1}));
  succeeds(train);
  CHECK(classes("a.npz") == "-1 1 -1 ");
  write(doubles({3, 2}, {0, 1, 1, 1, 0, 1}));
  fails(1, train, "kind[1] is not one-hot");
}

TEST_CASE_METHOD(TableProject, "an array's text labels are the classes that a table's would be", "[arrays]") {
  save_model("model.json", [](const Variable& x) { return layers::dense(x, "line", 3); });
  // Its labels are "1", "1.0", "1.1" and "1.10".
  std::filesystem::copy_file(source_path("graph_tests/cli/samples/spelled_numbers.npz"), folder.path("a.npz"));
  succeeds("train model.json --data a.npz --label kind --loss cross_entropy --epochs 1 -o out.json");
  CHECK_THAT(succeeds("run out.json --data a.npz").output, says("class,y[1],y[1.1],y[1.10]\n"));
}

TEST_CASE_METHOD(TableProject, "the features are the array that has as many rows as the labels", "[arrays]") {
  save_network(2, false);
  save_npz({{"x_train", Tensor::zeros(float32, {3, 2})},
            {"y_train", Tensor({3}, Sizes{0, 1, 0})},
            {"x_test", Tensor::zeros(float32, {2, 2})},
            {"y_test", Tensor({2}, Sizes{0, 1})}},
           folder.path("a.npz"));
  CHECK_THAT(
      succeeds("train model.json --data a.npz --label y_train --loss cross_entropy --epochs 1 -o out.json").output,
      says("training (3 rows)"));
}

TEST_CASE_METHOD(TableProject, "features that could be either of two arrays are refused", "[arrays]") {
  save_network(2, false);
  const Tensor rows = Tensor::zeros(float32, {3, 2});
  save_npz({{"train", rows}, {"test", rows}}, folder.path("a.npz"));
  fails(1, "run model.json --data a.npz", "it has no array \"x\", and it is unclear which is meant");
}

}  // namespace
}  // namespace dodiff::testing
