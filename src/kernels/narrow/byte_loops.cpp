#include "kernels/narrow/byte_loops.hpp"

#include <algorithm>
#include <cstring>

#include "dodiff/compiler.h"
#include "kernels/common/instruction_set.hpp"
#include "kernels/narrow/read_ahead.hpp"

#ifdef DODIFF_X86_EXTENSIONS
DODIFF_BEGIN_INTRINSICS
#include <immintrin.h>
DODIFF_END_INTRINSICS

#define DODIFF_VNNI DODIFF_TARGET("avx512f,avx512bw,avx512vl,avx512dq,avx512vnni")
#define DODIFF_VNNI_INLINE DODIFF_VNNI DODIFF_ALWAYS_INLINE

// NOLINTBEGIN(portability-simd-intrinsics): Highway 1.0 has no such instruction
namespace dodiff::kernels {
namespace {

constexpr std::int64_t kLanes = 16;
constexpr std::int64_t kBytes = 64;
constexpr int kRows = kByteTileRows;

// With __m512i, whose lanes have 64 bits, GCC keeps each sum of a loop twice, once in each type.
using Sums = std::int32_t DODIFF_VECTOR(kBytes);

DODIFF_VNNI_INLINE __m512i as_words(Sums sums) { return reinterpret_cast<__m512i>(sums); }

constexpr __mmask64 first_bytes(std::int64_t count) {
  if (count <= 0) return 0;
  return count >= kBytes ? ~__mmask64{0} : (__mmask64{1} << count) - 1;
}
constexpr __mmask16 first_lanes(std::int64_t count) { return static_cast<__mmask16>(first_bytes(count)); }

DODIFF_VNNI_INLINE __m512i repeated_word(const void* bytes) {
  std::int32_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return _mm512_set1_epi32(word);
}

// GCC moves the sums between registers around the intrinsic.
DODIFF_VNNI_INLINE void add_products(Sums& sums, __m512i unsigned_bytes, __m512i signed_bytes) {
  DODIFF_X86_ACCUMULATE("vpdpbusd", sums, unsigned_bytes, signed_bytes);
}

// The words of 64 columns, from four rows. Those past the first `rows` are zeros.
DODIFF_VNNI_INLINE void interleave(const std::uint8_t* source, std::int64_t stride, std::int64_t rows,
                                   __mmask64 columns, __m512i flip, __m512i (&words)[4]) {
  // Unpacking works within quarters of a vector, so each quarter first takes four columns of every sixteen.
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  __m512i row[4];
  DODIFF_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    row[i] = i < rows ? _mm512_xor_si512(_mm512_maskz_loadu_epi8(columns, source + i * stride), flip)
                      : _mm512_setzero_si512();
    row[i] = _mm512_maskz_permutexvar_epi32(0xFFFF, order, row[i]);
  }
  const __m512i low[] = {_mm512_unpacklo_epi8(row[0], row[1]), _mm512_unpacklo_epi8(row[2], row[3])};
  const __m512i high[] = {_mm512_unpackhi_epi8(row[0], row[1]), _mm512_unpackhi_epi8(row[2], row[3])};
  words[0] = _mm512_unpacklo_epi16(low[0], low[1]);
  words[1] = _mm512_unpackhi_epi16(low[0], low[1]);
  words[2] = _mm512_unpacklo_epi16(high[0], high[1]);
  words[3] = _mm512_unpackhi_epi16(high[0], high[1]);
}

DODIFF_VNNI_INLINE __m512i flip_if(const NarrowMatrix& matrix, bool condition) {
  return _mm512_set1_epi32(static_cast<std::int32_t>(condition ? matrix.sign_bits() : 0));
}

DODIFF_VNNI void add_rows(const NarrowMatrix& matrix, const Tile& part, const std::uint8_t* x, std::uint8_t x_zero,
                          std::int32_t* y) {
  constexpr std::int64_t kGroup = 16;
  const __m512i flip = flip_if(matrix, !matrix.is_signed);
  const __m512i zero = _mm512_set1_epi8(static_cast<char>(x_zero));
  const std::int64_t stride = matrix.row_bytes;
  ReadAhead ahead(matrix, part, kGroup);
  for (std::int64_t first = 0; first < part.rows; first += kGroup) {
    const std::int64_t rows = std::min(kGroup, part.rows - first);
    const std::uint8_t* group = matrix.at(part.row + first, part.column);
    for (std::int64_t j = 0; j < part.columns; j += kBytes) {
      const __mmask64 columns = first_bytes(part.columns - j);
      Sums sums[4] = {};
      Sums offsets[4] = {};
      for (std::int64_t i = 0; i < rows; i += 4) {
        __m512i words[4];
        interleave(group + i * stride + j, stride, rows - i, columns, flip, words);
        const __m512i factors = repeated_word(x + first + i);
        DODIFF_UNROLL(4)
        for (int v = 0; v < 4; ++v) {
          ahead.fetch_line();
          add_products(sums[v], factors, words[v]);
          add_products(offsets[v], zero, words[v]);
        }
      }
      DODIFF_UNROLL(4)
      for (int v = 0; v < 4; ++v) {
        const auto lanes = static_cast<__mmask16>(columns >> (v * kLanes));
        std::int32_t* target = y + std::min(j + v * kLanes, part.columns);
        const __m512i before = _mm512_maskz_loadu_epi32(first == 0 ? 0 : lanes, target);
        _mm512_mask_storeu_epi32(target, lanes,
                                 _mm512_add_epi32(before, _mm512_sub_epi32(as_words(sums[v]), as_words(offsets[v]))));
      }
    }
  }
}

DODIFF_VNNI void pack(const NarrowMatrix& matrix, std::int64_t column, std::int32_t* panel, std::int32_t* sums) {
  constexpr std::int64_t kAheadRows = 32;
  const __m512i flip = flip_if(matrix, !matrix.is_signed);
  const __mmask64 columns = first_bytes(matrix.columns - column);
  Sums totals[4] = {};
  for (std::int64_t row = 0; row < matrix.rows; row += 4, panel += kExactPanelColumns) {
    __m512i words[4];
    interleave(matrix.at(row, column), matrix.row_bytes, matrix.rows - row, columns, flip, words);
    DODIFF_UNROLL(4)
    for (int v = 0; v < 4; ++v) {
      prefetch(matrix.at(row, column), (kAheadRows + v) * matrix.row_bytes);
      _mm512_storeu_si512(panel + v * kLanes, words[v]);
      add_products(totals[v], _mm512_set1_epi8(1), words[v]);
    }
  }
  DODIFF_UNROLL(4)
  for (int v = 0; v < 4; ++v) _mm512_storeu_si512(sums + v * kLanes, as_words(totals[v]));
}

// Adds the terms [begin, end) to a tile of sums.
template <int kVectors, bool kPanelIsSigned>
DODIFF_VNNI_INLINE void add_terms(Sums (&sums)[kRows][kVectors], const std::uint8_t* const (&x)[kRows],
                                  const std::int32_t* panel, std::int64_t begin, std::int64_t end) {
  if (begin >= end) DODIFF_UNREACHABLE();
  for (std::int64_t k = begin; k < end; k += 4) {
    __m512i words[kVectors];
    DODIFF_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) words[v] = _mm512_loadu_si512(panel + k * (kVectors * kLanes / 4) + v * kLanes);
    DODIFF_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      const __m512i factors = repeated_word(x[i] + k);
      DODIFF_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        add_products(sums[i][v], kPanelIsSigned ? factors : words[v], kPanelIsSigned ? words[v] : factors);
      }
    }
  }
}

// In both products, a short last tile repeats its last row.
DODIFF_VNNI void multiply_exact(const ExactProduct& product) {
  constexpr int kVectors = kExactPanelColumns / kLanes;
  for (std::int64_t first = 0; first < product.rows; first += kRows) {
    const std::uint8_t* x[kRows];
    DODIFF_UNROLL(6)
    for (int i = 0; i < kRows; ++i) x[i] = product.x + std::min(first + i, product.rows - 1) * product.depth;
    Sums sums[kRows][kVectors] = {};
    add_terms<kVectors, true>(sums, x, product.panel, 0, product.depth);
    // The sums leave their registers first, since the work below needs some of its own.
    Sums tile[kRows][kVectors];
    DODIFF_UNROLL(24)
    for (int n = 0; n < kRows * kVectors; ++n) tile[n / kVectors][n % kVectors] = sums[n / kVectors][n % kVectors];
    for (std::int64_t i = 0; i < std::min<std::int64_t>(kRows, product.rows - first); ++i) {
      const __m512i row_sum = _mm512_set1_epi32(product.row_sums[first + i]);
      for (std::int64_t j = 0; j < product.columns; j += kLanes) {
        const __m512i offset =
            _mm512_add_epi32(_mm512_loadu_si512(product.column_terms + j),
                             _mm512_mullo_epi32(_mm512_loadu_si512(product.column_factors + j), row_sum));
        _mm512_mask_storeu_epi32(product.y + (first + i) * product.y_stride + j, first_lanes(product.columns - j),
                                 _mm512_add_epi32(as_words(tile[i][j / kLanes]), offset));
      }
    }
  }
}

DODIFF_VNNI void multiply_scaled(const ScaledProduct& product) {
  constexpr int kVectors = kScaledPanelColumns / kLanes;
  const std::int64_t size = product.block_size;
  for (std::int64_t first = 0; first < product.rows; first += kRows) {
    const std::uint8_t* x[kRows];
    const float* settings[kRows];
    DODIFF_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      const std::int64_t row = std::min(first + i, product.rows - 1);
      x[i] = reinterpret_cast<const std::uint8_t*>(product.x) + row * product.blocks * size;
      settings[i] = product.x_settings + row * product.blocks * 2;
    }
    __m512 totals[kRows][kVectors] = {};
    for (std::int64_t block = 0; block < product.blocks; ++block) {
      Sums sums[kRows][kVectors] = {};
      add_terms<kVectors, false>(sums, x, product.panel, block * size, (block + 1) * size);
      DODIFF_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        DODIFF_UNROLL(2)
        for (int v = 0; v < kVectors; ++v) {
          const std::int64_t at = block * kScaledPanelColumns + v * kLanes;
          const __m512 centered =
              _mm512_fnmadd_ps(_mm512_loadu_ps(product.zeros + at), _mm512_set1_ps(settings[i][2 * block + 1]),
                               _mm512_maskz_cvtepi32_ps(0xFFFF, as_words(sums[i][v])));
          const __m512 scale =
              _mm512_mul_ps(_mm512_loadu_ps(product.scales + at), _mm512_set1_ps(settings[i][2 * block]));
          totals[i][v] = _mm512_fmadd_ps(centered, scale, totals[i][v]);
        }
      }
    }
    DODIFF_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      float* y = product.y + std::min(first + i, product.rows - 1) * product.y_stride;
      DODIFF_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) {
        _mm512_mask_storeu_ps(y + std::min(v * kLanes, product.columns), first_lanes(product.columns - v * kLanes),
                              totals[i][v]);
      }
    }
  }
}

DODIFF_VNNI void unpack(const NarrowMatrix& matrix, std::int64_t row, std::int64_t count, std::uint8_t* target) {
  constexpr std::int64_t kAheadBytes = 4096;
  const __m512i flip = flip_if(matrix, matrix.is_signed);
  for (std::int64_t j = 0; j < count; j += kBytes) {
    const std::int64_t left = matrix.columns - j;
    const std::uint8_t* source = matrix.at(row, std::min(j, matrix.columns));
    prefetch(source, kAheadBytes);
    __m512i codes;
    if (matrix.encoding == Encoding::nibbles) {
      const __m256i pairs = _mm256_maskz_loadu_epi8(static_cast<__mmask32>(first_bytes((left + 1) / 2)), source);
      const __m512i wide = _mm512_cvtepu8_epi16(pairs);
      codes = _mm512_xor_si512(_mm512_or_si512(wide, _mm512_slli_epi16(wide, 4)), flip);
      codes = _mm512_and_si512(codes, _mm512_set1_epi8(0x0F));
    } else {
      codes = _mm512_xor_si512(_mm512_maskz_loadu_epi8(first_bytes(left), source), flip);
    }
    _mm512_storeu_si512(target + j, _mm512_maskz_mov_epi8(first_bytes(left), codes));
  }
}

DODIFF_VNNI void pack_levels(const float* levels, const float* scales, std::int64_t blocks, std::int64_t block_size,
                             std::int8_t* x, float* settings) {
  for (std::int64_t block = 0; block < blocks; ++block) {
    __m512 sum = _mm512_setzero_ps();
    for (std::int64_t j = block * block_size; j < (block + 1) * block_size; j += kLanes) {
      const __m512 level = _mm512_loadu_ps(levels + j);
      sum = _mm512_add_ps(sum, level);
      _mm512_mask_cvtepi32_storeu_epi8(x + j, 0xFFFF, _mm512_maskz_cvtps_epi32(0xFFFF, level));
    }
    settings[2 * block] = scales[block];
    settings[2 * block + 1] = _mm512_reduce_add_ps(sum);
  }
}

}  // namespace

bool uses_vnni() { return DODIFF_CPU_SUPPORTS("avx512vnni") && current_instruction_set() == "AVX3"; }

const ByteLoops* byte_loops() {
  static constexpr ByteLoops kAll{add_rows, pack, multiply_exact, unpack, pack_levels, multiply_scaled};
  return uses_vnni() ? &kAll : nullptr;
}

}  // namespace dodiff::kernels
// NOLINTEND(portability-simd-intrinsics)

#else

bool dodiff::kernels::uses_vnni() { return false; }
const dodiff::kernels::ByteLoops* dodiff::kernels::byte_loops() { return nullptr; }

#endif
