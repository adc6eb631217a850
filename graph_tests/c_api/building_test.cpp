#include <algorithm>
#include <array>
#include <functional>

#include "c_api/session.hpp"
#include "dodiff/op.hpp"

namespace dodiff::testing {
namespace {

// The context of a dodiff_body, which calls `first` or `second`.
struct Bodies {
  using Body = std::function<Handles(const Handles&)>;

  template <Body Bodies::* kBody>
  static dodiff_status call(void* context, dodiff_list* arguments, dodiff_list* results) try {
    const Bodies& bodies = *static_cast<Bodies*>(context);
    for (dodiff_variable* result : (bodies.*kBody)(bodies.session.variables(arguments)))
      ok(dodiff_list_append(results, result));
    return DODIFF_OK;
  } catch (const std::exception&) {
    return 42;
  }

  Session& session;
  Body first{};
  Body second{};
};
constexpr dodiff_body kFirst = Bodies::call<&Bodies::first>;
constexpr dodiff_body kSecond = Bodies::call<&Bodies::second>;

dodiff_variable* draw(Session& s) {
  dodiff_variable* key = nullptr;
  dodiff_options* attributes =
      s.integer_option("stream", Session::ask<std::int64_t>(dodiff_random_source, s.graph, &key));
  ok(dodiff_options_set_integers(attributes, "shape", nullptr, 0));
  return s.op("random_normal", {s.keep(key)}, attributes);
}

}  // namespace

TEST_CASE("an op that C++ registers is listed, built and differentiated from C") {
  static Names seen;
  register_op({.name = "twice_and_thrice",
               .summary = "2 x and 3 x.",
               .outputs = 2,
               .attributes = {{"integer", 5},
                              {"real", AttributeKind::real},
                              {"flag", false},
                              {"dtype", float32},
                              {"text", ""},
                              {"integers", Sizes{}},
                              {"reals", std::vector<double>{}},
                              {"flags", std::vector<bool>{}},
                              {"dtypes", std::vector<DType>{}}},
               .infer = [](const InferContext& op) -> TensorTypes {
                 seen.clear();
                 for (const AttributeDef& attribute : op.op().attributes)
                   seen.push_back(to_string(op.attribute(attribute.name)));
                 return {op.type(0), op.type(0)};
               },
               .decompose = [](const BuildContext& op) -> Variables {
                 return {apply_op("multiply", {op.input(0), 2}), apply_op("multiply", {op.input(0), 3})};
               }});
  Session s;
  const char* op = "twice_and_thrice";
  const Names ops = s.texts(s.make<dodiff_list>(dodiff_op_names));
  CHECK(ops.size() == registered_ops().size());
  CHECK(std::ranges::binary_search(ops, op));
  CHECK(Session::text(s.make<dodiff_text>(dodiff_op_summary, op)) == "2 x and 3 x.");
  Counts arity(4);
  ok(dodiff_op_arity("split", arity.data(), &arity[1], &arity[2], &arity[3]));
  CHECK(arity == Counts{1, 1, 1, DODIFF_UNKNOWN});
  std::int32_t kind = 0;
  for (int expected = DODIFF_ATTRIBUTE_INTEGER;
       const std::string& name : s.texts(s.make<dodiff_list>(dodiff_op_attribute_names, op))) {
    CHECK((s.make<dodiff_text>(dodiff_op_attribute, op, name.c_str(), &kind) == nullptr) == (name == "real"));
    CHECK(kind == expected++);
  }
  CHECK(Session::text(s.make<dodiff_text>(dodiff_op_attribute, op, "integer", &kind)) == "5");

  dodiff_options* attributes = s.integer_option("integer", 9007199254740993);
  ok(dodiff_options_set_real(attributes, "real", 0.5));
  ok(dodiff_options_set_flag(attributes, "flag", 2));
  ok(dodiff_options_set_dtype(attributes, "dtype", DODIFF_BFLOAT16));
  ok(dodiff_options_set_text(attributes, "text", "é"));
  ok(dodiff_options_set_integers(attributes, "integers", Counts{1, -2}.data(), 2));
  ok(dodiff_options_set_reals(attributes, "reals", Numbers{1.5, 2.5}.data(), 2));
  ok(dodiff_options_set_flags(attributes, "flags", std::array<std::int32_t, 2>{0, 7}.data(), 2));
  ok(dodiff_options_set_dtypes(attributes, "dtypes", std::array<dodiff_dtype, 2>{DODIFF_BOOL, DODIFF_UINT8}.data(), 2));
  dodiff_variable* x = s.parameter("x", {}, {10});
  const Handles outputs = s.variables(s.make<dodiff_list>(dodiff_add_node, s.graph, op, &x, 1, attributes));
  CHECK(seen == Names{"9007199254740993", "0.5", "true", "bfloat16", "\"é\"", "[1, -2]", "[1.5, 2.5]", "[false, true]",
                      "[bool, uint8]"});
  REQUIRE(outputs.size() == 2);
  CHECK(s.evaluate(outputs[0]) == Numbers{20});
  CHECK(s.evaluate(s.grad(outputs[1], x)) == Numbers{3});

  dodiff_variable* result = nullptr;
  refused(dodiff_apply_op(s.graph, "rellu", &x, 1, nullptr, &result), R"(did you mean "relu")");
  refused(dodiff_apply_op(s.graph, op, &x, 1, nullptr, &result), "is required");
}

TEST_CASE("sizes from C may be numbers, names, variables or unknown") {
  Session s;
  dodiff_variable* x = s.input("x", {-1, 4});
  dodiff_options* attributes = s.options();
  ok(dodiff_options_set_sizes(attributes, "shape", Counts{2, 0, 2}.data(),
                              std::array<const char*, 3>{nullptr, "batch"}.data(), 3));
  dodiff_variable* folded = s.op("reshape", {x}, attributes);
  std::int64_t size = 0;
  CHECK(Session::text(s.make<dodiff_text>(dodiff_variable_size, folded, 1, &size)) == "batch");
  CHECK(size == DODIFF_UNKNOWN);
  ok(dodiff_variable_size(folded, -1, &size, nullptr));
  CHECK(size == 2);
  ok(dodiff_options_set_variable(attributes, "shape", s.op("shape_of", {x})));
  dodiff_function* function = s.compile({x}, {s.op("reshape", {folded}, attributes)});
  CHECK(s.run(function, {s.tensor({1, 4}, {1, 2, 3, 4})}) == Numbers{1, 2, 3, 4});
  CHECK(s.run(function, {s.tensor({3, 4}, {})}).size() == 12);

  const std::int64_t unknown = DODIFF_UNKNOWN;
  auto* vector = s.make<dodiff_variable>(dodiff_placeholder, s.graph, nullptr, DODIFF_INT8, &unknown, nullptr, 1);
  CHECK(Session::text(s.make<dodiff_text>(dodiff_variable_size, vector, 0, &size)) == "?");
  CHECK(Session::ask<dodiff_dtype>(dodiff_variable_dtype, vector) == DODIFF_INT8);
  auto* any = s.make<dodiff_variable>(dodiff_placeholder, s.graph, nullptr, DODIFF_INT8, nullptr, nullptr, unknown);
  CHECK(Session::ask<std::int64_t>(dodiff_variable_rank, any) == DODIFF_UNKNOWN);
  CHECK(dodiff_variable_size(any, 0, &size, nullptr) == DODIFF_NOT_YET_KNOWN);
}

TEST_CASE("sizes from C need no numbers if they all have names") {
  Session s;
  const std::array<const char*, 3> names{"rows", "columns", nullptr};
  auto* x = s.make<dodiff_variable>(dodiff_placeholder, s.graph, "x", DODIFF_FLOAT64, nullptr, names.data(), 2);
  std::int64_t size = 0;
  CHECK(Session::text(s.make<dodiff_text>(dodiff_variable_size, x, 1, &size)) == "columns");
  ok(dodiff_options_set_sizes(s.options(), "shape", nullptr, names.data(), 2));
  refused(dodiff_options_set_sizes(s.options(), "shape", nullptr, names.data(), 3), R"("sizes" is null)");
  refused(dodiff_options_set_sizes(s.options(), "shape", nullptr, names.data(), -1), "cannot have -1 items");
}

TEST_CASE("derivatives of any order from C") {
  Session s;
  dodiff_variable* x = s.parameter("x", {2}, {1, 2});
  dodiff_variable* y = s.op("pow", {x, s.literal(3)});
  auto* v = s.make<dodiff_variable>(dodiff_constant, s.graph, nullptr, s.tensor({2}, {10, 100}));
  CHECK(s.evaluate(s.grad(s.grad(s.grad(y, x), x), x)) == Numbers{6, 6});
  CHECK(s.evaluate(s.grad(y, x, v)) == Numbers{30, 1200});
  dodiff_variable* total = s.op("sum", {y});
  CHECK(s.evaluate(s.make<dodiff_variable>(dodiff_vjp, &y, 1, &x, 1, &v)) == Numbers{30, 1200});
  CHECK(s.evaluate(s.make<dodiff_variable>(dodiff_jvp, &total, 1, &x, 1, &v)) == Numbers{1230});
  CHECK(s.evaluate(s.make<dodiff_variable>(dodiff_jacobian, y, x)) == Numbers{3, 0, 0, 12});
  CHECK(s.evaluate(s.make<dodiff_variable>(dodiff_hessian, y, x)) == Numbers{6, 0, 0, 12});
}

TEST_CASE("branches and loops are built by callbacks") {
  Session s;
  dodiff_variable* w = s.parameter("w", {}, {3});
  const auto times_w = [&](const Handles& arguments) { return Handles{s.op("multiply", {arguments[0], w})}; };

  SECTION("cond") {
    Bodies bodies{s, [&](const Handles&) { return times_w({w}); }, [&](const Handles&) { return Handles{w}; }};
    dodiff_variable* y =
        s.variables(s.make<dodiff_list>(dodiff_cond, s.op("greater", {w, s.literal(0)}), kFirst, kSecond, &bodies))[0];
    CHECK(s.evaluate(y) == Numbers{9});
    ok(dodiff_variable_set_number(w, -2));
    CHECK(s.evaluate(y) == Numbers{-2});
  }
  SECTION("while_loop") {
    Bodies bodies{s, [&](const Handles& carries) { return Handles{s.op("less", {carries[0], s.literal(50)})}; },
                  times_w};
    const auto loop = [&](dodiff_options* options) {
      return s.variables(s.make<dodiff_list>(dodiff_while_loop, kFirst, kSecond, &bodies, &w, 1, options))[0];
    };
    CHECK(s.evaluate(s.grad(loop(nullptr), w)) == Numbers{108});
    CHECK(s.evaluate(loop(s.integer_option("max_iterations", 1))) == Numbers{9});
  }
  SECTION("scan") {
    dodiff_variable* sequence = s.parameter("sequence", {3}, {10, 20, 30});
    Bodies bodies{s,
                  [&](const Handles& given) { return Handles{s.op("add", {given[0], given[1]}), given[2], draw(s)}; }};
    const Handles results =
        s.variables(s.make<dodiff_list>(dodiff_scan, kFirst, &bodies, &w, 1, &sequence, 1, nullptr));
    REQUIRE(results.size() == 3);
    CHECK(s.evaluate(results[0]) == Numbers{63});
    CHECK(s.evaluate(results[1]) == Numbers{0, 1, 2});
    const Numbers draws = s.evaluate(results[2]);
    CHECK(draws[0] != draws[1]);
  }
  SECTION("a subgraph as an attribute") {
    Bodies bodies{s, times_w};
    dodiff_variable* x = s.parameter("x", {2}, {1, 2});
    dodiff_subgraph* body = nullptr;
    auto* captures = s.make<dodiff_list>(dodiff_subgraph_trace, s.graph, kFirst, &bodies, &x, 1, &body);
    dodiff_options* attributes = s.options();
    ok(dodiff_options_set_subgraph(attributes, "body", s.keep(body)));
    CHECK(s.names(captures) == Names{"w"});
    CHECK(s.evaluate(s.op("checkpoint", {x, w}, attributes)) == Numbers{3, 6});
  }
  SECTION("a body that fails leaves the graph usable") {
    Bodies bodies{s, [&](const Handles& given) { return Handles{s.op("no_such_op", given)}; },
                  [](const Handles&) -> Handles { throw std::exception(); }};
    dodiff_list* results = nullptr;
    dodiff_options* options = s.integer_option("length", 2);
    refused(dodiff_scan(kFirst, &bodies, &w, 1, nullptr, 0, options, &results),
            R"("body" returned 42: dodiff_apply_op: )", DODIFF_CALLBACK_FAILED);
    CHECK(dodiff_scan(kSecond, &bodies, &w, 1, nullptr, 0, options, &results) == DODIFF_CALLBACK_FAILED);
    CHECK(std::string(dodiff_error_message()) == R"(dodiff_scan: "body" returned 42)");
    CHECK(s.evaluate(times_w({w})[0]) == Numbers{9});
  }
}

TEST_CASE("random ops from C differ from each other and between runs, and follow the seed") {
  Session s;
  dodiff_function* difference = s.compile({}, {s.op("subtract", {draw(s), draw(s)})});
  ok(dodiff_graph_set_seed(s.graph, 5));
  const Numbers first = s.run(difference);
  CHECK(first != Numbers{0});
  CHECK(s.run(difference) != first);
  ok(dodiff_graph_set_seed(s.graph, 5));
  CHECK(s.run(difference) == first);
}

TEST_CASE("a graph is listed and edited from C") {
  Session s;
  dodiff_variable* x = s.input("x", {});
  dodiff_variable* w = s.parameter("layer/w", {}, {2});
  dodiff_variable* y = s.op("multiply", {x, w});
  ok(dodiff_variable_rename(y, "y"));
  const auto listed = [&](std::int32_t kind) {
    return s.names(s.make<dodiff_list>(dodiff_graph_variables, s.graph, kind));
  };
  CHECK(listed(DODIFF_ANY_KIND) == Names{"x", "layer/w", "y"});
  CHECK(listed(DODIFF_PLACEHOLDER) == Names{"x"});
  CHECK(s.names(s.make<dodiff_list>(dodiff_graph_outputs, s.graph)) == Names{"y"});
  auto* weights = s.make<dodiff_list>(dodiff_graph_find_weights, s.graph, "layer");
  CHECK(s.names(weights) == Names{"layer/w"});
  dodiff_text* text = nullptr;
  dodiff_variable* item = nullptr;
  refused(dodiff_list_text(weights, 0, &text), "holds variables");
  refused(dodiff_list_variable(weights, 1, &item), "no item 1", DODIFF_OUT_OF_RANGE);

  ok(dodiff_variable_freeze(w));
  CHECK(Session::ask<std::int32_t>(dodiff_variable_kind, w) == DODIFF_CONSTANT);
  ok(dodiff_variable_thaw(w));
  CHECK(listed(DODIFF_PARAMETER) == Names{"layer/w"});
  ok(dodiff_variable_replace_uses(x, s.op("negative", {x})));
  dodiff_function* function = s.compile({x}, {y});
  ok(dodiff_variable_set_value(w, s.tensor({}, {5})));
  CHECK(s.run(function, {s.tensor({}, {3})}) == Numbers{-15});
}

}  // namespace dodiff::testing
