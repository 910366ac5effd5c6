#pragma once

// What the spike bindings share.

#include "../bindings.hpp"

namespace topobayes::bindings {

/// An array in C order that, with noconvert(), is the caller's own.
template <class T>
using ExactArray = py::array_t<T, py::array::c_style>;

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

void bind_state_spaces(py::module_ module);
void bind_sources(py::module_ module);
void bind_marks(py::module_ module);
void bind_replay(py::module_ module);
void bind_statistics(py::module_ module);
void bind_stream(py::module_ module);
void bind_trigger(py::module_ module);

}  // namespace topobayes::bindings
