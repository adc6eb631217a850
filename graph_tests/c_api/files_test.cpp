#include "c_api/session.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {

TEST_CASE("models and weights are saved and opened from C") {
  Session s;
  const ScratchFolder folder;
  dodiff_variable* x = s.input("x", {1, 2});
  dodiff_variable* w = s.parameter("w", {2}, {2, 3});
  dodiff_variable* hidden = s.op("multiply", {x, w});
  ok(dodiff_variable_rename(hidden, "hidden"));
  dodiff_variable* y = s.op("negative", {hidden});
  ok(dodiff_graph_set_outputs(s.graph, &y, 1));
  const auto predict = [&](dodiff_graph* model, dodiff_tensor* input = nullptr) {
    const Handles outputs = s.variables(s.make<dodiff_list>(dodiff_graph_outputs, model));
    return s.run(s.compile({s.make<dodiff_variable>(dodiff_graph_find, model, "x")}, outputs),
                 {input != nullptr ? input : s.tensor({1, 2}, {1, 10})});
  };

  const std::string onnx = folder.path("модель.onnx");
  for (const std::string& path : {folder.path("模型.json"), onnx}) {
    ok(dodiff_graph_save(s.graph, path.c_str()));
    CHECK(predict(s.make<dodiff_graph>(dodiff_graph_load, path.c_str(), nullptr)) == Numbers{-2, -30});
  }
  dodiff_options* options = s.options();
  ok(dodiff_options_set_flag(options, "lift_batch", 1));
  const char* part = "hidden";
  CHECK(predict(s.make<dodiff_graph>(dodiff_graph_load_part, onnx.c_str(), &part, 1, options),
                s.tensor({2, 2}, {1, 1, 2, 2})) == Numbers{2, 3, 4, 6});
  const std::string own = folder.path("模型.json");
  CHECK(predict(s.make<dodiff_graph>(dodiff_graph_load_part, own.c_str(), &part, 1, nullptr)) == Numbers{2, 30});
  const std::string json = Session::text(s.make<dodiff_text>(dodiff_graph_to_json, s.graph));
  CHECK(predict(s.make<dodiff_graph>(dodiff_graph_from_json, json.c_str())) == Numbers{-2, -30});

  auto* copy = s.make<dodiff_graph>(dodiff_graph_extract, &x, 1, &hidden, 1);
  const std::string weights = folder.path("weights.safetensors");
  ok(dodiff_variable_set_value(w, s.tensor({2}, {4, 5})));
  ok(dodiff_graph_save_weights(s.graph, weights.c_str()));
  CHECK(predict(copy) == Numbers{2, 30});
  ok(dodiff_graph_load_weights(copy, weights.c_str(), nullptr));
  CHECK(predict(copy) == Numbers{4, 50});

  dodiff_graph* model = nullptr;
  refused(dodiff_graph_load(folder.write("broken.onnx", "\x08").c_str(), nullptr, &model), "broken.onnx", DODIFF_FILE);
  refused(dodiff_graph_load(onnx.c_str(), s.integer_option("lift_bach", 1), &model), R"(did you mean "lift_batch")");
}

TEST_CASE("a model's metadata is read from C") {
  Session s;
  auto* model = s.make<dodiff_graph>(dodiff_graph_from_json, R"({"format": "dodiff", "version": 1, "variables": [],
      "ops": [], "metadata": {"classes": ["cat", "dog"], "note": "pets"}})");
  const auto texts = [&](dodiff_list* list) {
    std::int64_t size = 0;
    ok(dodiff_list_size(list, &size));
    std::string all;
    for (std::int64_t i = 0; i < size; ++i) all += Session::text(s.make<dodiff_text>(dodiff_list_text, list, i)) + ";";
    return all;
  };
  CHECK(texts(s.make<dodiff_list>(dodiff_graph_metadata_keys, model)) == "classes;note;");
  CHECK(texts(s.make<dodiff_list>(dodiff_graph_metadata, model, "classes")) == "cat;dog;");
  CHECK(texts(s.make<dodiff_list>(dodiff_graph_metadata, model, "note")) == "pets;");
  CHECK(texts(s.make<dodiff_list>(dodiff_graph_metadata, model, "author")).empty());
}

}  // namespace dodiff::testing
