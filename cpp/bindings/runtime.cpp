#include <Eigen/Core>

#include "bindings.hpp"
#include "core/level.hpp"

namespace topobayes::bindings {

void bind_runtime(py::module_ module) {
  module.attr("version") = TOPOBAYES_VERSION;
  module.attr("eigen_version") =
      py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  module.def("max_threads", max_threads);
  module.def("level", [] { return get_level_name(get_active_level()); });
  module.def("set_level", set_level);
  module.def("levels", [] {
    std::vector<std::string> names;
    for (int i = 0; i <= static_cast<int>(get_best_level()); ++i)
      names.push_back(get_level_name(static_cast<Level>(i)));
    return names;
  });
}

}  // namespace topobayes::bindings
