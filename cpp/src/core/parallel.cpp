#include "core/parallel.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif
#endif

namespace topobayes {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

thread_local void (*poll_caller)() = nullptr;
thread_local Clock::time_point next_poll;
thread_local const std::atomic<bool>* team_failed = nullptr;  // set while this thread is in a team

/// Unwinds a task whose result is no longer needed.
struct TaskCancelled {};

#ifdef _OPENMP
void run_team(Index tasks, const std::function<void(Index, int)>& body) {
#ifndef _WIN32
  // A forked child would wait indefinitely on the parent's pool, so the pool is shut down before each fork.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
  std::atomic<Index> next{0};
  std::atomic<int> busy{0};
  std::atomic<bool> failed{false};
  std::mutex failure_mutex;
  std::exception_ptr failure;
  Index failed_task = tasks + 1;
  const auto attempt = [&](Index task, const auto& work) {
    try {
      work();
    } catch (const TaskCancelled&) {
    } catch (...) {
      failed = true;
      const std::lock_guard lock(failure_mutex);
      if (task < failed_task) failed_task = task, failure = std::current_exception();
    }
  };
  // Defined outside the parallel region, where MSVC's OpenMP need not outline lambdas.
  const auto take_tasks = [&] {
    team_failed = &failed;
    ++busy;
    for (Index task; !failed && (task = next++) < tasks;) {
      attempt(task, [&] {
        body(task, omp_get_thread_num());
        check_interrupt();
      });
    }
    --busy;
    // Only the caller's thread receives an interrupt, so it keeps polling while the others finish.
    for (const auto idle_since = Clock::now(); poll_caller && busy && !failed;) {
      attempt(tasks, check_interrupt);
      if (Clock::now() - idle_since > kPollInterval) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      } else {
        std::this_thread::yield();
      }
    }
    team_failed = nullptr;
  };
#pragma omp parallel
  take_tasks();
  if (failure) std::rethrow_exception(failure);
}
#endif

}  // namespace

int max_threads() {
#ifdef _OPENMP
  if (!team_failed) return omp_get_max_threads();
#endif
  return 1;
}

void parallel_for(Index tasks, const std::function<void(Index, int)>& body) {
#ifdef _OPENMP
  if (tasks > 1 && max_threads() > 1) return run_team(tasks, body);
#endif
  for (Index task = 0; task < tasks; ++task) {
    check_interrupt();
    body(task, 0);
  }
}

InterruptScope::InterruptScope(void (*poll)()) : outer_(poll_caller) { poll_caller = poll; }

InterruptScope::~InterruptScope() { poll_caller = outer_; }

void check_interrupt() {
  if (team_failed && *team_failed) throw TaskCancelled{};
  if (!poll_caller) return;
  const auto now = Clock::now();
  if (now < next_poll) return;
  next_poll = now + kPollInterval;
  poll_caller();
}

}  // namespace topobayes
