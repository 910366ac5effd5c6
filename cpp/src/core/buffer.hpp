#pragma once

#include <cstdint>
#include <memory>
#include <new>

#include "core/index.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace topobayes {

constexpr Index kHugePage = 2 << 20;

/// Asks for huge pages within new memory: faulting in small ones can take longer than the work on them.
inline void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
  const Index skipped = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
  const Index whole = (bytes - skipped) / kHugePage * kHugePage;
  if (whole > 0) madvise(static_cast<char*>(memory) + skipped, whole, MADV_HUGEPAGE);
#endif
}

/// Doubles that start on a cache line and are not cleared, so that the threads that fill them share the page
/// faults.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : size_(size) {
    constexpr Index kCacheLine = 64;
    Index bytes = size * Index{sizeof(double)};
    const Index alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
    bytes = round_up(bytes, alignment);
    const Release release{std::align_val_t(alignment)};
    values_ = {static_cast<double*>(::operator new(bytes, release.alignment)), release};
    prefer_huge_pages(data(), bytes);
  }

  double* data() const { return values_.get(); }

  /// Returns storage for `size` doubles. Previous values may be lost.
  double* ensure_capacity(Index size) {
    if (size > size_) *this = Buffer(size);
    return data();
  }

 private:
  struct Release {
    std::align_val_t alignment;
    void operator()(double* values) const { ::operator delete(values, alignment); }
  };
  Index size_ = 0;
  std::unique_ptr<double, Release> values_{nullptr, Release{}};
};

}  // namespace topobayes
