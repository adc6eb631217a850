#include "graph/registry.hpp"
#include "ops/support/rules.hpp"

// The list of op families. Nothing registers itself: a static library's linker would drop it.
namespace dodiff {

namespace ops {
void add_creation_ops(OpDefs& all);
void add_reshape_ops(OpDefs& all);
void add_rearrange_ops(OpDefs& all);
void add_slice_ops(OpDefs& all);
void add_concatenate_ops(OpDefs& all);
void add_reduction_ops(OpDefs& all);
void add_cumulative_ops(OpDefs& all);
void add_arithmetic_ops(OpDefs& all);
void add_math_ops(OpDefs& all);
void add_logic_ops(OpDefs& all);
void add_activation_ops(OpDefs& all);
void add_matmul_ops(OpDefs& all);
void add_convolution_ops(OpDefs& all);
void add_pooling_ops(OpDefs& all);
void add_lrn_ops(OpDefs& all);
void add_indexing_ops(OpDefs& all);
void add_selection_ops(OpDefs& all);
void add_scatter_ops(OpDefs& all);
void add_segment_ops(OpDefs& all);
void add_sorting_ops(OpDefs& all);
void add_tiling_ops(OpDefs& all);
void add_range_ops(OpDefs& all);
void add_einsum_ops(OpDefs& all);
void add_bitwise_ops(OpDefs& all);
void add_special_ops(OpDefs& all);
void add_statistics_ops(OpDefs& all);
void add_condition_ops(OpDefs& all);
void add_distribution_ops(OpDefs& all);
void add_normalization_ops(OpDefs& all);
void add_loss_ops(OpDefs& all);
void add_attention_ops(OpDefs& all);
void add_composed_activation_ops(OpDefs& all);
void add_dense_ops(OpDefs& all);
void add_channel_norm_ops(OpDefs& all);
void add_multi_head_attention_ops(OpDefs& all);
void add_recurrent_ops(OpDefs& all);
void add_composed_loss_ops(OpDefs& all);
void add_ctc_ops(OpDefs& all);
void add_composed_pooling_ops(OpDefs& all);
void add_patch_ops(OpDefs& all);
void add_resize_ops(OpDefs& all);
void add_weighted_gather_ops(OpDefs& all);
void add_sampling_ops(OpDefs& all);
void add_color_ops(OpDefs& all);
void add_box_ops(OpDefs& all);
void add_matrix_ops(OpDefs& all);
void add_factorization_ops(OpDefs& all);
void add_spectral_ops(OpDefs& all);
void add_symmetric_function_ops(OpDefs& all);
void add_degeneracy_ops(OpDefs& all);
void add_solver_ops(OpDefs& all);
void add_determinant_ops(OpDefs& all);
void add_fft_ops(OpDefs& all);
void add_check_ops(OpDefs& all);
void add_random_ops(OpDefs& all);
void add_optimizer_ops(OpDefs& all);
void add_layer_ops(OpDefs& all);
void add_cond_ops(OpDefs& all);
void add_scan_ops(OpDefs& all);
void add_while_ops(OpDefs& all);
void add_block_ops(OpDefs& all);
}  // namespace ops

std::vector<OpDef> builtin_ops() {
  ops::OpDefs all;
  ops::add_creation_ops(all);
  ops::add_reshape_ops(all);
  ops::add_rearrange_ops(all);
  ops::add_slice_ops(all);
  ops::add_concatenate_ops(all);
  ops::add_reduction_ops(all);
  ops::add_cumulative_ops(all);
  ops::add_arithmetic_ops(all);
  ops::add_math_ops(all);
  ops::add_logic_ops(all);
  ops::add_activation_ops(all);
  ops::add_matmul_ops(all);
  ops::add_convolution_ops(all);
  ops::add_pooling_ops(all);
  ops::add_lrn_ops(all);
  ops::add_indexing_ops(all);
  ops::add_selection_ops(all);
  ops::add_scatter_ops(all);
  ops::add_segment_ops(all);
  ops::add_sorting_ops(all);
  ops::add_tiling_ops(all);
  ops::add_range_ops(all);
  ops::add_einsum_ops(all);
  ops::add_bitwise_ops(all);
  ops::add_special_ops(all);
  ops::add_statistics_ops(all);
  ops::add_condition_ops(all);
  ops::add_distribution_ops(all);
  ops::add_normalization_ops(all);
  ops::add_loss_ops(all);
  ops::add_attention_ops(all);
  ops::add_composed_activation_ops(all);
  ops::add_dense_ops(all);
  ops::add_channel_norm_ops(all);
  ops::add_multi_head_attention_ops(all);
  ops::add_recurrent_ops(all);
  ops::add_composed_loss_ops(all);
  ops::add_ctc_ops(all);
  ops::add_composed_pooling_ops(all);
  ops::add_patch_ops(all);
  ops::add_resize_ops(all);
  ops::add_weighted_gather_ops(all);
  ops::add_sampling_ops(all);
  ops::add_color_ops(all);
  ops::add_box_ops(all);
  ops::add_matrix_ops(all);
  ops::add_factorization_ops(all);
  ops::add_spectral_ops(all);
  ops::add_symmetric_function_ops(all);
  ops::add_degeneracy_ops(all);
  ops::add_solver_ops(all);
  ops::add_determinant_ops(all);
  ops::add_fft_ops(all);
  ops::add_check_ops(all);
  ops::add_random_ops(all);
  ops::add_optimizer_ops(all);
  ops::add_layer_ops(all);
  ops::add_cond_ops(all);
  ops::add_scan_ops(all);
  ops::add_while_ops(all);
  ops::add_block_ops(all);
  return all;
}

}  // namespace dodiff
