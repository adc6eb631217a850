#include "support/close.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <ostream>

#include "base/message.hpp"

namespace dodiff::testing {
namespace {

double usual_tolerance(DType dtype) {
  switch (dtype) {
    case bfloat16: return 3e-2;
    case float16: return 4e-3;
    case float32: return 2e-5;
    default: return 1e-11;
  }
}

// Of a sample of the finite elements.
double median_size(const Tensor& tensor) {
  const Tensor reals = tensor.cast(float64);
  const Elements<double> values = reals.values<double>();
  std::vector<double> sizes;
  for (std::size_t index = 0; index < values.size(); index += 1 + (values.size() / 101)) {
    if (std::isfinite(values[index])) sizes.push_back(std::abs(values[index]));
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

Verdict differs_at(const Tensor& actual, const Tensor& expected, std::int64_t element, const std::string& how) {
  const auto text = [element](const Tensor& tensor) {
    return to_string(tensor.reshaped({tensor.element_count()}).rows(element, element + 1).reshaped({}));
  };
  Sizes index = actual.shape();
  std::int64_t rest = element;
  for (std::size_t axis = index.size(); axis-- > 0;) {
    index[axis] = rest % actual.shape()[axis];
    rest /= actual.shape()[axis];
  }
  return {message("element {} of {} is {}, not {} ({})", index, actual.shape(), text(actual), text(expected), how)};
}

Verdict compare(const Tensor& actual, const Tensor& expected, double tolerance, double least_size) {
  if (actual.type() != expected.type() || !is_floating(actual.dtype())) return same_bits(actual, expected);
  if (identical(actual, expected)) return {};
  const Tensor actual_reals = actual.cast(float64);
  const Tensor expected_reals = expected.cast(float64);
  const double* got = actual_reals.data<double>();
  const double* wanted = expected_reals.data<double>();
  double worst = 0;
  std::int64_t worst_element = 0;
  std::int64_t wrong = 0;
  for (std::int64_t element = 0, count = actual.element_count(); element < count; ++element) {
    if (got[element] == wanted[element] || (std::isnan(got[element]) && std::isnan(wanted[element]))) continue;
    double error = std::abs(got[element] - wanted[element]) / std::max(least_size, std::abs(wanted[element]));
    if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
    if (error > tolerance) ++wrong;
    if (error > worst) {
      worst = error;
      worst_element = element;
    }
  }
  if (wrong == 0) return {};
  return differs_at(actual, expected, worst_element, message("error {} > {}; {} are wrong", worst, tolerance, wrong));
}

Verdict each(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
             const std::function<Verdict(const Tensor&, const Tensor&)>& check) {
  if (actual.size() != expected.size()) return {message("{} tensors, not {}", actual.size(), expected.size())};
  for (std::size_t index = 0; index < actual.size(); ++index) {
    const Verdict verdict = check(actual[index], expected[index]);
    if (!verdict) return {message("tensor {} of {}: {}", index, actual.size(), verdict.reason)};
  }
  return {};
}

Verdict compare_in(DType precision, const Tensor& actual, const Tensor& expected) {
  const double tolerance = std::max(usual_tolerance(precision), usual_tolerance(expected.dtype()));
  return compare(actual, expected, tolerance, std::max(1.0, median_size(expected)));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Verdict& verdict) {
  return stream << (verdict ? "they agree" : verdict.reason);
}

Verdict close(const Tensor& actual, const Tensor& expected, double tolerance) {
  return compare(actual, expected, tolerance, 1);
}

Verdict close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance) {
  return each(actual, expected, [=](const Tensor& a, const Tensor& b) { return close(a, b, tolerance); });
}

Verdict close(const Tensor& actual, const Tensor& expected) { return compare_in(float64, actual, expected); }

Verdict close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, DType precision) {
  return each(actual, expected, [=](const Tensor& a, const Tensor& b) { return compare_in(precision, a, b); });
}

Verdict same_bits(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return {message("the type is {}, not {}", actual.type(), expected.type())};
  if (identical(actual, expected)) return {};
  const auto* got = static_cast<const char*>(actual.bytes());
  const char* first = std::mismatch(got, got + actual.byte_count(), static_cast<const char*>(expected.bytes())).first;
  return differs_at(actual, expected, (first - got) / static_cast<std::int64_t>(size_of(actual.dtype())),
                    "the first that differs");
}

Verdict same_bits(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  return each(actual, expected, [](const Tensor& a, const Tensor& b) { return same_bits(a, b); });
}

}  // namespace dodiff::testing
