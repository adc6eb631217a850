#include "kernels/normalize/softmax.hpp"

#include <algorithm>
#include <array>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/elementwise/chain.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize/softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"
#include "kernels/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// The tensors that hold a line, each at the line's first element, and where the values that go with it are.
template <class T>
struct Operands {
  const T* x;
  const T* gradient;
  T* y;
  std::int64_t index;  // of the first line, among all
  const KernelCall* call;
  DType class_dtype;

  std::int64_t class_of(std::int64_t line, std::int64_t classes) const {
    const std::int64_t at = index + line;
    std::int64_t label = 0;
    if (class_dtype == int64) {
      label = call->input<std::int64_t>(1)[at];
    } else {
      const std::byte* source = call->input<std::byte>(1) + static_cast<std::size_t>(at) * size_of(class_dtype);
      convert_elements(class_dtype, source, int64, &label, 1);
    }
    if (label < 0 || label >= classes)
      fail(ErrorKind::out_of_range, "label {} at position {} is out of range for {} classes", label, at, classes);
    return label;
  }
};

// What to subtract from a line before exponentiating it: its greatest element, if that is finite.
template <class T, class Line>
HWY_INLINE Vector<T> shift_of(Line line, const T* x) {
  const Vector<T> greatest = line.greatest(x);
  return hn::IfThenElseZero(hn::IsFinite(greatest), greatest);
}

// The exponentials add up to 0 only if the whole line is masked. Replacing that total with 1 avoids NaN.
template <class T>
HWY_INLINE Vector<T> unless_masked(Vector<T> total) {
  return hn::IfThenElse(total == splat<T>(0), splat<T>(1), total);
}

// Writes exp(x - shift) to y, which may be x, and returns the reciprocal of their sum.
template <class T, class Line>
HWY_INLINE Vector<T> write_exponentials(Line line, const T* x, T* y) {
  const Vector<T> shift = shift_of(line, x);
  const Vector<T> total = line.sum([&](auto at) HWY_ATTR {
    const Vector<T> term = vector_exp<T>(at.read(x) - shift);
    at.write(term, y);
    return term;
  });
  return splat<T>(1) / unless_masked<T>(total);
}

template <class T, class Line>
HWY_INLINE Vector<T> log_of_total(Line line, const T* x, Vector<T> shift) {
  return vector_log<T>(unless_masked<T>(line.sum([&](auto at) HWY_ATTR { return vector_exp<T>(at.read(x) - shift); })));
}

template <class T, class Line>
HWY_FLATTEN void softmax(Line line, const Operands<T>& operands) {
  T* y = operands.y;
  const Vector<T> factor = write_exponentials(line, operands.x, y);
  line.each([&](auto at) HWY_ATTR { at.write(at.read(y) * factor, y); });
}

template <class T, class Line>
HWY_FLATTEN void softmax_bp(Line line, const Operands<T>& operands) {
  const T* result = operands.x;
  const T* gradient = operands.gradient;
  T* y = operands.y;
  const Vector<T> mean =
      line.sum([&](auto at) HWY_ATTR { return vector_chain<T>(at.read(gradient), at.read(result)); });
  line.each([&](auto at) HWY_ATTR { at.write(vector_chain<T>(at.read(gradient) - mean, at.read(result)), y); });
}

template <class T, class Line>
HWY_FLATTEN void log_softmax(Line line, const Operands<T>& operands) {
  const T* x = operands.x;
  T* y = operands.y;
  const Vector<T> shift = shift_of(line, x);
  const Vector<T> logarithm = log_of_total(line, x, shift);
  line.each([&](auto at) HWY_ATTR { at.write((at.read(x) - shift) - logarithm, y); });
}

template <class T, class Line>
HWY_FLATTEN void log_softmax_bp(Line line, const Operands<T>& operands) {
  const T* result = operands.x;
  const T* gradient = operands.gradient;
  T* y = operands.y;
  const Vector<T> total = line.sum([&](auto at) HWY_ATTR { return at.read(gradient); });
  line.each([&](auto at)
                HWY_ATTR { at.write(at.read(gradient) - vector_chain<T>(total, vector_exp<T>(at.read(result))), y); });
}

template <class T, class Line>
HWY_FLATTEN void cross_entropy(Line line, const Operands<T>& operands) {
  T chosen[kLanes<T>] = {};
  for (std::int64_t k = 0; k < line.count; ++k)
    chosen[k] = operands.x[operands.class_of(k, line.length) * line.stride + k];
  const Vector<T> shift = shift_of(line, operands.x);
  const Vector<T> logarithm = log_of_total(line, operands.x, shift);
  store_first(logarithm - (load(chosen) - shift), operands.call->template output<T>() + operands.index, line.count);
}

template <class T, class Line>
HWY_FLATTEN void cross_entropy_bp(Line line, const Operands<T>& operands) {
  T* y = operands.y;
  const T* gradients = operands.call->template input<T>(2) + operands.index;
  const Vector<T> gradient = line.count == 1 ? splat(*gradients) : load_first(gradients, line.count);
  const Vector<T> factor = write_exponentials(line, operands.x, y);
  T factors[kLanes<T>];
  store(factor, factors);
  T* chosen[kLanes<T>] = {};
  T slopes[kLanes<T>] = {};
  for (std::int64_t k = 0; k < line.count; ++k) {
    chosen[k] = y + operands.class_of(k, line.length) * line.stride + k;
    const T error = *chosen[k] * factors[k] - 1;
    slopes[k] = scalar_chain(gradients[k], error);
  }
  line.each([&](auto at) HWY_ATTR { at.write(vector_chain<T>(gradient, at.read(y) * factor), y); });
  for (std::int64_t k = 0; k < line.count; ++k) *chosen[k] = slopes[k];
}

template <class T, class Line>
auto formula_for(SoftmaxOp op) {
  switch (op) {
    case SoftmaxOp::softmax: return softmax<T, Line>;
    case SoftmaxOp::softmax_bp: return softmax_bp<T, Line>;
    case SoftmaxOp::log_softmax: return log_softmax<T, Line>;
    case SoftmaxOp::log_softmax_bp: return log_softmax_bp<T, Line>;
    case SoftmaxOp::cross_entropy: return cross_entropy<T, Line>;
    default: return cross_entropy_bp<T, Line>;
  }
}

// Runs a formula on every line. Long contiguous lines are Rows. The rest are Columns, in place where they fill whole
// vectors, and otherwise copied side by side into scratch.
template <class T>
class LineKernel {
 public:
  LineKernel(SoftmaxOp op, const AroundAxis& around, DType class_dtype)
      : around_(around),
        class_dtype_(class_dtype),
        reads_gradient_(op == SoftmaxOp::softmax_bp || op == SoftmaxOp::log_softmax_bp),
        writes_lines_(op != SoftmaxOp::cross_entropy),
        as_rows_(around.inner == 1 && (around.size >= 3 * kLanes<T> || around.outer < kLanes<T>)),
        width_(around.inner == 1 && !as_rows_ ? kShortRows : kLanes<T>),
        row_(formula_for<T, Row<T>>(op)),
        columns_(formula_for<T, Columns<T>>(op)),
        blocks_(
            around.outer * around.inner,
            static_cast<double>(around.outer * around.inner) * (5 + static_cast<double>(around.size * sizeof(T)) / 8),
            as_rows_ ? 1 : kLanes<T>) {}

  bool parallel() const { return blocks_.parallel(); }
  std::size_t scratch_bytes() const {
    const bool copies = !as_rows_ && (around_.inner == 1 || around_.inner % kLanes<T> != 0);
    return copies ? memory_for(2 * around_.size * width_, sizeof(T)) : 0;
  }

  void operator()(const KernelCall& call) const {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* scratch) {
      run(call, blocks_.begin(block), blocks_.end(block), reinterpret_cast<T*>(scratch));
    });
  }

 private:
  static constexpr std::int64_t kShortRows = 64;

  Operands<T> operands_at(const KernelCall& call, std::int64_t line, std::int64_t offset) const {
    return {call.input<T>(0) + offset,
            reads_gradient_ ? call.input<T>(1) + offset : nullptr,
            writes_lines_ ? call.output<T>() + offset : nullptr,
            line,
            &call,
            class_dtype_};
  }

  void run(const KernelCall& call, std::int64_t line, std::int64_t end, T* scratch) const {
    const auto [outer, size, inner] = around_;
    while (line < end) {
      if (as_rows_) {
        row_({size}, operands_at(call, line, line * size));
        ++line;
        continue;
      }
      const Operands<T> operands = operands_at(call, line, line / inner * size * inner + line % inner);
      const std::int64_t count = std::min({width_, end - line, inner == 1 ? width_ : inner - line % inner});
      if (inner > 1 && count == kLanes<T>) {
        columns_({size, inner}, operands);
      } else {
        run_copied(operands, count, scratch);
      }
      line += count;
    }
  }

  void run_copied(const Operands<T>& operands, std::int64_t count, T* scratch) const {
    const auto [outer, size, inner] = around_;
    const std::int64_t spacing = inner == 1 ? size : 1;
    T* gradients = scratch + size * width_;
    if (count % kLanes<T> != 0) std::fill_n(scratch, 2 * size * width_, T{0});
    copy_(operands.x, scratch, {size, inner, width_}, {count, spacing, 1});
    if (reads_gradient_) copy_(operands.gradient, gradients, {size, inner, width_}, {count, spacing, 1});
    for (std::int64_t k = 0; k < count; k += kLanes<T>) {
      columns_({size, width_, std::min(kLanes<T>, count - k)},
               {scratch + k, gradients + k, scratch + k, operands.index + k, operands.call, class_dtype_});
    }
    if (!writes_lines_) return;
    if (inner == 1) {
      copy_(scratch, operands.y, {count, 1, size}, {size, width_, 1});
    } else {
      copy_(scratch, operands.y, {size, width_, inner}, {count, 1, 1});
    }
  }

  AroundAxis around_;
  DType class_dtype_;
  bool reads_gradient_;
  bool writes_lines_;
  bool as_rows_;
  std::int64_t width_;
  void (*row_)(Row<T>, const Operands<T>&);
  void (*columns_)(Columns<T>, const Operands<T>&);
  StridedCopy::MatrixCopy copy_ = matrix_copy(sizeof(T));
  Blocks blocks_;
};

Kernel bind_softmax(SoftmaxOp op, DType dtype, const AroundAxis& around, DType class_dtype) {
  return with_real(dtype, [&]<class T>(T) -> Kernel {
    const LineKernel<T> kernel(op, around, class_dtype);
    return {.run = kernel, .scratch_bytes = kernel.scratch_bytes(), .parallel = kernel.parallel()};
  });
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bind_softmax);

Kernel softmax(SoftmaxOp op, DType dtype, const AroundAxis& around, DType class_dtype) {
  return HWY_DYNAMIC_DISPATCH(bind_softmax)(op, dtype, around, class_dtype);
}

}  // namespace dodiff::kernels
#endif
