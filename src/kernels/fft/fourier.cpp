#include "kernels/fft/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "base/elements.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/fft/butterflies.hpp"

namespace dodiff::kernels {
namespace {

// Whose product is `length`, unless that has a larger prime factor.
std::vector<int> radices_of(std::int64_t length) {
  std::vector<int> radices;
  for (const int radix : {4, 5, 3, 2}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  if (length > 1) radices.clear();
  return radices;
}

bool is_smooth(std::int64_t length) { return length == 1 || !radices_of(length).empty(); }

// exp(-2 pi i k / count), exact at the quarters.
std::complex<double> root(std::int64_t k, std::int64_t count) {
  std::complex<double> result =
      std::polar(1.0, -std::numbers::pi / 2 * static_cast<double>(4 * k % count) / static_cast<double>(count));
  for (std::int64_t quarter = 4 * k / count; quarter > 0; --quarter) result = {result.imag(), -result.real()};
  return result;
}

// The passes of a transform whose length has no prime factor above 5.
template <class T>
class Passes {
 public:
  explicit Passes(std::int64_t length) : radices_(radices_of(length)) {
    // A length beyond any memory fails here at once, and not after filling what there is.
    roots_.reserve(static_cast<std::size_t>(length));
    for (std::int64_t k = 0; k < length; ++k) roots_.emplace_back(root(k, length));
  }
  std::int64_t length() const { return std::ssize(roots_); }

  // It may exchange the two buffers.
  void run(const Butterflies<T>& loops, Lines<T>& lines, Lines<T>& spare) const {
    std::int64_t done = 1;
    for (const int radix : radices_) {
      loops.pass(lines, spare, length(), done, radix, roots_.data());
      std::swap(lines, spare);
      done *= radix;
    }
  }

 private:
  std::vector<int> radices_;
  std::vector<std::complex<T>> roots_;
};

// The transform of such a length. So that a line on its own fills vectors too, it is read as a matrix, whose columns
// and then rows are transformed side by side.
template <class T>
class SmoothTransform {
 public:
  SmoothTransform(std::int64_t length, bool alone)
      : across_(alone && length >= kColumns * kColumns && length % kColumns == 0 ? kColumns : 1),
        down_(length / across_.length()) {
    for (std::int64_t k = 0; across_.length() > 1 && k < length; ++k) {
      const std::complex<T> turn(root(k / kColumns * (k % kColumns), length));
      cosines_.push_back(turn.real());
      sines_.push_back(turn.imag());
    }
  }
  std::int64_t length() const { return across_.length() * down_.length(); }

  // It may exchange the two buffers.
  void run(Lines<T>& lines, Lines<T>& spare, bool inverse) const {
    const auto swap_parts = [&] {
      lines = lines.swapped();
      spare = spare.swapped();
    };
    if (inverse) swap_parts();
    if (cosines_.empty()) {
      down_.run(loops, lines, spare);
    } else {
      run_as_matrix(lines, spare);
    }
    if (inverse) swap_parts();
  }

  Butterflies<T> loops = butterflies(T{});

 private:
  static constexpr std::int64_t kColumns = 16;

  void run_as_matrix(Lines<T>& lines, Lines<T>& spare) const {
    const auto regroup = [&](std::int64_t count) { lines.count = lines.pitch = spare.count = spare.pitch = count; };
    const std::int64_t rows = down_.length();
    regroup(kColumns);
    down_.run(loops, lines, spare);
    loops.multiply_each(lines, cosines_.data(), sines_.data(), length());
    for (const auto part : {&Lines<T>::real, &Lines<T>::imaginary}) {
      copy_(lines.*part, spare.*part, {kColumns, 1, rows}, {rows, kColumns, 1});
    }
    std::swap(lines, spare);
    regroup(rows);
    across_.run(loops, lines, spare);
    regroup(1);
  }

  Passes<T> across_;
  Passes<T> down_;
  std::vector<T> cosines_;
  std::vector<T> sines_;
  StridedCopy::MatrixCopy copy_ = matrix_copy(sizeof(T));
};

// The smooth length at which a transform of `length` is done.
std::int64_t working_length(std::int64_t length) {
  if (is_smooth(length)) return length;
  std::int64_t power = 1;
  while (power < 2 * length - 1) power *= 2;
  for (const std::int64_t eighths : {5, 6}) {
    if (power / 8 * eighths >= 2 * length - 1) return power / 8 * eighths;
  }
  return power;
}

// Any other length is done by Bluestein's algorithm, as a convolution with a chirp at a smooth length.
template <class T>
class Transform {
 public:
  Transform(std::int64_t length, bool alone) : smooth_(working_length(length), alone) {
    const std::int64_t padded = smooth_.length();
    if (padded == length) return;
    std::vector<double> memory(4 * static_cast<std::size_t>(padded));
    Lines<double> filter{memory.data(), memory.data() + padded, 1, 1};
    Lines<double> spare{memory.data() + 2 * padded, memory.data() + 3 * padded, 1, 1};
    for (std::int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
      const std::complex<double> chirp = root(square, 2 * length);
      chirp_.emplace_back(chirp);
      filter.real[k] = filter.real[(padded - k) % padded] = chirp.real() / static_cast<double>(padded);
      filter.imaginary[k] = filter.imaginary[(padded - k) % padded] = -chirp.imag() / static_cast<double>(padded);
    }
    SmoothTransform<double>(padded, false).run(filter, spare, false);
    for (std::int64_t k = 0; k < padded; ++k)
      filter_.emplace_back(static_cast<T>(filter.real[k]), static_cast<T>(filter.imaginary[k]));
  }

  // How many elements a line needs room for.
  std::int64_t room() const { return smooth_.length(); }
  const Butterflies<T>& loops() const { return smooth_.loops; }

  void run(Lines<T>& lines, Lines<T>& spare, bool inverse) const {
    if (chirp_.empty()) {
      smooth_.run(lines, spare, inverse);
      return;
    }
    const auto multiply = [&](const std::vector<std::complex<T>>& factors) {
      loops().multiply(inverse ? lines.swapped() : lines, factors.data(), std::ssize(factors));
    };
    multiply(chirp_);
    smooth_.run(lines, spare, inverse);
    multiply(filter_);
    smooth_.run(lines, spare, !inverse);
    multiply(chirp_);
  }

 private:
  SmoothTransform<T> smooth_;
  std::vector<std::complex<T>> chirp_;
  std::vector<std::complex<T>> filter_;
};

// Moves groups of neighbouring lines between the tensors and scratch memory, and transforms them there.
template <class T>
class Groups {
 public:
  explicit Groups(const Fourier& problem)
      : problem_(problem),
        run_(problem.input.inner > 1 ? problem.input.inner : problem.input.outer),
        width_(width_for(run_, working_length(problem.length))),
        transform_(problem.length, width_ == 1) {}

  std::int64_t count() const { return problem_.input.outer * problem_.input.inner / run_ * ceil_divide(run_, width_); }
  std::int64_t elements() const { return width_ * transform_.room(); }

  void run(const KernelCall& call, std::int64_t group, T* scratch) const {
    const std::int64_t first = group % ceil_divide(run_, width_) * width_;
    const std::int64_t line = group / ceil_divide(run_, width_) * run_ + first;
    Lines<T> lines = lines_in(scratch, std::min(width_, run_ - first));
    Lines<T> spare = lines_in(scratch + 2 * elements(), lines.count);
    const std::int64_t read = std::min(problem_.input.size, problem_.length);
    if (problem_.real_input || read < transform_.room())
      std::fill_n(scratch, 2 * lines.count * transform_.room(), T{0});
    for_each_part(lines, line, problem_.input.size, problem_.real_input,
                  [&](T* part, std::int64_t offset, Axis along, Axis across) {
                    copy_(call.input<T>(0) + offset, part, along, across);
                  });
    transform_.run(lines, spare, problem_.inverse);
    if (problem_.scale != 1)
      transform_.loops().scale(lines.real, 2 * lines.count * transform_.room(), static_cast<T>(problem_.scale));
    for_each_part(lines, line, problem_.count, problem_.real_output,
                  [&](const T* part, std::int64_t offset, Axis along, Axis across) {
                    const Axis back_along{along.size, along.target, along.source};
                    const Axis back_across{across.size, across.target, across.source};
                    const bool by_lines = problem_.input.inner == 1;
                    copy_(part, call.output<T>() + offset, by_lines ? back_across : back_along,
                          by_lines ? back_along : back_across);
                  });
  }

 private:
  using Axis = StridedCopy::Axis;
  static constexpr std::int64_t kBytes = sizeof(T);
  static constexpr std::int64_t kVectorBytes = 64;
  static constexpr std::int64_t kCacheBytes = 2 << 20;

  // Long lines go one by one unless they are many enough to fill half a vector, and fit in cache together.
  static std::int64_t width_for(std::int64_t lines, std::int64_t length) {
    constexpr std::int64_t kLong = 256;
    const std::int64_t width = std::min({lines, kVectorBytes / kBytes, kCacheBytes / (4 * length * kBytes)});
    return width * kBytes * 2 < kVectorBytes && length >= kLong ? 1 : width;
  }

  // Enough lines fill vectors by themselves, and their parts alternate as in the tensors. Few are kept in two planes.
  Lines<T> lines_in(T* memory, std::int64_t count) const {
    if (count * kBytes * 2 >= kVectorBytes) return {memory, memory + count, 2 * count, count};
    return {memory, memory + count * transform_.room(), count, count};
  }

  // Calls `visit` for each matrix that lies in both places, with its strides from the tensor to the scratch memory.
  template <class Visit>
  void for_each_part(const Lines<T>& lines, std::int64_t line, std::int64_t size, bool is_real,
                     const Visit& visit) const {
    const std::int64_t inner = problem_.input.inner;
    const std::int64_t parts = is_real ? 1 : 2;
    const std::int64_t offset = (line / inner * size * inner + line % inner) * parts;
    const Axis along{std::min(size, problem_.length), inner * parts, lines.pitch};
    const Axis across{lines.count, inner > 1 ? parts : size * parts, 1};
    if (!is_real && inner == 1 && lines.pitch > lines.count) {
      visit(lines.real, offset, Axis{2 * along.size, 1, lines.count}, across);
      return;
    }
    visit(lines.real, offset, along, across);
    if (!is_real) visit(lines.imaginary, offset + 1, along, across);
  }

  Fourier problem_;
  // How many lines in a row are evenly spaced, and how many of them make a group.
  std::int64_t run_;
  std::int64_t width_;
  Transform<T> transform_;
  StridedCopy::MatrixCopy copy_ = matrix_copy(sizeof(T));
};

template <class T>
Kernel bind(const Fourier& problem, std::size_t result_bytes) {
  const Groups<T> groups(problem);
  const double flops = 5 * static_cast<double>(groups.count() * groups.elements()) * std::log2(problem.length + 1);
  const Blocks blocks(groups.count(), flops / 30);
  const auto run = [=](const KernelCall& call) {
    if (problem.count > problem.length) std::fill_n(call.output<std::byte>(), result_bytes, std::byte{});
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* scratch) {
      for (std::int64_t group = blocks.begin(block); group < blocks.end(block); ++group)
        groups.run(call, group, reinterpret_cast<T*>(scratch));
    });
  };
  return {.run = run,
          .scratch_bytes = memory_for(4 * groups.elements(), sizeof(T)),
          .parallel = blocks.parallel(),
          .flops = flops};
}

}  // namespace

Kernel fourier_transform(const Fourier& problem) {
  const std::size_t bytes = byte_count(
      {problem.dtype, {problem.input.outer, problem.count, problem.input.inner, problem.real_output ? 1 : 2}});
  if (std::min(problem.input.size, problem.length) == 0) {
    return {.run = [bytes](const KernelCall& call) { std::fill_n(call.output<std::byte>(), bytes, std::byte{}); }};
  }
  return with_real(problem.dtype, [&]<class T>(T) { return bind<T>(problem, bytes); });
}

}  // namespace dodiff::kernels
