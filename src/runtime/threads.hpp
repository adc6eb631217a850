#pragma once

// Where threads come from. Nothing else in the library knows of OpenMP's runtime; without it there is one thread.
namespace dodiff::runtime {

// The number of threads that `threads` stands for: 0 is OMP_NUM_THREADS, or else what OpenMP, the caller's affinity
// and the CPU quota all allow. Throws if it is negative or absurd.
int thread_count(int threads);

// How many of `threads` the caller can have now, itself included. It is 1 in the child of a process with threads, and
// in a parallel region that may not nest.
int threads_at_hand(int threads);

using Member = void (*)(const void* closure, int thread, int threads);
void run_on_threads(int threads, Member member, const void* closure);

// Calls `member(thread, granted)`, which must not throw, on the caller's thread as number 0 and on up to
// `threads` - 1 others.
template <class Function>
void run_on_threads(int threads, const Function& member) {
  const Member call = [](const void* closure, int thread, int granted) {
    (*static_cast<const Function*>(closure))(thread, granted);
  };
  run_on_threads(threads, call, &member);
}

}  // namespace dodiff::runtime
