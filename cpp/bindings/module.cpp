#include "bindings.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace topobayes::bindings;
  bind_runtime(module);
  bind_archive(module);
  bind_spikes(module.def_submodule("spikes"));
  bind_tlsa(module.def_submodule("tlsa"));
}
