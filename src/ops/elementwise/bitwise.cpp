#include "dodiff/ops/bitwise.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::ops {
namespace {

OpDef& add_bitwise(OpDefs& all, const OpNames& names, Arity inputs) {
  OpDef& record = add_stepped(all, names, Takes::anything, inputs);
  record.infer = [infer = record.infer](const InferContext& op) {
    require_integer(op, 0);
    return infer(op);
  };
  return record;
}

}  // namespace

void add_bitwise_ops(OpDefs& all) {
  add_bitwise(all, {"bitwise_and", "The bits that are set in both.", "BitwiseAnd", "", {"SDBitwise.and"}}, 2);
  all.back().unroll = formula([](auto& x) { return x[0] & x[1]; });
  all.back().traits |= Trait::commutative;
  add_bitwise(all, {"bitwise_or", "The bits that are set in either.", "BitwiseOr", "", {"SDBitwise.or"}}, 2);
  all.back().unroll = formula([](auto& x) { return x[0] | x[1]; });
  all.back().traits |= Trait::commutative;
  add_bitwise(all, {"bitwise_xor", "The bits that are set in exactly one.", "BitwiseXor", "", {"SDBitwise.xor"}}, 2);
  all.back().unroll = formula([](auto& x) { return x[0] ^ x[1]; });
  all.back().traits |= Trait::commutative;
  add_bitwise(all, {"bitwise_not", "The bits that are not set.", "BitwiseNot"}, 1);
  all.back().unroll = formula([](auto& x) { return x[0] ^ -1; });
  add_bitwise(all, {"bit_count", "How many bits of each element are set."}, 1);

  add_bitwise(all,
              {"left_shift",
               "Shifts the bits of x up by a count.",
               "BitShift",
               "",
               {"SDBitwise.leftShift", "SDBitwise.bitShift", "SDMath.bitShift"}},
              2);
  add_bitwise(all,
              {"right_shift",
               "Shifts the bits of x down by a count, and keeps the sign.",
               "",
               "",
               {"SDBitwise.rightShift", "SDBitwise.bitShiftRight", "SDMath.bitShiftRight"}},
              2)
      .loop = [](const KernelContext& op) {
    return kernels::elementwise_loop(op.dtype(0) < uint8 ? "signed_right_shift" : "right_shift", op.dtype(0));
  };
  add_bitwise(all,
              {"rotate_left",
               "Shifts the bits of x up by a count, and wraps them around.",
               "",
               "",
               {"SDBitwise.leftShiftCyclic", "SDBitwise.bitRotl", "SDMath.bitShiftRotl"}},
              2);
  add_composite(all,
                {"rotate_right",
                 "Shifts the bits of x down by a count, and wraps them around.",
                 "",
                 "",
                 {"SDBitwise.rightShiftCyclic", "SDBitwise.bitRotr", "SDMath.bitShiftRotr"}},
                {.inputs = 2, .traits = Trait::any_dtype | Trait::not_differentiable},
                [](const BuildContext& op) { return rotate_left(op.input(0), -op.input(1)); });

  add_composite(
      all,
      {"bit_hamming_distance",
       "How many bits of a and b differ in all, as an int64 scalar.",
       "",
       "",
       {"SDBitwise.bitsHammingDistance"}},
      {.inputs = 2, .gives = int64, .traits = Trait::any_dtype | Trait::not_differentiable},
      [](const BuildContext& op) { return sum(cast(bit_count(bitwise_xor(op.input(0), op.input(1))), int64)); });
}

}  // namespace dodiff::ops

namespace dodiff {

Variable bitwise_and(const Operand& a, const Operand& b) { return ops::apply_operands("bitwise_and", {a, b}); }
Variable bitwise_or(const Operand& a, const Operand& b) { return ops::apply_operands("bitwise_or", {a, b}); }
Variable bitwise_xor(const Operand& a, const Operand& b) { return ops::apply_operands("bitwise_xor", {a, b}); }
Variable bitwise_not(const Input& x) { return apply_op("bitwise_not", {x}); }
Variable left_shift(const Operand& x, const Operand& count) { return ops::apply_operands("left_shift", {x, count}); }
Variable right_shift(const Operand& x, const Operand& count) { return ops::apply_operands("right_shift", {x, count}); }
Variable rotate_left(const Operand& x, const Operand& count) { return ops::apply_operands("rotate_left", {x, count}); }
Variable rotate_right(const Operand& x, const Operand& count) {
  return ops::apply_operands("rotate_right", {x, count});
}
Variable bit_count(const Input& x) { return apply_op("bit_count", {x}); }
Variable bit_hamming_distance(const Input& a, const Input& b) { return apply_op("bit_hamming_distance", {a, b}); }

}  // namespace dodiff
