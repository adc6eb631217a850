// Columns that need other statistics, or more precision, than a model has.
#include "base/message.hpp"
#include "cli/project.hpp"
#include "dodiff/data.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/layers.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// In times.csv, y is the row's index, and t a timestamp that rises with it.
struct TimesProject : TableProject {
  TimesProject() {
    save_model("model.json", [](const Variable& x) { return layers::dense(x, "line", 1); });
    folder.write("times.csv",
                 "a,b,c,t,y\n1,10,500,1700000000,0\n3,30,700,1700000001,1\n"
                 "3,10,700,1700000002,2\n1,30,500,1700000003,3\n");
  }
  std::vector<double> statistic(const std::string& model, const std::string& name) const {
    return load(folder.path(model))["standardize/x/" + name].value().to_vector<double>();
  }
};

TEST_CASE_METHOD(TimesProject, "a column that replaces another gets statistics of its own", "[standardize]") {
  const std::string first = GENERATE("first.json", "first.onnx");
  const std::string options = GENERATE(" --label y --loss mse --standardize ", " --label y --loss mse ");
  succeeds("train model.json --data times.csv --label y --loss mse --columns a,b --standardize --epochs 0 -o " + first);
  folder.write("new.csv", "a,c,y\n7,500,0\n9,700,1\n");
  succeeds("train " + first + options + "--data new.csv --columns a,c --epochs 0 -o second.json");
  CHECK(statistic("second.json", "mean") == std::vector<double>{2, 600});
  CHECK(statistic("second.json", "deviation") == std::vector<double>{1, 100});
  CHECK(load(folder.path("second.json"))["x"].dtype() == float32);

  succeeds("train second.json" + options + "--data times.csv --columns t,c --optimizer lbfgs -o third.json");
  CHECK(load(folder.path("third.json"))["x"].dtype() == float64);
  CHECK_THAT(predictions("third.json --data times.csv"),
             Catch::Matchers::Approx(std::vector<double>{0, 1, 2, 3}).margin(1e-2));
}

TEST_CASE_METHOD(TimesProject, "a table with no header changes its columns by their numbers", "[standardize]") {
  folder.write("bare.csv", "1,10,500,0\n3,30,700,1\n");
  const std::string options = " --data bare.csv --label 4 --loss mse --standardize --epochs 0 --columns ";
  succeeds("train model.json" + options + "1,2 -o first.json");
  succeeds("train first.json" + options + "1,3 -o second.json");
  CHECK(statistic("second.json", "mean") == std::vector<double>{2, 600});
}

TEST_CASE_METHOD(TimesProject, "train refuses a column that its input or output would round away", "[standardize]") {
  const std::string train = "train model.json --loss mse --epochs 1 -o out.json --data ";
  fails(1, train + "times.csv --label y --columns a,t", R"(values of "t"; use --standardize)");
  fails(1, train + "times.csv --label t --columns a,b --standardize", R"(values of "t"; subtract an offset)");
  save_npz({{"x", Tensor({2, 2}, Sizes{1, 1700000000, 2, 1700000001})}, {"y", Tensor({2}, Sizes{0, 1})}},
           folder.path("times.npz"));
  fails(1, train + "times.npz --label y", "values of feature 2");

  // Neither large values that are far apart nor the noise in a constant column are lost.
  folder.write("fine.csv", "t,u,y\n1700000001,1.0000000001,0\n1800000001,0.9999999999,1\n");
  succeeds(train + "fine.csv --label y");
  folder.write("huge.csv", "a,b,y\n1,2,0\n1e60,3,1\n");
  fails(1, train + "huge.csv --label y", "row 3, column 1");
  succeeds(train + "huge.csv --label y --drop-incomplete");
}

}  // namespace
}  // namespace dodiff::testing
