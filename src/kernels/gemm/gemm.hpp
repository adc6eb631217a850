#pragma once

#include <cstddef>
#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/gemm/precision.hpp"
#include "kernels/gemm/rounding.hpp"
#include "kernels/gemm/tiles.hpp"

// The loop nest of every matrix product. Whole kernels, and packing as a step of its own, are in
// kernels/gemm/matmul.hpp.
namespace dodiff::kernels {

// A right operand that Gemm::pack has prepared, from one of its depth blocks and one of its panels on.
template <class T>
struct Packed {
  const T* data;
  // Of the whole operand.
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t first_row = 0;
  std::int64_t first_column = 0;
};

// Products are summed over equal blocks of this many terms, which fit the caches and keep long sums accurate.
std::int64_t depth_block(std::int64_t depth);

// Matrix products of float or double on the calling thread. Make one when binding: it picks the instruction set.
template <class T>
class Gemm {
 public:
  Gemm() : Gemm(float32) {}
  // With bfloat16, products of floats round both operands to that type. They then always need their scratch, and the
  // packed form suits only a Gemm of the same precision, not routines().
  explicit Gemm(DType precision);

  bool rounds() const { return sizeof(T) == 4 && rounding_ != nullptr; }
  // The terms in one of this Gemm's depth blocks.
  std::int64_t terms_in_block(std::int64_t depth) const;

  // Enough for any product that is nowhere larger. It is a multiple of 64. `may_copy_left` may be false only if
  // copies_left is false for every such product.
  std::size_t scratch_bytes(const GemmSizes& sizes, bool may_copy_left = true) const;

  // c = a b, or c += a b. b's columns are a stride apart, c's are contiguous, and `scratch` is aligned to 64. The
  // epilogue is given each part of c as it is finished.
  void multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c,
                std::byte* scratch, bool accumulate = false, const Epilogue* epilogue = nullptr) const;
  void multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Packed<T>& b, const Matrix<T>& c,
                std::byte* scratch, bool accumulate = false, const Epilogue* epilogue = nullptr) const;
  // c = a b, where b lies in panels that are not rounded, such as a convolution's weights. It packs them again, so it
  // is for a Gemm that rounds.
  void multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Panels<const T>& b, const Matrix<T>& c,
                std::byte* scratch, const Epilogue* epilogue) const;

  // The elements of a right operand's packed form.
  std::int64_t packed_size(std::int64_t depth, std::int64_t columns) const;
  // Packs the columns [begin, end) of b, where `begin` starts a panel.
  void pack(const Matrix<const T>& b, std::int64_t depth, std::int64_t columns, T* packed, std::int64_t begin,
            std::int64_t end) const;

  // Copies a matrix into one whose rows are contiguous. All spacings are strides.
  void copy(const Matrix<const T>& source, std::int64_t rows, std::int64_t columns, const Matrix<T>& target) const;

  // Whether a product reads b where it lies, because packing would not pay.
  bool reads_in_place(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b) const;
  // Whether it copies a, a few rows at a time.
  bool copies_left(const GemmSizes& sizes, const Matrix<const T>& a) const;

  const TileRoutines<T>& routines() const { return *routines_; }

 private:
  struct Product;

  // The elements that this many terms take, once they are packed.
  std::int64_t words(std::int64_t depth) const { return rounds() && rounding_->terms == 2 ? (depth + 1) / 2 : depth; }
  std::size_t left_bytes(const GemmSizes& sizes) const;
  std::int64_t block_bytes() const;
  std::int64_t panel_width(std::int64_t columns) const;
  std::int64_t column_block(std::int64_t depth, std::int64_t columns) const;
  bool uses_dots(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b) const;
  void pack_block(const Matrix<const T>& b, std::int64_t rows, std::int64_t columns, const Panels<T>& target) const;
  void pack_terms(const Matrix<const T>& b, std::int64_t rows, std::int64_t columns, const Panels<T>& target) const;
  void multiply_block(const Product& product, const Tile& part, const Panels<const T>& b) const;

  const TileRoutines<T>* routines_;
  const RoundingRoutines<T>* rounding_ = nullptr;
  StridedCopy::MatrixCopy copy_;
};

}  // namespace dodiff::kernels
