#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dodiff/dodiff.h"
#include "support/catch.hpp"

namespace dodiff::testing {

using Counts = std::vector<std::int64_t>;
using Numbers = std::vector<double>;
using Names = std::vector<std::string>;
using Handles = std::vector<dodiff_variable*>;

// Throws the message unless the status is DODIFF_OK.
void ok(dodiff_status status);
// Checks that the call failed in this way, and that its message holds `text`.
void refused(dodiff_status status, const std::string& text, dodiff_status expected = DODIFF_INVALID_ARGUMENT);

// A test's graph and handles. At its end it releases them, and checks that no others are left.
class Session {
 public:
  Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Calls a function whose last parameter is its result.
  template <class Result, class Function, class... Arguments>
  static Result ask(Function function, Arguments... arguments) {
    Result result{};
    ok(function(arguments..., &result));
    return result;
  }
  // The same for a handle, which the session keeps.
  template <class Type, class Function, class... Arguments>
  Type* make(Function function, Arguments... arguments) {
    return keep(ask<Type*>(function, arguments...));
  }
  template <class Type>
  Type* keep(Type* handle) {
    kept_.push_back(handle);
    return handle;
  }

  // These have the type float64. A size of -1 is "batch".
  dodiff_tensor* tensor(const Counts& sizes, const Numbers& values);
  dodiff_variable* input(const char* name, const Counts& sizes);
  dodiff_variable* parameter(const char* name, const Counts& sizes, const Numbers& values);

  dodiff_variable* literal(double number) { return make<dodiff_variable>(dodiff_literal, number); }
  dodiff_options* options() { return make<dodiff_options>(dodiff_options_create); }
  dodiff_options* integer_option(const char* name, std::int64_t value);
  dodiff_variable* op(const char* name, const Handles& inputs, dodiff_options* attributes = nullptr);
  dodiff_variable* grad(dodiff_variable* y, dodiff_variable* x, dodiff_variable* cotangent = nullptr);
  dodiff_function* compile(const Handles& inputs, const Handles& outputs, dodiff_updates* updates = nullptr,
                           dodiff_options* settings = nullptr);
  // The first of `output_count` outputs.
  Numbers run(dodiff_function* function, const std::vector<dodiff_tensor*>& inputs = {}, int output_count = 1);
  // For a variable that needs no input.
  Numbers evaluate(dodiff_variable* variable) { return run(compile({}, {variable})); }

  Handles variables(dodiff_list* list);
  Names texts(dodiff_list* list);
  Names names(dodiff_list* variable_list);
  static std::string text(dodiff_text* handle);
  static Counts shape(dodiff_tensor* handle);
  static Numbers numbers(dodiff_tensor* handle);

  dodiff_graph* graph = nullptr;

 private:
  std::int64_t earlier_handles_ = dodiff_handle_count();
  std::vector<void*> kept_;
};

}  // namespace dodiff::testing
