#include "c_api/call.hpp"
#include "dodiff/grad.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

dodiff_status dodiff_grad(dodiff_variable* y, dodiff_variable* const* xs, int64_t x_count, dodiff_variable* cotangent,
                          dodiff_variable** gradients) {
  return give_all(__func__, gradients, x_count, [&] {
    return grad(get(y, "y"), variables_of(xs, x_count, "xs"),
                cotangent == nullptr ? Variable() : get(cotangent, "cotangent"));
  });
}

dodiff_status dodiff_vjp(dodiff_variable* const* ys, int64_t y_count, dodiff_variable* const* xs, int64_t x_count,
                         dodiff_variable* const* cotangents, dodiff_variable** products) {
  return give_all(__func__, products, x_count, [&] {
    return vjp(variables_of(ys, y_count, "ys"), variables_of(xs, x_count, "xs"),
               variables_of(cotangents, y_count, "cotangents"));
  });
}

dodiff_status dodiff_jvp(dodiff_variable* const* ys, int64_t y_count, dodiff_variable* const* xs, int64_t x_count,
                         dodiff_variable* const* tangents, dodiff_variable** products) {
  return give_all(__func__, products, y_count, [&] {
    return jvp(variables_of(ys, y_count, "ys"), variables_of(xs, x_count, "xs"),
               variables_of(tangents, x_count, "tangents"));
  });
}

dodiff_status dodiff_jacobian(dodiff_variable* y, dodiff_variable* x, dodiff_variable** jacobian) {
  return give(__func__, jacobian, [&] { return dodiff::jacobian(get(y, "y"), get(x, "x")); });
}

dodiff_status dodiff_hessian(dodiff_variable* y, dodiff_variable* x, dodiff_variable** hessian) {
  return give(__func__, hessian, [&] { return dodiff::hessian(get(y, "y"), get(x, "x")); });
}
