#pragma once

// The only interface to OpenMP, and the polling for interrupts.

#include <functional>

#include "core/index.hpp"

namespace topobayes {

/// How many threads a parallel_for started here may use: 1 without OpenMP, or inside another.
int max_threads();

/// Runs body(task, thread) for each task in [0, tasks), with thread in [0, max_threads()).
///
/// Tasks go to threads in no fixed order. So that results do not depend on the number of threads, cut work
/// into tasks by its size alone, and sum the tasks' results afterwards in task order. The exception of the
/// lowest failing task is rethrown. Interrupts are checked between tasks; a long task calls
/// check_interrupt().
void parallel_for(Index tasks, const std::function<void(Index task, int thread)>& body);

/// While it lives, check_interrupt() on this thread calls `poll`, which throws to stop the work.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  void (*outer_)();
};

/// Throws if the caller has requested an interrupt. Costs one clock read; long serial loops call it too.
void check_interrupt();

}  // namespace topobayes
