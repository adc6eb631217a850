#pragma once

#include <atomic>
#include <string_view>

#include "dodiff/op.hpp"

namespace dodiff {

// A reference to the record of a built-in op. It finds the record on first use.
class BuiltinOp {
 public:
  constexpr explicit BuiltinOp(std::string_view name) : name_(name) {}

  std::string_view name() const { return name_; }
  const OpDef& record() const {
    const OpDef* found = record_.load(std::memory_order_acquire);
    if (found == nullptr) record_.store(found = &op_named(name_), std::memory_order_release);
    return *found;
  }

 private:
  std::string_view name_;
  mutable std::atomic<const OpDef*> record_ = nullptr;
};

// The ops that some pass or transform is about, as in `node.is(builtin::matmul)`. To ask what kind of op a node has,
// ask its record for a trait or a rule instead.
namespace builtin {

#define DODIFF_BUILTIN(name) inline constinit const BuiltinOp name(#name)
DODIFF_BUILTIN(abs);
DODIFF_BUILTIN(adam_update);
DODIFF_BUILTIN(add);
DODIFF_BUILTIN(add_n);
DODIFF_BUILTIN(after);
DODIFF_BUILTIN(all);
DODIFF_BUILTIN(any);
DODIFF_BUILTIN(arange);
DODIFF_BUILTIN(attention);
DODIFF_BUILTIN(attention_bp);
DODIFF_BUILTIN(batch_norm);
DODIFF_BUILTIN(batch_norm_layer);
DODIFF_BUILTIN(batch_norm_mode);
DODIFF_BUILTIN(batch_norm_training);
DODIFF_BUILTIN(batch_norm_training_bp);
DODIFF_BUILTIN(binary_cross_entropy_with_logits);
DODIFF_BUILTIN(boolean_mask);
DODIFF_BUILTIN(broadcast_to);
DODIFF_BUILTIN(cast);
DODIFF_BUILTIN(chain);
DODIFF_BUILTIN(chain_divide);
DODIFF_BUILTIN(checkpoint);
DODIFF_BUILTIN(clip);
DODIFF_BUILTIN(concatenate);
DODIFF_BUILTIN(cond);
DODIFF_BUILTIN(conv);
DODIFF_BUILTIN(conv_transpose);
DODIFF_BUILTIN(conv_weight_bp);
DODIFF_BUILTIN(counted_block);
DODIFF_BUILTIN(cross_entropy);
DODIFF_BUILTIN(custom_gradient);
DODIFF_BUILTIN(dequantize);
DODIFF_BUILTIN(diag_embed);
DODIFF_BUILTIN(diagonal);
DODIFF_BUILTIN(divide);
DODIFF_BUILTIN(dropout);
DODIFF_BUILTIN(dropout_layer);
DODIFF_BUILTIN(dynamic_slice);
DODIFF_BUILTIN(eigh);
DODIFF_BUILTIN(eigvalsh);
DODIFF_BUILTIN(embedding);
DODIFF_BUILTIN(ensure);
DODIFF_BUILTIN(equal);
DODIFF_BUILTIN(erf);
DODIFF_BUILTIN(erfc);
DODIFF_BUILTIN(euclidean_distance);
DODIFF_BUILTIN(exp);
DODIFF_BUILTIN(expand_dims);
DODIFF_BUILTIN(eye);
DODIFF_BUILTIN(floor_divide);
DODIFF_BUILTIN(full);
DODIFF_BUILTIN(gather);
DODIFF_BUILTIN(gather_elements);
DODIFF_BUILTIN(gather_nd);
DODIFF_BUILTIN(greater);
DODIFF_BUILTIN(greater_equal);
DODIFF_BUILTIN(hinge_loss);
DODIFF_BUILTIN(identity);
DODIFF_BUILTIN(integers);
DODIFF_BUILTIN(is_nan);
DODIFF_BUILTIN(known_power);
DODIFF_BUILTIN(less);
DODIFF_BUILTIN(less_equal);
DODIFF_BUILTIN(linear);
DODIFF_BUILTIN(log_sigmoid);
DODIFF_BUILTIN(log_softmax);
DODIFF_BUILTIN(logical_and);
DODIFF_BUILTIN(logical_or);
DODIFF_BUILTIN(matmul);
DODIFF_BUILTIN(max);
DODIFF_BUILTIN(maximum);
DODIFF_BUILTIN(mean);
DODIFF_BUILTIN(min);
DODIFF_BUILTIN(minimum);
DODIFF_BUILTIN(mod);
DODIFF_BUILTIN(multiply);
DODIFF_BUILTIN(negative);
DODIFF_BUILTIN(nll_loss);
DODIFF_BUILTIN(norm2);
DODIFF_BUILTIN(not_equal);
DODIFF_BUILTIN(one_hot);
DODIFF_BUILTIN(only_outside);
DODIFF_BUILTIN(pad);
DODIFF_BUILTIN(pool);
DODIFF_BUILTIN(pow);
DODIFF_BUILTIN(print);
DODIFF_BUILTIN(random_uniform);
DODIFF_BUILTIN(reciprocal);
DODIFF_BUILTIN(relu);
DODIFF_BUILTIN(relu6);
DODIFF_BUILTIN(relu6_bp);
DODIFF_BUILTIN(relu_bp);
DODIFF_BUILTIN(reshape);
DODIFF_BUILTIN(round_to_int8);
DODIFF_BUILTIN(rsqrt);
DODIFF_BUILTIN(scaled_chain);
DODIFF_BUILTIN(scan);
DODIFF_BUILTIN(scatter);
DODIFF_BUILTIN(scatter_add);
DODIFF_BUILTIN(scatter_add_elements);
DODIFF_BUILTIN(scatter_elements);
DODIFF_BUILTIN(set_diagonal);
DODIFF_BUILTIN(shape_of);
DODIFF_BUILTIN(sigmoid);
DODIFF_BUILTIN(slice);
DODIFF_BUILTIN(slice_bp);
DODIFF_BUILTIN(softmax);
DODIFF_BUILTIN(softplus);
DODIFF_BUILTIN(split);
DODIFF_BUILTIN(split_sizes);
DODIFF_BUILTIN(sqrt);
DODIFF_BUILTIN(square);
DODIFF_BUILTIN(squared_difference);
DODIFF_BUILTIN(squeeze);
DODIFF_BUILTIN(stack);
DODIFF_BUILTIN(standard_deviation);
DODIFF_BUILTIN(stop_gradient);
DODIFF_BUILTIN(subtract);
DODIFF_BUILTIN(sum);
DODIFF_BUILTIN(sum_to);
DODIFF_BUILTIN(svd);
DODIFF_BUILTIN(svdvals);
DODIFF_BUILTIN(tanh);
DODIFF_BUILTIN(transpose);
DODIFF_BUILTIN(tri);
DODIFF_BUILTIN(tril);
DODIFF_BUILTIN(triu);
DODIFF_BUILTIN(variance);
DODIFF_BUILTIN(weighted_loss);
DODIFF_BUILTIN(where);
DODIFF_BUILTIN(while_loop);
#undef DODIFF_BUILTIN

}  // namespace builtin
}  // namespace dodiff
