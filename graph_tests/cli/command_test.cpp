#include <filesystem>

#include "cli/program.hpp"
#include "dodiff/dodiff.hpp"
#include "formats/file/json.hpp"
#include "formats/onnx/model_writer.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

Tensor floats(Sizes shape, const std::vector<float>& values) { return {std::move(shape), values}; }

// model.json is loss = norm2(x w + b). With x.npy, y is [3, 4] and the loss is 5.
struct Project {
  Project() {
    std::filesystem::copy_file(source_path("graph_tests/formats/samples/minimal_v1.json"), folder.path("model.json"));
    save_npy(x, folder.path("x.npy"));
    save_safetensors({{"x", x}}, folder.path("x.safetensors"));
  }

  Outcome succeeds(const std::string& arguments) const {
    const Outcome outcome = run_program(folder, "dodiff " + arguments);
    INFO(arguments << "\n" << outcome.output << outcome.errors);
    REQUIRE(outcome.code == 0);
    return outcome;
  }

  void fails(int code, const std::string& arguments, const std::string& cause) const {
    INFO(arguments);
    const Outcome outcome = run_program(folder, "dodiff " + arguments);
    CHECK(outcome.code == code);
    CHECK(outcome.output.empty());
    CHECK_THAT(outcome.errors, says(cause));
  }

  NamedTensors results(const std::string& arguments) const {
    CHECK(succeeds("run " + arguments + " -o results.safetensors").output.empty());
    return load_safetensors(folder.path("results.safetensors"));
  }

  ScratchFolder folder;
  Tensor x = floats({2, 3}, {0, 0, 1, 2, 0, 1});
};

void check_near(const Tensor& tensor, const std::vector<double>& expected) {
  CHECK_THAT(tensor.to_vector<double>(), Catch::Matchers::Approx(expected).margin(1e-6));
}

TEST_CASE_METHOD(Project, "help and version succeed, and bad usage exits with 2") {
  CHECK_THAT(succeeds("--version").output, says("dodiff 0."));
  CHECK_THAT(succeeds("--help").output, says("check"));
  CHECK_THAT(succeeds("run --help").output, says("--no-optimize"));
  succeeds("grad model.json --of loss --wrt w --threads 1 --no-optimize -o grad.json");
  fails(2, "", "subcommand");
  fails(2, "walk", "walk");
  fails(2, "runn model.json", "unknown subcommand \"runn\"; the subcommands are run, grad, train");
  fails(2, "show model.json --dot -o a.svg", "--dot does not write");
  fails(2, "show model.json --svg -o a.dot", "--svg does not write");
  for (const std::string value : {"-1", "0", "nan", "inf"}) {
    fails(2, "check model.json --tolerance " + value, "--tolerance: must be");
  }
  fails(2, "bench model.json --seconds nan", "--seconds: must be");
  fails(2, "bench model.json --precision float16", "--precision: float16 not in");
  fails(2, "run", "MODEL");
  fails(2, "run model.json --fast", "--fast");
  fails(2, "run model.json --input x.npy", "NAME=FILE");
  fails(2, "run model.json --threads -1", "--threads");
  fails(2, "grad model.json --of loss -o out.json", "--wrt");
}

TEST_CASE_METHOD(Project, "run prints or writes any variable, from any that is fed") {
  CHECK(succeeds("run model.json --input x=x.npy").output == "loss = " + to_string(Tensor::scalar(5.0f)) + "\n");
  for (const std::string mode : {"", "--no-optimize", "--threads 1", "--threads 3"}) {
    const NamedTensors named = results(mode + " --output y --output w --output y model.json --inputs x.safetensors");
    CHECK(named.size() == 2);
    CHECK(identical(named.at("y"), floats({2, 1}, {3, 4})));
    CHECK(identical(named.at("w"), floats({3, 1}, {0.5, -1, 2})));
  }
  save_npy(floats({2, 1}, {4, 11}), folder.path("h.npy"));
  check_near(results("model.json --input h=h.npy").at("loss"), {13});
  check_near(results("model.json --output b").at("b"), {1});
  succeeds("run model.json --input x=x.npy --output y -o y.npy");
  CHECK(identical(load_npy(folder.path("y.npy")), floats({2, 1}, {3, 4})));
  succeeds("run model.json --input x=x.npy --output y --output h -o both.npz");
  CHECK(identical(load_npz(folder.path("both.npz")).at("y"), floats({2, 1}, {3, 4})));
  fails(1, "run model.json --input x=x.npy --output y --output h -o y.npy", "holds one tensor, not 2");

  save_safetensors({{"x", x}, {"b", Tensor::scalar(-2.0f)}, {"typo", x}}, folder.path("more.safetensors"));
  check_near(results("model.json --inputs more.safetensors").at("loss"), {1});
  CHECK_THAT(succeeds("run model.json --inputs more.safetensors").errors, says("\"typo\" is not a variable"));
  check_near(results("model.json --input x=more.safetensors").at("loss"), {5});
}

TEST_CASE_METHOD(Project, "a bad file or value exits with 1 and names the cause") {
  fails(1, "run absent.json", "absent.json: cannot open it");
  fails(1, "show x.npy", "it is an npy file");
  for (const std::string command : {"run model.json", "bench model.json", "bench model.json --train loss"}) {
    fails(1, command, "\"x\" float32[batch, 3] needs a value; give it with --input x=FILE or --inputs FILE");
  }
  fails(1, "run model.json --input x=x.npy --output los", "did you mean \"loss\"?");
  fails(1, "run model.json --inputs x.npy", "it is an npy file");
  fails(1, "run model.json --input x=x.npy -o absent/out.safetensors", "cannot write it");
  save_npy(x.reshaped({3, 2}), folder.path("wrong.npy"));
  fails(1, "run model.json --input x=wrong.npy", "[3, 2]");
  fails(1, "ops relu7", "did you mean");
}

TEST_CASE_METHOD(Project, "a file that is named as another format is refused") {
  for (const std::string name : {"out.safetensors", "out.npy", "out.npz", "out.csv", "out.TSV"}) {
    fails(1, "convert model.json -o " + name, "written as .json or .onnx");
    fails(1, "grad model.json --of loss --wrt w -o " + name, "written as .json or .onnx");
    CHECK(!std::filesystem::exists(folder.path(name)));
  }
  for (const std::string name : {"out.tsv", "out.txt", "out.json", "out.onnx"}) {
    fails(1, "run model.json --input x=x.npy -o " + name, "results are written as .csv");
    CHECK(!std::filesystem::exists(folder.path(name)));
  }
  succeeds("run model.json --input x=x.npy -o out.CSV");
  CHECK_THAT(folder.read("out.CSV"), says("loss\n5"));

  folder.write("new.csv", "1,2,3\n");
  for (const std::string command :
       {"check model.json --input x=", "bench model.json --input x=", "run model.json --inputs "}) {
    fails(1, command + "new.csv", "new.csv: only run reads a table");
  }
}

TEST_CASE_METHOD(Project, "grad writes a graph that runs and differentiates again") {
  succeeds("grad model.json --of loss --wrt w --wrt b=slope -o first.json");
  const NamedTensors first = results("first.json --input x=x.npy");
  check_near(first.at("loss"), {5});
  check_near(first.at("w_grad"), {1.6, 0, 1.4});
  check_near(first.at("slope"), {1.4});

  succeeds("grad first.json --of slope --wrt b -o second.json");
  check_near(results("second.json --input x=x.npy").at("b_grad"), {(2 - 1.4 * 1.4) / 5});
  fails(1, "grad first.json --of loss --wrt w -o out.json", "--wrt w=NAME");
}

TEST_CASE_METHOD(Project, "a gradient may be the cotangent, shared, or zero") {
  succeeds("grad model.json --of y --wrt y=same --wrt h --wrt h=again --wrt loss --cotangent g -o out.json");
  save_npy(floats({2, 1}, {7, 9}), folder.path("g.npy"));
  const NamedTensors named = results("out.json --input x=x.npy --input g=g.npy");
  for (const char* name : {"same", "h_grad", "again"}) check_near(named.at(name), {7, 9});
  check_near(named.at("loss_grad"), {0});

  succeeds("grad model.json --of y --wrt b --cotangent h -o out.json");
  check_near(results("out.json --input x=x.npy").at("b_grad"), {5});
}

TEST_CASE_METHOD(Project, "show summarises and draws") {
  CHECK(succeeds("show model.json").output == R"(inputs:
  x  float32[batch, 3]
parameters (3 elements):
  w  float32[3, 1]
outputs:
  loss  float32[]
ops (3):
      1  add
      1  matmul
      1  norm2
)");
  CHECK(succeeds("show model.json --dot").output == to_dot(load(folder.path("model.json"))));
}

TEST_CASE_METHOD(Project, "check passes right gradients and fails wrong ones") {
  CHECK_THAT(succeeds("check model.json").output, says("loss: "));
  succeeds("check model.json --input x=x.npy --of y --wrt w --order 2 --threads 1 --no-optimize");

  const Graph g;
  const Variable v = g.placeholder("v", float64, {"n"});
  g.set_outputs({sum(log(v))});
  save(g, folder.path("log.json"));
  succeeds("check log.json");
  const Outcome strict = run_program(folder, "dodiff check log.json --tolerance 1e-18");
  CHECK(strict.code == 1);
  CHECK_THAT(strict.errors, says("dodiff: "));

  // The input's gradient agrees, but every element of the parameter lies on a kink.
  g.set_outputs({sum(v) + sum(floor(g.parameter("kinked", Tensor::zeros(float64, {2}))))});
  save(g, folder.path("kink.json"));
  const Outcome partial = run_program(folder, "dodiff check kink.json");
  CHECK(partial.code == 1);
  CHECK_THAT(partial.output, says("by \"kinked\" could be compared"));
}

TEST_CASE_METHOD(Project, "ops lists the registry") {
  const Json list = Json::parse(succeeds("ops --json").output);
  CHECK(list.list().size() == registered_ops().size());
  const Json record = Json::parse(succeeds("ops abs --json").output).list().at(0);
  CHECK(record.at("name").text() == "abs");
  CHECK(record.at("onnx").text() == "Abs");
  CHECK(record.at("tensorflow").text() == "Abs");
  CHECK(record.at("differentiable").flag());
  CHECK(record.at("samediff").list().at(0).text() == op_named("abs").samediff_names.at(0));
  CHECK_THAT(succeeds("ops").output, says(op_named("lrn").summary));
  CHECK_THAT(succeeds("ops lrn").output, says("attribute radius: an integer, by default 5"));
}

TEST_CASE_METHOD(Project, "bench trains from the given parameters, and reports as JSON") {
  save_safetensors({{"x", x}, {"w", floats({3, 1}, {1, 0, 5})}}, folder.path("start.safetensors"));
  const Json report =
      Json::parse(succeeds("bench model.json --inputs start.safetensors --train loss --json --seconds 0").output);
  CHECK(std::stod(report.at("step_ms").token) > 0);
  CHECK(std::stod(report.at("first_step_ms").token) > 0);
  const std::vector<Json>& losses = report.at("losses").list();
  REQUIRE(losses.size() == 5);
  // Adam's first steps move each weight by the rate, and the slopes are 1.6 and 1.4.
  for (std::size_t i = 0; i < 5; ++i) CHECK(std::stod(losses[i].token) == Approx(10 - 0.003 * static_cast<double>(i)));

  succeeds("bench model.json --input x=x.npy --train loss --seconds 0 --precision bfloat16");

  const Outcome detailed = succeeds("bench model.json --input x=x.npy --seconds 0 --plan --profile --trace trace.json");
  CHECK_THAT(detailed.output, says("step: "));
  CHECK_THAT(detailed.errors, says("scalar_program") && says("us a call"));
  CHECK_FALSE(Json::parse(folder.read("trace.json")).items.empty());
  fails(1, "bench model.json --input x=x.npy --train y", "not one number");
  save_npy(floats({2, 1}, {4, 11}), folder.path("h.npy"));
  for (const std::string also : {"", " --input x=x.npy"}) {
    fails(1, "bench model.json --train loss --input h=h.npy" + also, "--train cannot feed \"h\"");
  }
}

TEST_CASE_METHOD(Project, "subcommands take an ONNX model, and need only what they are asked for") {
  const std::string layer =
      input("x", float32, {1, 3}) + stored("w", floats({3, 1}, {1, 2, 3})) + node("MatMul", {"x", "w"}, {"h"});
  folder.write("dense.onnx", model(layer + output("h")));
  folder.write("odd.onnx", model(layer + node("Odd", {"h"}, {"y"}) + output("y")));
  fails(1, "run odd.onnx --input x=x.npy", "unsupported ops: Odd");
  check_near(results("odd.onnx --input x=x.npy --output h").at("h"), {3, 5});
  succeeds("convert odd.onnx --output h --lift-batch -o cut.json");
  check_near(results("cut.json --input x=x.npy").at("h"), {3, 5});
  succeeds("grad dense.onnx --of h --wrt w --lift-batch -o slopes.json");
  check_near(results("slopes.json --input x=x.npy").at("w_grad"), {2, 0, 2});
  CHECK_THAT(succeeds("show dense.onnx").output, says("matmul"));
  succeeds("check dense.onnx");
  succeeds("bench dense.onnx --input x=x.npy --seconds 0");
  fails(1, "convert dense.onnx -o dense.pb", "not written");
  fails(1, "grad dense.onnx --of h --wrt w -o dense.pb", "not written");
}

}  // namespace
}  // namespace dodiff::testing
