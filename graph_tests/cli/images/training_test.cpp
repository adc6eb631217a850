#include <filesystem>

#include "base/message.hpp"
#include "cli/images/image_project.hpp"
#include "dodiff/io.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

const std::string kTrain = "train model.json --data data --lr 0.05 --batch 6 ";
const std::string kUntrained = kTrain + "--epochs 0 -o out.json ";

TEST_CASE_METHOD(ImageProject, "a model learns a folder's classes, and remembers how it read them", "[images]") {
  write_classes("data", {"cat", "Dog", "\xc3\xa9mu"});
  save_classifier(3);
  succeeds("train model.json --data data -o plain.json");
  succeeds(kTrain + "--epochs 15 --normalize imagenet --channels bgr --resize crop --report r.html -o out.onnx");
  CHECK_THAT(folder.read("r.html"), says("Dog"));
  succeeds("convert out.onnx -o out.json");
  for (const std::string name : {"out.onnx", "out.json"}) {
    CHECK(classes_of(name) == Names{"Dog", "cat", "\xc3\xa9mu"});
    check_predictions(name);
    CHECK_THAT(succeeds("show " + name).output,
               says("1  cat\n") && says("--resize crop") && says("--channels bgr --layout chw --normalize imagenet"));
    CHECK(load(folder.path(name)).placeholders()[0].type() == TensorType{float32, {"batch", 3, 8, 8}});
  }
  CHECK_THAT(succeeds("run out.json --data data/cat/0.png").output, says("\ndata/cat/0.png,cat,0."));
  write("download", folder.read("data/cat/0.png"));
  CHECK_THAT(succeeds("run out.json --data download").output, says("\ndownload,cat,0."));
  CHECK_THAT(succeeds("run out.json --data data/cat --output y").output, says("file,class,y[Dog],y[cat],"));
  fails(1, "run out.json --data data --normalize 0..1", "was trained with --normalize imagenet");
  fails(1, "run out.json --data data -o data/cat/0.png", "would overwrite an image");

  // The same class keeps its index, however the system spells its name.
  write_classes("more", {"cat", "e\xcc\x81mu"});
  const std::string again = "train out.onnx --data more --epochs 0 -o again.json ";
  CHECK_THAT(succeeds(again).errors, says("has 2 of the model's 3 classes") && says("--normalize imagenet"));
  check_predictions("again.json");
  fails(1, again + "--channels rgb", "was trained with --channels bgr");
  write_classes("more", {"fox"});
  fails(1, again, "was trained on 3 (Dog, cat, \xc3\xa9mu); pass --replace-head");
  succeeds(again + "--replace-head --channels rgb");
  CHECK(classes_of("again.json") == Names{"cat", "fox", "\xc3\xa9mu"});
}

TEST_CASE_METHOD(ImageProject, "a folder's clutter is passed over, and its mistakes are explained", "[images]") {
  save_classifier(2);
  fails(1, kUntrained, "data: cannot read the folder");
  write("data/notes.txt", "BMW and others");
  fails(1, kUntrained, "has no PNG or JPEG images");
  const std::string image = png_bytes({1, 1, {0}});
  write("data/cover.png", image);
  fails(1, kUntrained, "needs a subfolder for each class");
  write_classes("data", {"train"});
  fails(1, kUntrained, "needs a subfolder for each class");
  write_classes("data", {"=car"});
  for (const char* name : {".DS_Store", "train/Thumbs.db", "train/._0.png", "train/0.txt"}) {
    write(message("data/{}", name), "clutter");
  }
  // Windows allows no control characters in names.
  const std::string odd = kIsWindows ? "train/a, [2J.Jpeg" : "train/a, \x1b[2J.Jpeg";
  for (const char* name : {"__MACOSX/a.png", ".ipynb_checkpoints/a.png", "train/.thumbnails/a.png", "train/old/A.PNG",
                           "train/old/no ending", odd.c_str()}) {
    write(message("data/{}", name), image);
  }
  fs::create_directory(folder.path("data/empty"));
  const bool has_links =
      make_link("../..", folder.path("data/train/up")) && make_link("../train", folder.path("data/=car/across"));
  const Outcome outcome = succeeds(kUntrained);
  CHECK_THAT(outcome.output, says("training (15 rows)"));
  CHECK_THAT(outcome.errors, says("\"cover.png\"") && says("data/empty: this folder has no images"));
  if (has_links) CHECK_THAT(outcome.errors, says("data/train/up: this link") && says("data/=car/across: this link"));
  CHECK(classes_of("out.json") == Names{"=car", "train"});
  CHECK_THAT(succeeds("run out.json --data data").output,
             says("\n'=car/0.png,") && says("\ncover.png,") && says("\n\"" + printable(odd) + "\","));

  write_classes("elsewhere", {"bus"});
  if (!make_link("../elsewhere/bus", folder.path("data/bus"))) write_classes("data", {"bus"});
  fails(1, kUntrained, "has 3 classes (=car, bus, train), but the model has 2 outputs; pass --replace-head");
  fails(1, "train model.json --data elsewhere -o out.json", "its only class is \"bus\"");
  fails(2, kUntrained + "--label kind", "--label is for tables");
  fails(2, kUntrained + "--loss mse", "--loss cross_entropy");
  fails(2, "train model.json --data data.csv --loss mse -o out.json", "--label is required");
}

TEST_CASE_METHOD(ImageProject, "numbered folders, and those named train and val, mean what they say", "[images]") {
  save_classifier(3);
  write_classes("data/Train", {"10", "9", "a"});
  write_classes("data/val", {"10", "9"});
  write_classes("data/test", {"unknown"});
  CHECK_THAT(succeeds(kUntrained).output, says("training (18 rows)") && says("validation (12 rows)"));
  CHECK(classes_of("out.json") == Names{"9", "10", "a"});
  CHECK_THAT(succeeds(kUntrained + "--validation 0.5").output, says("validation (9 rows)"));
  write_classes("data/val", {"b"});
  fails(1, kUntrained, "data/val: \"b\" is none of the training classes");

  write_classes("parts/train", {"a", "b", "c"});
  write_classes("parts/train_masks", {"a"});
  const std::string on_parts = "train model.json --data parts --replace-head --epochs 0 -o out.json";
  CHECK_THAT(succeeds(on_parts).errors, says("parts/train: this folder is taken as one class"));
  write_classes("parts/val", {"a"});
  succeeds(on_parts);
  CHECK(classes_of("out.json") == Names{"a", "b", "c"});

  write_classes("digits", {"0", "2"});
  succeeds("train model.json --data digits --epochs 0 -o out.json");
  CHECK(classes_of("out.json") == Names{"0", "1", "2"});
}

TEST_CASE_METHOD(ImageProject, "augmented training repeats itself on any threads, and when resumed", "[images]") {
  write_classes("data", {"a", "b", "c"});
  save_classifier(5);
  const std::string plain = kTrain + "--replace-head --validation 0.3 --standardize ";
  const std::string augmented = plain + "--augment flip,vflip,crop,rotate,color ";
  succeeds(augmented + "--epochs 4 --threads 1 -o whole.json");
  succeeds(augmented + "--epochs 2 --threads 3 --checkpoint saved -o out.json");
  const std::string resume = "--epochs 4 --threads 2 --checkpoint saved --resume -o out.json ";
  fails(1, plain + resume, "it was trained with other --augment");
  fails(1, augmented + resume + "--resize pad", "it was trained with other --resize");
  succeeds(augmented + resume);
  CHECK(same_bits(weights("out.json"), weights("whole.json")));
  write("data/a/0.png", png_bytes({1, 1, {0}}));
  fails(1, augmented + resume, "it was trained with other images");

  // Each kind changes the training, and none changes the evaluation.
  const Outcome unchanged = succeeds(kUntrained + "--replace-head");
  CHECK(succeeds(kUntrained + "--replace-head --augment crop,color").output == unchanged.output);
  succeeds(plain + "--epochs 1 -o plain.json");
  for (const std::string kind : {"flip", "vflip", "crop", "rotate", "color"}) {
    succeeds(message("{} --epochs 1 --augment {} -o out.json", plain, kind));
    CHECK_FALSE(same_bits(weights("out.json"), weights("plain.json")));
  }
}

TEST_CASE_METHOD(ImageProject, "--standardize puts each channel's statistics into the model", "[images]") {
  write("data/a/0.png", png_bytes({1, 1, {0, 51, 255}}));
  write("data/b/0.png", png_bytes({1, 1, {255, 51, 153}}));
  save_classifier(2);
  succeeds(kUntrained + "--standardize");
  const Graph model = load(folder.path("out.json"));
  CHECK(close(model["standardize/x/mean"].value(), Tensor({3, 1, 1}, {0.5F, 0.2F, 0.8F}), 1e-6));
  CHECK(close(model["standardize/x/deviation"].value(), Tensor({3, 1, 1}, {0.5F, 1.0F, 0.2F}), 1e-6));
}

TEST_CASE_METHOD(ImageProject, "--freeze trains only the head, and leaves batch norm's statistics", "[images]") {
  write_classes("data", {"a", "b", "c"});
  save_classifier(7);
  const auto changed = [&](const std::string& options) {
    succeeds(kTrain + "--replace-head --freeze --epochs 40 -o out.json " + options);
    const Graph before = load(folder.path("model.json"));
    const Graph after = load(folder.path("out.json"));
    CHECK(after.parameters().size() == before.parameters().size());
    std::string scopes;
    for (const Variable& variable : before.variables()) {
      const bool is_stored = variable.kind() == VariableKind::parameter || variable.kind() == VariableKind::state;
      if (is_stored && !identical(variable.value(), after[variable.name()].value())) scopes += variable.name()[0];
    }
    return scopes;
  };
  CHECK(changed("") == "hh");
  check_predictions("out.json");
  CHECK(changed("--thaw norm") == "nnnnhh");

  // The batch norm's scale is still a parameter in an ONNX file.
  succeeds(kTrain + "--replace-head --freeze --epochs 1 -o out.onnx");
  CHECK(load(folder.path("out.onnx")).parameters().size() == load(folder.path("out.json")).parameters().size());

  // A wrong pattern is reported before the images are checked.
  write("data/a/empty.png", "");
  fails(1, kUntrained + "--replace-head --freeze --thaw nrom", "--thaw: ");
}

TEST_CASE_METHOD(ImageProject, "--replace-head fits every usual head to the classes", "[images]") {
  const auto stored = [](const Variable& x, const std::string& name, const Sizes& shape) {
    return x.graph().parameter(name, Tensor::normal(float32, shape, 1));
  };
  const auto dense = [](const Variable& x, const std::string& name, int width) {
    return layers::dense(global_avg_pool(x), name, width);
  };
  const std::vector<std::function<Variable(const Variable&)>> heads{
      [&](const Variable& x) { return softmax(dense(x, "head", 7)); },
      [&](const Variable& x) { return sigmoid(dense(x, "head", 1)); },
      [&](const Variable& x) { return (dense(x, "head", 7) + dense(x, "other", 7)) / 2; },
      [&](const Variable& x) {
        return log_softmax(layers::batch_norm(dense(x, "head", 7), "norm", {.momentum = 0.5}));
      },
      [&](const Variable& x) {
        return matmul(global_avg_pool(x), reshape(stored(x, "w", {3, 1, 7}), {3, 7})) + stored(x, "b", {1, 7});
      },
      [&](const Variable& x) {
        return reshape(global_avg_pool(relu(layers::conv(x, "head", 7, {1, 1}) - 9)), {-1, 7});
      },
      [&](const Variable& x) {
        const Variable pooled = global_avg_pool(x, {.keep_dims = true});
        const Variable scores = conv(pooled, stored(x, "w", {7, 3, 1, 1})) + stored(x, "b", {7, 1, 1});
        return softmax(reshape(scores, {x.shape()[0], 7}));
      }};
  write_classes("data", {"a", "b"});
  for (const int classes : {2, 3}) {
    for (std::size_t index = 0; index < heads.size(); ++index) {
      CAPTURE(classes, index);
      save_model("model.json", heads[index], {"batch", 3, 4, 4});
      succeeds(kTrain + "--replace-head --epochs 30 -o out.json");
      check_predictions("out.json");
      const Graph before = load(folder.path("model.json"));
      const Graph after = load(folder.path("out.json"));
      CHECK(after.outputs()[0].name() == "y");
      CHECK(after.outputs()[0].shape()[1] == (index == 1 && classes == 2 ? 1 : classes));
      CHECK(after.parameters().size() == before.parameters().size());
      for (const Variable& parameter : before.parameters()) CHECK(after.contains(parameter.name()));
    }
    write_classes("data", {"a", "b", "c"});
  }

  // Other outputs follow, and the old classes' names go.
  const Graph model;
  const Variable scores = dense(model.placeholder("x", float32, {"batch", 3, 4, 4}), "head", 7).named("scores");
  model.set_outputs({softmax(scores).named("shares"), argmax(scores, 1).named("best")});
  model.set_metadata({{"classes", Names(7, "old")}, {"names", "{0: 'old'}"}});
  save(model, folder.path("model.onnx"));
  succeeds("train model.onnx --data data --replace-head --lr 0.2 --epochs 30 -o out.onnx");
  CHECK(predictions("out.onnx --data data/c --output best") == std::vector<double>(6, 2));
  CHECK_FALSE(load(folder.path("out.onnx")).metadata().contains("names"));

  save_model("model.json", [](const Variable& x) { return global_avg_pool(x); }, {"batch", 3, 4, 4});
  fails(1, kUntrained + "--replace-head", "no matrix product or convolution");
}

TEST_CASE_METHOD(ImageProject, "--replace-head widens a vector of scores, and adds no dead class", "[images]") {
  write_classes("data", {"a", "b", "c"});
  const auto dense = [](const Variable& x, int width) { return layers::dense(global_avg_pool(x), "head", width); };
  const std::vector<std::function<Variable(const Variable&)>> heads{
      [&](const Variable& x) { return squeeze(dense(x, 1), {1}); },
      [&](const Variable& x) { return reshape(sigmoid(dense(x, 1)), {-1}); },
      [&](const Variable& x) { return prelu(dense(x, 7), x.graph().parameter("slope", Tensor::zeros(float32, {7}))); }};
  for (const auto& head : heads) {
    save_model("model.json", head, {"batch", 3, 4, 4});
    succeeds(kTrain + "--replace-head --epochs 30 -o out.json");
    check_predictions("out.json");
  }
  succeeds(kUntrained + "--replace-head");
  CHECK(load(folder.path("out.json"))["slope"].value().to_vector<double>() == std::vector<double>(3, 1));
}

TEST_CASE_METHOD(ImageProject, "a classifier's scores need not be its first output", "[images]") {
  write_classes("data", {"a", "b", "c"});
  const Graph model;
  const Variable image = model.placeholder("x", float32, {"batch", 3, 4, 4});
  const Variable features = layers::dense(global_avg_pool(image), "body", 4).named("features");
  const Variable scores = layers::dense(features, "head", 7).named("scores");
  model.set_outputs({argmax(scores, 1).named("best"), scores});
  save(model, folder.path("model.json"));
  CHECK_THAT(succeeds(kUntrained + "--replace-head").errors, says("training the output \"scores\""));

  model.set_outputs({features, scores});
  save(model, folder.path("model.json"));
  fails(1, kUntrained + "--replace-head", "name the scores with --output");
  succeeds(kUntrained + "--replace-head --output scores");
  CHECK_THAT(succeeds("run model.json --data data").errors, says("the classes come from the output \"features\""));
}

}  // namespace
}  // namespace dodiff::testing
