// A user's op gets the optimisations that its record allows, as a built-in one does.
#include "compiler/model.hpp"
#include "dodiff/dodiff.hpp"

namespace dodiff::testing {
namespace {

// An op that is the built-in op `model` under another name, with none of its facts.
OpDef plain_copy(const std::string& model, const std::string& name, Trait traits) {
  const OpDef& original = op_named(model);
  return {.name = name,
          .inputs = original.inputs,
          .attributes = original.attributes,
          .traits = traits,
          .infer = original.infer,
          .loop = !original.loop ? original.loop : decltype(OpDef::loop)([&original](const KernelContext& op) {
            std::vector<const Facts*> inputs;
            inputs.reserve(op.input_count());
            for (std::size_t i = 0; i < op.input_count(); ++i) inputs.push_back(&op.facts(i));
            return original.loop({{{original, {}}, inputs}, std::span(&op.output_type(), 1), op.binder()});
          }),
          .kernel = original.kernel};
}

constexpr Trait kElementwise = Trait::elementwise | Trait::infallible;

}  // namespace

TEST_CASE_METHOD(Model, "a user's op that maps its axes is sharded and batched", "[user]") {
  OpDef record = plain_copy("softmax", "mapped_rows", Trait::infallible);
  record.map_axis = [](const AxisContext& op) { return op.axis() == 0 ? std::optional(op.same_axis()) : std::nullopt; };
  register_op(record);
  register_op(plain_copy("softmax", "unmapped_rows", Trait::infallible));
  const Variable x = input({4096, 16});
  const Variable w = input({16, 16});
  // The steps of a shard are indented below it.
  const auto is_sharded = [&](const std::string& op) {
    const std::string text = plan({matmul(apply_op(op, {matmul(x, w)}), w)});
    const std::size_t at = text.find(op + " \"");
    return at - text.rfind('\n', at) > 10;
  };
  CHECK(is_sharded("mapped_rows"));
  CHECK(!is_sharded("unmapped_rows"));

  const Graph other;
  const Variable samples = other.constant(Tensor::uniform(float64, {2, 3, 4}, 1));
  const Variable mapped =
      vmap([](const Variables& in) { return Variables{apply_op("mapped_rows", in)}; }, {samples})[0];
  CHECK(close(eval(mapped), eval(softmax(samples))));
  for (const Node& node : other.nodes()) CHECK(node.op().name != "scan");
}

TEST_CASE("vmap merges samples only where no size may be broadcast", "[user]") {
  OpDef record = plain_copy("matmul", "broadcast_product", op_named("matmul").traits);
  record.map_axis = op_named("matmul").map_axis;
  register_op(record);
  const Graph graph;
  const Variable a = graph.placeholder("a", float64, {2, "m", 2, 2});
  const Variable b = graph.placeholder("b", float64, {2, "n", 2, 2});
  const Variable y = vmap([](const Variables& in) { return Variables{apply_op("broadcast_product", in)}; }, {a, b})[0];
  const Feeds feeds{{a, Tensor::uniform(float64, {2, 3, 2, 2}, 1)}, {b, Tensor::uniform(float64, {2, 1, 2, 2}, 2)}};
  CHECK(close(eval(y, feeds), eval(matmul(a, b), feeds)));
}

TEST_CASE_METHOD(Model, "a user's op that counts its products starts a sharded region", "[user]") {
  OpDef record = plain_copy("matmul", "own_product", op_named("matmul").traits);
  record.map_axis = op_named("matmul").map_axis;
  register_op(record);
  record.name = "counted_product";
  record.multiply_adds = [](const InferContext& op, std::span<const TensorType> outputs) {
    return static_cast<double>(outputs[0].shape.element_count().size() * op.shape(0)[1].size());
  };
  register_op(record);
  const Variable x = input({4096, 16});
  const Variable w = input({16, 16});
  const auto plan_with = [&](const std::string& op) {
    return plan({apply_op(op, {softmax(apply_op(op, {x, w})), w})});
  };
  CHECK_THAT(plan_with("counted_product"), says("shards"));
  CHECK_THAT(plan_with("own_product"), !says("shards"));
}

TEST_CASE_METHOD(Model, "a user's commutative op matches either way round, and loses a neutral operand", "[user]") {
  OpDef record = plain_copy("multiply", "times", kElementwise | Trait::commutative);
  record.neutral_operand = 1;
  register_op(record);
  const Variable x = input({3});
  const Variable y = apply_op("times", {graph.constant(Tensor::scalar(1.0)), sin(x)});
  CHECK_THAT(plan({y}), !says("times"));
  const Pattern swapped(2, [](const Variables& in) { return apply_op("times", {sin(in[0]), in[1]}); });
  CHECK(find_pattern(graph, swapped).size() == 1);

  record.name = "lonely";
  record.inputs = 1;
  CHECK_THROWS_WITH(register_op(record), says("needs two inputs"));
}

TEST_CASE_METHOD(Model, "a user's linear op lets a sum of products leave its loop", "[user]") {
  register_op(plain_copy("negative", "linear_flip", kElementwise | Trait::linear));
  register_op(plain_copy("negative", "opaque_flip", kElementwise));
  const Variables sequences{input({5, 8, 2}), input({5, 2, 8})};
  const Variable start = input({8, 8});
  const auto stays_in_loop = [&](const std::string& op) {
    const auto body = [&](const Variables& carries, const Variables& slices) {
      return ScanResult{{carries[0] + apply_op(op, {matmul(slices[0], slices[1])})}};
    };
    return plan(scan(ScanBody(body), {start}, sequences).carries).find("(float64[8, 2], float64[2, 8]") !=
           std::string::npos;
  };
  CHECK(!stays_in_loop("linear_flip"));
  CHECK(stays_in_loop("opaque_flip"));
}

}  // namespace dodiff::testing
