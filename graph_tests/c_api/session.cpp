#include "c_api/session.hpp"

#include <functional>
#include <numeric>
#include <stdexcept>

namespace dodiff::testing {

void ok(dodiff_status status) {
  if (status != DODIFF_OK) throw std::runtime_error(dodiff_error_message());
}

void refused(dodiff_status status, const std::string& text, dodiff_status expected) {
  INFO(text);
  CHECK(status == expected);
  CHECK_THAT(dodiff_error_message(), says(text));
}

Session::Session() { graph = make<dodiff_graph>(dodiff_graph_create); }

Session::~Session() {
  for (void* handle : kept_) CHECK(dodiff_release(handle) == DODIFF_OK);
  CHECK(dodiff_handle_count() == earlier_handles_);
}

dodiff_tensor* Session::tensor(const Counts& sizes, const Numbers& values) {
  return make<dodiff_tensor>(dodiff_tensor_create, DODIFF_FLOAT64, sizes.data(), std::ssize(sizes), values.data(),
                             8 * std::ssize(values));
}

dodiff_variable* Session::input(const char* name, const Counts& sizes) {
  std::vector<const char*> size_names(sizes.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) size_names[axis] = sizes[axis] < 0 ? "batch" : nullptr;
  return make<dodiff_variable>(dodiff_placeholder, graph, name, DODIFF_FLOAT64, sizes.data(), size_names.data(),
                               std::ssize(sizes));
}

dodiff_variable* Session::parameter(const char* name, const Counts& sizes, const Numbers& values) {
  return make<dodiff_variable>(dodiff_parameter, graph, name, tensor(sizes, values));
}

dodiff_options* Session::integer_option(const char* name, std::int64_t value) {
  dodiff_options* one = options();
  ok(dodiff_options_set_integer(one, name, value));
  return one;
}

dodiff_variable* Session::op(const char* name, const Handles& inputs, dodiff_options* attributes) {
  return make<dodiff_variable>(dodiff_apply_op, graph, name, inputs.data(), std::ssize(inputs), attributes);
}

dodiff_variable* Session::grad(dodiff_variable* y, dodiff_variable* x, dodiff_variable* cotangent) {
  return make<dodiff_variable>(dodiff_grad, y, &x, 1, cotangent);
}

dodiff_function* Session::compile(const Handles& inputs, const Handles& outputs, dodiff_updates* updates,
                                  dodiff_options* settings) {
  return make<dodiff_function>(dodiff_compile, inputs.data(), std::ssize(inputs), outputs.data(), std::ssize(outputs),
                               updates, settings);
}

Numbers Session::run(dodiff_function* function, const std::vector<dodiff_tensor*>& inputs, int output_count) {
  std::vector<dodiff_tensor*> outputs(output_count);
  ok(dodiff_function_run(function, inputs.data(), std::ssize(inputs), outputs.data(), output_count));
  kept_.insert(kept_.end(), outputs.begin(), outputs.end());
  return outputs.empty() ? Numbers() : numbers(outputs[0]);
}

Handles Session::variables(dodiff_list* list) {
  Handles all(ask<std::int64_t>(dodiff_list_size, list));
  for (std::int64_t i = 0; dodiff_variable*& item : all) item = make<dodiff_variable>(dodiff_list_variable, list, i++);
  return all;
}

Names Session::texts(dodiff_list* list) {
  Names all(ask<std::int64_t>(dodiff_list_size, list));
  for (std::int64_t i = 0; std::string& item : all) item = text(make<dodiff_text>(dodiff_list_text, list, i++));
  return all;
}

Names Session::names(dodiff_list* variable_list) {
  const Handles items = variables(variable_list);
  Names all(items.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = text(make<dodiff_text>(dodiff_variable_name, items[i]));
  return all;
}

std::string Session::text(dodiff_text* handle) {
  const char* data = nullptr;
  const auto length = ask<std::int64_t>(dodiff_text_data, handle, &data);
  CHECK(data[length] == '\0');
  return {data, data + length};
}

Counts Session::shape(dodiff_tensor* handle) {
  const std::int64_t* sizes = nullptr;
  const auto rank = ask<std::int64_t>(dodiff_tensor_shape, handle, &sizes);
  return {sizes, sizes + rank};
}

Numbers Session::numbers(dodiff_tensor* handle) {
  const Counts sizes = shape(handle);
  Numbers all(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies()));
  ok(dodiff_tensor_read(handle, DODIFF_FLOAT64, all.data(), 8 * std::ssize(all)));
  return all;
}

}  // namespace dodiff::testing
