#pragma once

#include <memory>

#include "core/parallel.hpp"

namespace topobayes::spikes {

/// One T for each thread of a parallel_for, constructed when that thread first requests it.
template <class T>
class ThreadWorkers {
 public:
  template <class... Arguments>
  T& get(int thread, const Arguments&... arguments) {
    if (!workers_[thread]) workers_[thread] = std::make_unique<T>(arguments...);
    return *workers_[thread];
  }

 private:
  std::vector<std::unique_ptr<T>> workers_ = std::vector<std::unique_ptr<T>>(max_threads());
};

}  // namespace topobayes::spikes
