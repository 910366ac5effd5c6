#pragma once

// What the binding files share.

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>
#include <vector>

#include "core/archive.hpp"
#include "core/parallel.hpp"

namespace topobayes::bindings {

namespace py = pybind11;

/// A NumPy array in C order; anything else is converted on the way in.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

/// Hands a vector's storage to NumPy without a copy.
template <class T, class Allocator>
Array<T> to_numpy(std::vector<T, Allocator> values, const std::vector<Index>& shape) {
  using Vector = std::vector<T, Allocator>;
  auto* owned = new Vector(std::move(values));
  const py::capsule owner(owned, [](void* vector) { delete static_cast<Vector*>(vector); });
  return Array<T>(shape, owned->data(), owner);
}

/// While it lives, other Python threads run and Ctrl-C raises KeyboardInterrupt out of the core.
class GilRelease {
  static void raise_pending_signal() {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }

  py::gil_scoped_release released_;
  InterruptScope interrupts_{raise_pending_signal};
};

/// The result of work(), which runs without the GIL.
template <class Work>
auto call_without_gil(Work work) {
  const GilRelease scope;
  return work();
}

/// An archive of a dict's arrays, each of which is float64, int64, uint8 or float32.
Archive to_archive(const std::string& kind, const py::dict& arrays);

void bind_archive(py::module_ module);
void bind_runtime(py::module_ module);
void bind_spikes(py::module_ module);
void bind_tlsa(py::module_ module);

}  // namespace topobayes::bindings
