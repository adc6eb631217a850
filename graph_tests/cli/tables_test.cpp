// How the columns and rows of a table meet a model.
#include "base/message.hpp"
#include "cli/project.hpp"
#include "dodiff/dodiff.hpp"
#include "formats/file/gzip.hpp"
#include "support/catch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

// law.json is y = a + 10 b + 100 c, and knows those names.
struct LawProject : TableProject {
  LawProject() {
    const auto law = [](const Variable& x) {
      return matmul(x, x.graph().parameter("w", Tensor({3, 1}, std::vector<float>{1, 10, 100})));
    };
    save_model("model.json", law, {"batch", 3});
    folder.write("old.csv", "a,b,c,total\n1,2,3,321\n4,4,7,744\n");
    succeeds("train model.json --data old.csv --label total --loss mse --epochs 0 -o law.json");
  }

  std::string printed(const std::string& table, const std::string& options = "") const {
    folder.write("new.csv", table);
    return succeeds("run law.json --data new.csv " + options).output;
  }
};

TEST_CASE_METHOD(LawProject, "columns match by name, whatever the options", "[tables]") {
  for (const std::string options :
       {"", "--ignore id", "--columns c,A,b", "--columns 1,3,4", "--column b --columns c,a"}) {
    INFO(options);
    CHECK(printed("C,id,a,b\n3,7,1,2\n", options) == "y[total]\n321\n");
  }
  fails(1, "run law.json --data new.csv --ignore b", "takes the column \"b\", which --ignore leaves out");
  fails(1, "run law.json --data new.csv --columns a,id,c", "takes the column \"b\", which --columns leaves out");

  // --columns may name a stand-in for a column that the file lacks.
  CHECK(printed("c,second,a\n3,2,1\n", "--columns c,a,second") == "y[total]\n321\n");
  fails(1, "run law.json --data new.csv", "no column \"b\"");
  CHECK(printed("r,q,p\n3,2,1\n", "--columns p,q,r") == "y[total]\n321\n");
  folder.write("new.csv", "c,q,p\n3,2,1\n");
  fails(1, "run law.json --data new.csv --columns c,q,p", "their places are unclear");

  for (const std::string name : {"law.onnx", "again.json"}) {
    succeeds(message("convert {} -o {}", name == "law.onnx" ? "law.json" : "law.onnx", name));
    CHECK(load(folder.path(name)).metadata() == load(folder.path("law.json")).metadata());
    CHECK(load(folder.path(name)).variables(VariableKind::constant).empty());
  }
}

TEST_CASE_METHOD(LawProject, "a name that is a number is never taken for a position", "[tables]") {
  folder.write("old.csv", "3,2,1,total\n1,2,3,321\n4,4,7,744\n");
  succeeds("train model.json --data old.csv --header --label total --loss mse --epochs 0 -o law.json");
  CHECK(printed("1,2,3\n3,2,1\n") == "y[total]\n321\n");
  folder.write("new.csv", "p,q,r\n1,2,3\n");
  fails(1, "run law.json --data new.csv", "takes the column \"3\", which the file lacks");
}

TEST_CASE_METHOD(LawProject, "columns with no names keep the order of the training", "[tables]") {
  folder.write("old.csv", "3,2,1,321\n7,4,4,744\n");
  succeeds("train model.json --data old.csv --columns 3,2,1 --label 4 --loss mse --epochs 0 -o law.json");
  CHECK(printed("3,2,1\n") == "y\n321\n");
  CHECK(printed("3,2,1,0\n", "--ignore 4") == "y\n321\n");
  CHECK_THAT(succeeds("train law.json --data old.csv --label 4 --loss mse --epochs 0 -o again.json").output,
             says("loss 0,"));
}

TEST_CASE_METHOD(TableProject, "targets keep their names and places", "[tables]") {
  save_model("model.json",
             [](const Variable& x) { return x * x.graph().parameter("w", Tensor::full(float32, {2}, 2)); });
  folder.write("old.csv", "a,b,p,q\n1,5,2,10\n2,7,4,14\n");
  const std::string options = " --data old.csv --loss mse --epochs 0 ";
  succeeds("train model.json" + options + "--label p --label q -o out.json");
  CHECK_THAT(succeeds("train out.json" + options + "--label q --label p --columns b,a -o again.json").output,
             says("loss 0,"));
  CHECK(succeeds("run again.json --data old.csv").output == "y[p],y[q]\n2,10\n4,14\n");
}

TEST_CASE_METHOD(TableProject, "each of several inputs finds its own columns", "[tables]") {
  const Graph graph;
  const Variable age = graph.placeholder("age", float32, {4, 1});
  const Variable pay = graph.placeholder("pay", float32, {4, 1});
  graph.set_outputs({(age + pay * graph.parameter("w", Tensor::scalar(10.0f))).named("y")});
  save(graph, folder.path("model.json"));
  folder.write("new.csv", "pay,age\n2,1\n");
  CHECK(succeeds("run model.json --data new.csv").output == "y\n21\n");

  folder.write("old.csv", "p,q,y\n1,2,21\n3,4,43\n");
  succeeds("train model.json --data old.csv --label y --loss mse --epochs 0 -o out.json");
  CHECK(succeeds("run out.json --input pay=old.csv --input age=old.csv").output == "y\n21\n43\n");
}

TEST_CASE_METHOD(LawProject, "an empty row keeps its place among the predictions", "[tables]") {
  CHECK(printed("a,b,c\n1,2,3\n,,\n,,\n4,5,6\n") == "y[total]\n321\n\"\"\n\"\"\n654\n");
  CHECK(succeeds("run law.json --data new.csv --drop-incomplete").output == "row,y[total]\n2,321\n5,654\n");
  fails(1, "run law.json --data new.csv -o y.npy", "new.csv: row 3 is empty");
}

TEST_CASE_METHOD(LawProject, "tables may be gzipped, and hold True and False", "[tables]") {
  folder.write("new.csv", "a,b,c,total\nTrue,False,True,True\nFalse,True,False,False\n");
  // Where there is a gzip, it is the judge.
  folder.write("NEW.CSV.GZ", kIsWindows ? gzipped(folder.read("new.csv")) : run_line(folder, "gzip -c new.csv").output);
  CHECK(succeeds("run law.json --input x=NEW.CSV.GZ").output == "y[total]\n101\n10\n");
  succeeds("run law.json --data NEW.CSV.GZ -o y.csv.gz");
  CHECK((kIsWindows ? ZippedFile(folder.path("y.csv.gz")).read_some(100)
                    : run_line(folder, "gzip -dc y.csv.gz").output) == "y[total]\n101\n10\n");
  CHECK_THAT(succeeds("train law.json --data NEW.CSV.GZ --label total --loss mae --epochs 0 -o out.json").output,
             says("loss 55,"));
}

TEST_CASE_METHOD(LawProject, "an error in a table names the options that bear on it", "[tables]") {
  folder.write("new.csv", "a,b,c\n1,2,3\n1,,3\n");
  fails(1, "run law.json --data new.csv", "--drop-incomplete");
  folder.write("new.csv", "a;b;c\n1,234;2;3\n");
  fails(1, "run law.json --data new.csv", "name the decimal mark with --decimal");
  folder.write("new.csv", "a,b\n1,2\n");
  CHECK(run_line(folder, kProgram + " run law.json --data new.csv").errors.find("--") == std::string::npos);
}

TEST_CASE_METHOD(TableProject, "an input becomes float64 only where float32 would lose a column", "[tables]") {
  const Graph graph;
  const Variable time = graph.placeholder("time", float32, {"batch", 1});
  const Variable other = graph.placeholder("other", float32, {"batch", 1});
  graph.set_outputs({layers::dense(concatenate({time, other}, 1), "line", 1).named("y")});
  save(graph, folder.path("model.json"));
  std::string text = "t,u,y\n";
  for (int row = 0; row < 50; ++row) text += message("{},{}.1,{}\n", 1700000000 + row, 1000 + row % 7, row);
  folder.write("times.csv", text);
  folder.write("new.csv", "u,t\n1003,1700000011\n1003,1700000012\n");
  const std::string options = " --data times.csv --label y --loss mse --optimizer lbfgs --standardize -o ";
  for (const std::string name : {"out.json", "out.onnx"}) {
    succeeds(message("train model.json{}{}", options, name));
    succeeds(message("train {}{}again.json", name, options));
    for (const std::string& trained : {name, std::string("again.json")}) {
      const Graph result = load(folder.path(trained));
      REQUIRE(result.placeholders().size() == 2);
      CHECK(to_string(result.placeholders()[0]) == "\"time\" float64[batch, 1]");
      CHECK(to_string(result.placeholders()[1]) == "\"other\" float32[batch, 1]");
      CHECK(result["y"].dtype() == float32);
      CHECK_THAT(predictions(trained + " --data new.csv"),
                 Catch::Matchers::Approx(std::vector{11.0, 12.0}).margin(1e-2));
    }
  }
}

TEST_CASE_METHOD(TableProject, "a table's integers reach an integer input exactly, or not at all", "[tables]") {
  const Graph graph;
  graph.set_outputs({identity(graph.placeholder("id", int64, {"batch"})).named("y")});
  save(graph, folder.path("model.json"));
  folder.write("new.csv", "id\n16777217\n");
  CHECK(succeeds("run model.json --data new.csv").output == "y\n16777217\n");
  folder.write("new.csv", "id\n9007199254740993\n");
  fails(1, "run model.json --data new.csv", "must be below 2^53");
}

TEST_CASE_METHOD(TableProject, "no escape code from a file reaches the terminal", "[tables]") {
  const std::string evil = "\x1b]0;t\a\u009b31m\x7f";
  const Graph graph;
  const Variable x = graph.placeholder("x" + evil, float32, {Dim("n" + evil), 1});
  const Variable y = layers::dense(x, "line" + evil, 2).named("y" + evil);
  graph.set_outputs({y, sum(y).named("sum" + evil)});
  save(graph, folder.path("model.json"));
  folder.write("old.csv", message("a{0},kind{0}\n1,cat{0}\n2,dog{0}\n", evil));
  save_safetensors({{x.name(), Tensor::zeros(float32, {1, 1})}, {evil, Tensor::scalar(1)}},
                   folder.path("x.safetensors"));
  for (const std::string arguments :
       {"train model.json --data old.csv --label 2 --loss cross_entropy --epochs 1 -o out.json", "show out.json",
        "run out.json --data old.csv", "run out.json --inputs x.safetensors", "run out.json", "check out.json",
        "run out.json --data data.csv", "bench out.json --inputs x.safetensors --seconds 0 --plan --profile"}) {
    INFO(arguments);
    const Outcome outcome = run_line(folder, message("{} {}", kProgram, arguments));
    const std::string text = outcome.output + outcome.errors;
    CHECK_THAT(text, says("\\x1b]0;t"));
    CHECK(text.find_first_of("\x1b\a\x9b\x7f") == std::string::npos);
  }
}

TEST_CASE_METHOD(TableProject, "thousands of columns and classes keep their names", "[tables]") {
  constexpr int kCount = 3000;
  save_model("model.json", [](const Variable& x) { return x * x.graph().parameter("w", Tensor::scalar(1.0f)); },
             {"batch", kCount});
  const auto table = [](bool is_reversed) {
    std::string header;
    std::string row;
    for (int step = 0; step < kCount; ++step) {
      const int column = is_reversed ? kCount - 1 - step : step;
      header += message("c{},", column);
      row += column == 7 ? "1," : "0,";
    }
    return header + "kind\n" + row + "7\n" + row + "7\n";
  };
  folder.write("old.csv", table(false));
  folder.write("new.csv", table(true));
  succeeds("train model.json --data old.csv --label kind --loss cross_entropy --epochs 0 -o out.json");
  CHECK_THAT(succeeds("run out.json --data new.csv").output, says(",y[2999]\n7,0,0,0,0,0,0,0,1,0,"));
}

}  // namespace
}  // namespace dodiff::testing
