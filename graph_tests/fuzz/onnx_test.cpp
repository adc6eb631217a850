#include "base/message.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/model_writer.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("nested loops cannot spell an endless graph", "[findings]") {
  // A loop that carries a sequence is written out, so each level multiplies the work by its trips.
  const auto nested = [](int depth) {
    std::string nodes = node("Identity", {message("in{}", depth)}, {message("out{}", depth)});
    for (int level = depth; level > 0; --level) {
      const std::string body = input("index", int64, {}) + input("goes_on", boolean, {}) +
                               input(message("in{}", level), float32, {}) + nodes + output("goes_on") +
                               output(message("out{}", level));
      nodes = node("Loop", {"trips", "", message("in{}", level - 1)}, {message("out{}", level - 1)},
                   subgraph("body", body));
    }
    const std::string graph = stored("trips", Tensor::scalar(std::int64_t{100})) + node("SequenceEmpty", {}, {"in0"}) +
                              nodes + node("SequenceLength", {"out0"}, {"length"}) + output("length");
    return onnx::import_model(model(graph), "model.onnx", {});
  };
  CHECK(nested(2).outputs().size() == 1);
  CHECK_THROWS_WITH(nested(8), says("loops and branches make more than 200000 nodes"));
}

}  // namespace dodiff::testing
