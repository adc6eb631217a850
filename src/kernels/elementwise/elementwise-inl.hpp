// The one vectorised Loop::Function, which applies a function of vectors to its operands.
#if defined(DODIFF_KERNELS_ELEMENTWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_ELEMENTWISE_INL
#undef DODIFF_KERNELS_ELEMENTWISE_INL
#else
#define DODIFF_KERNELS_ELEMENTWISE_INL
#endif

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "kernels/common/reals-inl.hpp"
#include "kernels/elementwise/elementwise.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

// Moves elements of type Stored to and from the lanes of a Vector<T>. A bool is a lane of a Mask<T>.
template <class T, class Stored>
struct Lanes {
  using Bytes = hn::Rebind<std::uint8_t, Tag<T>>;
  using Narrow = hn::Rebind<float, Tag<T>>;

  static HWY_INLINE auto read(const Stored* source) {
    if constexpr (std::is_same_v<Stored, T>) {
      return load(source);
    } else if constexpr (std::is_same_v<Stored, float>) {
      return hn::PromoteTo(Tag<T>(), hn::LoadU(Narrow(), source));
    } else {
      const auto bytes = hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(source));
      const auto words = hn::PromoteTo(hn::Rebind<std::uint32_t, Tag<T>>(), bytes);
      if constexpr (sizeof(T) == 4) {
        return hn::RebindMask(Tag<T>(), words == splat<Bits<T>>(1));
      } else {
        return hn::RebindMask(Tag<T>(), hn::PromoteTo(Tag<Bits<T>>(), words) == splat<Bits<T>>(1));
      }
    }
  }

  template <class Value>
  static HWY_INLINE void write(Value value, Stored* target) {
    if constexpr (std::is_same_v<Stored, T>) {
      store(value, target);
    } else if constexpr (std::is_same_v<Stored, float> && kLanes<T> == 1) {
      *target = static_cast<float>(hn::GetLane(value));  // the fallback's DemoteTo saturates instead of overflowing
    } else if constexpr (std::is_same_v<Stored, float>) {
      hn::StoreU(hn::DemoteTo(Narrow(), value), Narrow(), target);
    } else {
      const auto ones = hn::IfThenElseZero(hn::RebindMask(Tag<Bits<T>>(), value), splat<Bits<T>>(1));
      hn::StoreU(hn::TruncateTo(Bytes(), ones), Bytes(), reinterpret_cast<std::uint8_t*>(target));
    }
  }

  // `count` is from 1 to kLanes.
  static HWY_INLINE auto read_first(const Stored* source, std::int64_t count) {
    if constexpr (std::is_same_v<Stored, T>) {
      return load_first(source, count);
    } else {
      std::array<Stored, kLanes<T>> lanes{};
      std::copy_n(source, count, lanes.data());
      return read(lanes.data());
    }
  }

  template <class Value>
  static HWY_INLINE void write_first(Value value, Stored* target, std::int64_t count) {
    if constexpr (std::is_same_v<Stored, T>) {
      store_first(value, target, count);
    } else {
      std::array<Stored, kLanes<T>> lanes;
      write(value, lanes.data());
      std::copy_n(lanes.data(), count, target);
    }
  }
};

// One vector's worth of a repeated element.
template <class T, class Stored>
struct alignas(sizeof(Stored) * kLanes<T>) Repeats {
  HWY_INLINE const Stored* of(Stored element) {
    if constexpr (std::is_same_v<Stored, T>) {
      store(splat(element), lanes.data());
    } else {
      lanes.fill(element);
    }
    return lanes.data();
  }
  std::array<Stored, kLanes<T>> lanes;
};

// Walks along the rows of an input. A repeated element is read from a vector of copies, with a step of 0.
template <class T, class Stored>
class Reader {
 public:
  HWY_INLINE Reader(const LoopOperand& operand, Repeats<T, Stored>&& repeats)
      : row_(static_cast<const Stored*>(operand.data)),
        row_stride_(operand.row_stride),
        step_(operand.repeated ? 0 : kLanes<T>),
        repeats_(&repeats) {}

  HWY_INLINE void start_row() {
    position_ = step_ == 0 ? repeats_->of(*row_) : row_;
    row_ += row_stride_;
  }
  HWY_INLINE auto next() { return Lanes<T, Stored>::read(std::exchange(position_, position_ + step_)); }
  // Only `count` lanes, if that is less than a vector.
  HWY_INLINE auto next(std::int64_t count) {
    return count >= kLanes<T> ? next() : Lanes<T, Stored>::read_first(position_, count);
  }

 private:
  const Stored* row_;
  const Stored* position_ = nullptr;
  std::int64_t row_stride_;
  std::int64_t step_;
  Repeats<T, Stored>* repeats_;
};

template <class T, class Function, class Result, class... Readers>
HWY_INLINE void apply_to_rows(const LoopOperand& result, std::int64_t rows, std::int64_t columns, Vector<T> parameter,
                              Readers... readers) {
  using Writer = Lanes<T, Result>;
  const auto apply = [&](auto... arguments) {
    if constexpr (std::is_invocable_v<Function, decltype(arguments)...>) {
      return Function{}(arguments...);
    } else {
      return Function{}(arguments..., parameter);
    }
  };
  const std::int64_t row_stride = result.row_stride;
  // Each call of `apply` is a copy of the function's code, so the fallback has one and the vectors have three.
  const std::int64_t paired = kLanes<T> == 1 ? columns : columns & -(2 * kLanes<T>);
  for (auto* row = static_cast<Result*>(result.data); rows > 0; --rows, row += row_stride) {
    (readers.start_row(), ...);
    Result* target = row;
    if constexpr (kLanes<T> == 1) {
      for (; target != row + paired; ++target) Writer::write(apply(readers.next()...), target);
    } else {
      for (; target != row + paired; target += 2 * kLanes<T>) {
        const auto first = apply(readers.next()...);
        const auto second = apply(readers.next()...);
        Writer::write(first, target);
        Writer::write(second, target + kLanes<T>);
      }
      for (std::int64_t left = columns - paired; left > 0; left -= kLanes<T>, target += kLanes<T>) {
        const auto value = apply(readers.next(left)...);
        left >= kLanes<T> ? Writer::write(value, target) : Writer::write_first(value, target, left);
      }
    }
  }
}

// Whether every operand's rows follow on from each other, so that they can be walked as one.
// It is a call, since there are hundreds of loops.
HWY_NOINLINE inline bool rows_join(const LoopOperand* operands, std::size_t count, std::int64_t columns) {
  for (std::size_t index = 0; index < count; ++index) {
    if (operands[index].row_stride != (operands[index].repeated ? 0 : columns)) return false;
  }
  return true;
}

template <class T, class Function, class Result, class... Inputs>
HWY_FLATTEN void vector_loop(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
                             const Loop::Parameters& parameters) {
  if (columns == 0) return;
  if (rows > 1 && rows_join(operands, sizeof...(Inputs) + 1, columns)) columns *= std::exchange(rows, 1);
  [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    apply_to_rows<T, Function, Result>(operands[0], rows, columns, splat(static_cast<T>(parameters[0])),
                                       Reader<T, Inputs>(operands[kIndices + 1], Repeats<T, Inputs>())...);
  }(std::index_sequence_for<Inputs...>());
}

// Each makes a loop of a lambda that takes a vector for each input, and then one of the parameter if it wants it.
template <class T, class Result, class... Inputs, class Function>
constexpr Loop::Function mixed(Function /*function*/) {
  return vector_loop<T, Function, Result, Inputs...>;
}

template <class T, class Function>
constexpr Loop::Function unary(Function function) {
  return mixed<T, T, T>(function);
}

template <class T, class Function>
constexpr Loop::Function binary(Function function) {
  return mixed<T, T, T, T>(function);
}

template <class T, class Function>
constexpr Loop::Function ternary(Function function) {
  return mixed<T, T, T, T, T>(function);
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
