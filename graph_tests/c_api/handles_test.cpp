#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <thread>

#include "c_api/session.hpp"
#include "dodiff/op.hpp"
#include "function/allocations.hpp"

namespace dodiff::testing {

TEST_CASE("the C API gives its versions") {
  CHECK(dodiff_api_version() == DODIFF_API_VERSION);
  CHECK(std::ranges::count(std::string(dodiff_version()), '.') == 2);
}

TEST_CASE("a null, released, made-up or mistyped handle is an error that names the argument") {
  Session s;
  dodiff_variable* x = s.input("x", {2});
  auto* released = Session::ask<dodiff_variable*>(dodiff_literal, 1);
  ok(dodiff_release(released));
  // This takes the released handle's slot.
  dodiff_variable* successor = s.literal(2);
  CHECK(successor != released);

  std::int64_t not_a_handle = 0;
  const auto add_to_x = [&](void* other) {
    const std::array inputs{x, static_cast<dodiff_variable*>(other)};
    dodiff_variable* result = x;
    const dodiff_status status = dodiff_apply_op(s.graph, "add", inputs.data(), 2, nullptr, &result);
    CHECK(result == nullptr);
    return status;
  };
  refused(add_to_x(nullptr), R"(dodiff_apply_op: "inputs[1]" is null)");
  refused(add_to_x(released), "is not a handle, or has been released");
  refused(add_to_x(&not_a_handle), "is not a handle");
  refused(add_to_x(s.graph), "is a dodiff_graph, not a dodiff_variable");
  Session other;
  refused(add_to_x(other.input("z", {2})), "belongs to another graph");
  refused(dodiff_release(released), "has been released");
  CHECK(dodiff_release(nullptr) == DODIFF_OK);
}

TEST_CASE("a call with nowhere to put its result changes nothing") {
  Session s;
  refused(dodiff_placeholder(s.graph, "x", DODIFF_FLOAT32, nullptr, nullptr, 0, nullptr), R"("result" is null)");
  CHECK(s.names(s.make<dodiff_list>(dodiff_graph_variables, s.graph, DODIFF_ANY_KIND)).empty());
}

TEST_CASE("a result may be written over an argument") {
  Session s;
  dodiff_variable* x = s.parameter("x", {}, {3});
  ok(dodiff_apply_op(s.graph, "square", &x, 1, nullptr, &x));
  CHECK(s.evaluate(s.keep(x)) == Numbers{9});
}

TEST_CASE("handles may be released in any order, on any thread") {
  std::array order{0, 1, 2, 3};
  do {
    Session s;
    auto* graph = Session::ask<dodiff_graph*>(dodiff_graph_create);
    auto* w = Session::ask<dodiff_variable*>(dodiff_parameter, graph, "w", s.tensor({}, {4}));
    auto* function = Session::ask<dodiff_function*>(dodiff_compile, nullptr, 0, &w, 1, nullptr, nullptr);
    dodiff_tensor* result = nullptr;
    ok(dodiff_function_run(function, nullptr, 0, &result, 1));
    std::array<void*, 4> handles{graph, w, function, result};
    for (const int next : order) {
      std::thread([&] { dodiff_release(std::exchange(handles[next], nullptr)); }).join();
      if (handles[1] != nullptr) CHECK(Session::numbers(s.make<dodiff_tensor>(dodiff_variable_value, w)) == Numbers{4});
      if (handles[2] != nullptr) CHECK(s.run(function) == Numbers{4});
      if (handles[3] != nullptr) CHECK(Session::numbers(result) == Numbers{4});
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("threads run one function while it is released") {
  Session s;
  dodiff_variable* x = s.input("x", {2});
  dodiff_variable* y = s.op("square", {x});
  auto* function = Session::ask<dodiff_function*>(dodiff_compile, &x, 1, &y, 1, nullptr, nullptr);
  dodiff_tensor* input = s.tensor({2}, {2, 3});
  std::array<bool, 3> is_right{};
  std::vector<std::thread> threads;
  threads.reserve(is_right.size());
  for (bool& right : is_right) {
    threads.emplace_back([&] {
      right = true;
      dodiff_tensor* output = nullptr;
      for (int call = 0; dodiff_function_run(function, &input, 1, &output, 1) == DODIFF_OK; ++call) {
        right = right && Session::numbers(output) == Numbers{4, 9};
        dodiff_release(output);
        if (call == 200) dodiff_release(function);
      }
      right = right && std::string(dodiff_error_message()).ends_with("has been released");
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(is_right == std::array{true, true, true});
}

TEST_CASE("handles from many threads are distinct, and other threads read and release them") {
  // There are more threads than tables, and each makes its table grow several times.
  constexpr std::size_t kThreads = 40;
  constexpr std::size_t kEach = 100;
  const auto on_all_threads = [](const auto& work) {
    std::vector<std::thread> threads;
    threads.reserve(kThreads);
    for (std::size_t thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
    for (std::thread& thread : threads) thread.join();
  };
  const std::int64_t earlier = dodiff_handle_count();
  std::vector<dodiff_tensor*> tensors(kThreads * kEach);
  Counts numbers(tensors.size());
  std::iota(numbers.begin(), numbers.end(), 1);
  on_all_threads([&](std::size_t thread) {
    for (std::size_t i = thread * kEach; i < (thread + 1) * kEach; ++i) {
      dodiff_tensor_create(DODIFF_INT64, nullptr, 0, &numbers[i], 8, &tensors[i]);
    }
  });
  CHECK(std::set(tensors.begin(), tensors.end()).size() == tensors.size());
  CHECK(dodiff_handle_count() == earlier + std::ssize(tensors));

  Counts read(tensors.size());
  on_all_threads([&](std::size_t thread) {
    for (std::size_t i = thread; i < tensors.size(); i += kThreads) {
      dodiff_tensor_read(tensors[i], DODIFF_INT64, &read[i], 8);
      dodiff_release(tensors[i]);
    }
  });
  CHECK(read == numbers);
  CHECK(dodiff_handle_count() == earlier);
  CHECK(std::ranges::count(tensors, DODIFF_INVALID_ARGUMENT, dodiff_release) == std::ssize(tensors));
}

TEST_CASE("each thread has its own message, which a later success leaves alone") {
  Session s;
  refused(dodiff_graph_create(nullptr), "dodiff_graph_create");
  std::string at_start = "unset";
  std::thread([&] {
    at_start = dodiff_error_message();
    dodiff_options_create(nullptr);
  }).join();
  CHECK(at_start.empty());
  s.options();
  CHECK_THAT(dodiff_error_message(), says("dodiff_graph_create"));
}

TEST_CASE("text is UTF-8, in and out") {
  Session s;
  dodiff_variable* x = s.input("größe", {});
  CHECK(Session::text(s.make<dodiff_text>(dodiff_variable_name, x)) == "größe");
  refused(dodiff_variable_rename(x, "gr\xF6sse"), R"("name" is not UTF-8)");
  dodiff_graph* graph = nullptr;
  refused(dodiff_graph_load("missing\xF6.json", nullptr, &graph), R"( missing\xf6.json)", DODIFF_FILE);

  for (std::string name : {"", "a", "ab"}) {
    while (name.size() < 9000) name += "€";
    refused(dodiff_graph_find(s.graph, name.c_str(), &x), "no variable named");
    CHECK(std::string(dodiff_error_message()).ends_with("€"));
  }
}

TEST_CASE("no exception crosses the C API") {
  register_op({.name = "throws_what_it_is_told",
               .attributes = {{"standard", true}},
               .infer = [](const InferContext& op) -> TensorTypes {
                 if (op.attribute<bool>("standard")) throw std::logic_error("my own fault");
                 throw 7;  // NOLINT(bugprone-std-exception-baseclass)
               },
               .kernel = tensor_kernel([](const TensorCall&) {})});
  Session s;
  dodiff_variable* x = s.input("x", {});
  dodiff_variable* y = nullptr;
  dodiff_options* attributes = s.options();
  refused(dodiff_apply_op(s.graph, "throws_what_it_is_told", &x, 1, attributes, &y), "my own fault",
          DODIFF_OTHER_ERROR);
  ok(dodiff_options_set_flag(attributes, "standard", 0));
  refused(dodiff_apply_op(s.graph, "throws_what_it_is_told", &x, 1, attributes, &y), "unknown type",
          DODIFF_OTHER_ERROR);
}

TEST_CASE("running out of memory is a status, and leaves no handle") {
  Session s;
  dodiff_variable* y = s.op("exp", {s.input("x", {2})});
  const std::int64_t handles = dodiff_handle_count();
  dodiff_text* op = nullptr;
  dodiff_list* inputs = nullptr;
  std::size_t granted = 0;
  const auto attempt = [&] {
    const MemoryShortage shortage(granted, 1000);
    return dodiff_variable_node(y, &op, &inputs);
  };
  for (dodiff_status status = attempt(); status != DODIFF_OK; ++granted, status = attempt()) {
    refused(status, "memory", DODIFF_OUT_OF_MEMORY);
    REQUIRE((op == nullptr && inputs == nullptr && dodiff_handle_count() == handles));
  }
  CHECK(granted > 1);
  CHECK(Session::text(s.keep(op)) == "exp");
  CHECK(s.names(s.keep(inputs)) == Names{"x"});
}

TEST_CASE("a steady call from C allocates nothing") {
  Session s;
  dodiff_variable* x = s.input("x", {2});
  dodiff_function* function = s.compile({x}, {s.op("exp", {x})});
  dodiff_tensor* input = s.tensor({2}, {0, 0});
  dodiff_tensor* into = s.tensor({2}, {0, 0});
  const auto call = [&] {
    dodiff_tensor* output = nullptr;
    ok(dodiff_function_run(function, &input, 1, &output, 1));
    ok(dodiff_release(output));
    ok(dodiff_function_run_into(function, &input, 1, &into, 1));
  };
  call();
  const std::size_t before = allocations().count;
  for (int i = 0; i < 10; ++i) call();
  const std::size_t after = allocations().count;
  CHECK(after == before);
  CHECK(Session::numbers(into) == Numbers{1, 1});
}

}  // namespace dodiff::testing
