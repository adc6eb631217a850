#pragma once

#include <cstddef>
#include <cstdint>

// The compiler's thresholds and costs. None of them decides whether a result is right, but a change can reorder a sum,
// and so change its rounding. Measure any change with dodiff_bench.
namespace dodiff::compiler::tuning {

// Passes on the graph.

// Constant folding may make a result this many bytes larger than its inputs. A broadcast is free in a plan, so a larger
// one is not stored.
inline constexpr std::size_t kMostFoldedGrowth = 4096;
// Common subexpression elimination compares constants up to this size. Larger ones are seldom equal, and slow to
// compare. Plans share the larger ones that they compute.
inline constexpr std::size_t kMostComparedBytes = 1024;
// A sum of fewer thin products is faster as it is than with its operands copied together.
inline constexpr std::size_t kFewestJoinedProducts = 4;
// An image changes layout even if that moves this many times the elements that it saves, since its neighbours gain too.
inline constexpr double kImageLayoutBias = 1.5;
// Weights are packed once if this many products read them. Fewer would not repay the extra pass over memory.
inline constexpr int kFewestUsesToPack = 4;
// A product reads weights smaller than this where they lie, as they stay in the L1 cache.
inline constexpr std::size_t kUnpackedBytes = std::size_t{16} << 10U;
// Constant weights up to this size are packed at planning time. The packed copy is held beside the original.
inline constexpr std::size_t kMostPrepackedBytes = std::size_t{4} << 20U;

// Batch norm.

// It is folded into a convolution only if no mean is more deviations than this from zero. A larger one would cancel.
inline constexpr double kMostFoldedDeviations = 256;
// Samples of this many positions get sums of their own, so that the sums can run in shards of the batch.
inline constexpr std::int64_t kFewestSamplePositions = 128;

// Weights that are read as they are stored.

// A smaller matrix is widened whole, which takes less time than setting up a product that reads it.
inline constexpr std::int64_t kFewestNarrowElements = 4096;
// As float32, a matrix of this many elements leaves the L2 cache. It then stays narrow even if a loop reads it in
// each iteration.
inline constexpr std::int64_t kFewestStreamedElements = std::int64_t{1} << 17;
// A product of so few rows by such a float32 matrix is bound by memory, and reads it in order like a narrow one.
inline constexpr std::int64_t kMostStreamingRows = 4;
// A function packs no constants in advance if together they exceed this, since it would hold a large model twice.
inline constexpr std::size_t kMostPrepackedTotal = std::size_t{32} << 20U;

// Gathers and scatters that repeat rows.

// One that moves fewer elements stays in a core's cache, and gains little from sorting its indices.
inline constexpr std::int64_t kFewestRepeatedElements = std::int64_t{1} << 18;
// It must pick each row this many times on average, to repay the sorting and the passes over the whole table.
inline constexpr std::int64_t kFewestRepeats = 2;
// A scatter of narrower rows takes no longer than sorting its indices.
inline constexpr std::int64_t kNarrowestGroupedRows = 8;
// Moving a product across a gather or a scatter may make its rows this many times as wide.
inline constexpr std::int64_t kMostRowGrowth = 4;

// Loops.

// A pass may move work out of a loop if the values that it has to stack are no larger than this.
inline constexpr std::size_t kMostStackedBytes = std::size_t{64} << 20U;
// A scan or a branch is compared with this many earlier ones that it might merge with, which keeps the pass linear.
inline constexpr std::size_t kMostTriedGroups = 16;
// A product of more rows is efficient by itself, so it stays in its loop.
inline constexpr std::int64_t kMostProjectionRows = 128;
// Stacking this many bytes costs about as much as the overhead of one step.
inline constexpr std::size_t kStepOverheadBytes = 16384;
// Adding a product to a carry passes over the result about this many times.
inline constexpr std::size_t kAccumulationPasses = 4;
// The rate of the small products in a loop's body, on one core.
inline constexpr double kProductsPerNanosecond = 30;
// Weights up to this size stay in a core's L2 cache while it goes through the steps.
inline constexpr std::size_t kCachedSharedBytes = std::size_t{512} << 10U;
// A part of a scan needs steps this long, to outweigh the calls that each step makes.
inline constexpr double kLeastPartStepNanoseconds = 4000;
// More parts than this gain nothing on any processor.
inline constexpr std::int64_t kMostScanParts = 256;
// The fewest rows for which a scan is split in two. Each part reads all the weights, which costs more if they leave the
// cache.
inline constexpr std::int64_t kFewestCachedRows = 8;
inline constexpr std::int64_t kFewestStreamedRows = 48;
// The rows that each part must keep when it is split further, for the same reason.
inline constexpr std::int64_t kCachedRowsPerPart = 16;
inline constexpr std::int64_t kStreamedRowsPerPart = 64;

// Register programs.

// A tensor of more elements stays in memory, where a program can only index it.
inline constexpr std::int64_t kMostUnrolledElements = 64;
// An elementwise op on more elements is faster as a call of its vectorised loop.
inline constexpr std::int64_t kMostInlineElements = 16;
// The same for an op, such as exp, that calls a function for each element.
inline constexpr std::int64_t kMostScalarCalls = 3;
// The same for the multiply-adds of a product.
inline constexpr double kMostUnrolledProducts = 256;
// A product of so few costs less in a loop's program than stacking its operands for one large product.
inline constexpr double kMostProductsLeftInLoop = 16;
// A region needs this many nodes that would otherwise take a step or a call each.
inline constexpr int kFewestUnrolledNodes = 3;

// Register programs with lanes.

// The most elements of a tensor, and the most multiply-adds of a product, for one row.
inline constexpr std::int64_t kMostRowElements = 256;
inline constexpr double kMostLaneProducts = 1024;
// A shorter region gains little. Among matrix products it must be longer still, since it is then neither fused with
// them nor sharded.
inline constexpr std::int64_t kFewestLaneNodes = 4;
inline constexpr std::int64_t kFewestLaneNodesInNetwork = 16;
// Costs, in instructions on a vector of rows. First those of an element in a kernel that is vectorised well, and in one
// that works along a short axis.
inline constexpr double kPlainTensorCost = 4;
inline constexpr double kNarrowTensorCost = 20;
// An element at the region's edge, if its rows are adjacent and if they have to be copied.
inline constexpr double kLaneEdgeCost = 2;
inline constexpr double kStagingCost = 20;
// Calling an op's loop for a few vectors at a time, instead of for a long tile.
inline constexpr double kLaneCallCost = 16;
// The cost of starting a node's kernel, times the number of rows that share it.
inline constexpr double kTensorOverheadRows = 600;
// Rows are moved to contiguous memory in tiles of about this size, which stay in the L1 cache.
inline constexpr std::int64_t kStagedBytes = 16384;
inline constexpr std::int64_t kMostTileRows = 1024;

// Sharding. Times are rough nanoseconds on one core, and only choose among ways to run a region.

// A region with long steps is worth having only with enough shards for this many cores.
inline constexpr std::int64_t kUsualShards = 8;
// More shards than this gain nothing on any processor.
inline constexpr std::int64_t kMostShards = 256;
// A shorter region does not repay waking the threads.
inline constexpr double kLeastShardedNanoseconds = 30000;
// A shard whose largest value has this size keeps its work in a core's own cache.
inline constexpr double kCachedShardBytes = 128 << 10;
// Every shard packs a product's weights again. So a product joins a region only if its weights are at most the first
// share of the bytes that are split, in which the region's earlier nodes count with the second share.
inline constexpr double kMostWeightsShare = 0.25;
inline constexpr double kEarlierNodesShare = 0.25;
// Starting one step.
inline constexpr double kStepNanoseconds = 100;
// The threads waiting for each other after a parallel step.
inline constexpr double kMeetingNanoseconds = 5000;
// Writing a result.
inline constexpr double kWritingPerByte = 0.04;
// The extra cost of a value that leaves the cache between two steps.
inline constexpr double kLeavingCachePerByte = 0.05;
// Packing weights, which every shard does again.
inline constexpr double kPackingPerByte = 0.1;
// Reading weights that need no packing.
inline constexpr double kReadingPackedPerByte = 0.005;
// Storing one shard's partial sum, and adding it up.
inline constexpr double kSummingPerByte = 0.2;
// A multiply-add, for each byte of its type, on a vector of one lane.
inline constexpr double kMultiplyAddPerLaneByte = 0.048;
// The share of elementwise results that kernel fusion still has to store.
inline constexpr double kStoredElementwiseShare = 0.25;
// The share of a region's time that more shards may cost. It is higher while they bring the work into the cache.
inline constexpr double kMostShardOverhead = 0.05;
inline constexpr double kMostOverheadToFitCache = 0.08;

// Kernel fusion.

// An elementwise kernel reads this many elements in any order. More are faster through a copy.
inline constexpr std::int64_t kMostScatteredElements = 256;
// The readers of a buffer that has more are not searched, which keeps the pass linear.
inline constexpr std::size_t kMostSearchedReaders = 64;
// Elementwise kernels that share an input this large are joined, so that it is read from memory once.
inline constexpr std::int64_t kLeastSharedElements = 8192;

// Working in place.

// At most this many steps move so that one step can overwrite a buffer, which keeps the search linear.
inline constexpr std::size_t kMostMovedSteps = 1024;
// A view of at most one part in this many of an overwritten buffer is copied, so that it does not keep the buffer
// alive.
inline constexpr std::int64_t kCopiedViewParts = 8;

// Symbolic sizes.

// A class of sizes spans this many doublings of the inputs' volume. Each class is planned once, which takes as long as
// some ten small steps, so a run over changing sizes should meet only two or three.
inline constexpr int kClassOctaves = 3;
// From this volume on, a class also says which inputs are much smaller than the largest, as the nodes of a graph are
// beside its edges. Their typical volume is smaller by this many doublings.
inline constexpr double kLeastComparedVolume = 4096;
inline constexpr double kSmallerInputOctaves = 2;
// No choice of a pass turns on a size beyond this.
inline constexpr std::int64_t kLargestTypicalSize = std::int64_t{1} << 24U;
// The classes whose templates a function keeps.
inline constexpr std::size_t kMostTemplates = 32;
// Each template remembers kernels up to this size, and up to this share of the plan cache's limit.
inline constexpr std::size_t kMostTemplateBytes = std::size_t{2} << 20U;
inline constexpr std::size_t kTemplateCacheShare = 64;
// A function of more nodes is scheduled in parts of the second size, which stay in the cache and reuse their memory.
// Nothing is fused across the end of a part.
inline constexpr std::size_t kMostTasksAtOnce = 8192;
inline constexpr std::size_t kTasksInPart = 1024;

// The plan cache.

// An estimate of the memory that one step of a plan holds.
inline constexpr std::size_t kCachedBytesPerStep = 2048;
// The same for one kernel, or for a step of a plan that was bound from a template.
inline constexpr std::size_t kCachedBytesPerKernel = 512;
// The same for one variable of a graph that is still to be planned.
inline constexpr std::size_t kCachedBytesPerVariable = 512;
// How many evicted plans are recognised when they are needed again.
inline constexpr std::size_t kRememberedDrops = 16384;
// However large plans are, those of this many calls are kept, unless the user's limit forbids it.
inline constexpr std::size_t kLeastCachedCalls = 16;
// The cache's first limits. They are small, so that shapes which never come back cost little memory.
inline constexpr std::size_t kFirstCacheBytes = std::size_t{16} << 20U;
inline constexpr std::size_t kFirstCachePlans = 1024;
// The same for a function with named sizes. Its plans are cheap to bind again, most of all in memory that is still
// warm.
inline constexpr std::size_t kFirstBoundPlans = 32;

}  // namespace dodiff::compiler::tuning
