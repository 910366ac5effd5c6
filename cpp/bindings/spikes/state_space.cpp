#include "spikes.hpp"
#include "spikes/state_space/stencil.hpp"
#include "spikes/state_space/support.hpp"
#include "spikes/state_space/track_bins.hpp"

namespace topobayes::bindings {

using namespace spikes;
using namespace py::literals;

void bind_state_spaces(py::module_ module) {
  py::class_<StateSpace, std::shared_ptr<StateSpace>>(module, "StateSpace");
  py::class_<Axis>(module, "Axis").def(py::init<std::vector<double>, double, bool>());
  py::class_<Grid, StateSpace, std::shared_ptr<Grid>>(module, "GridSpace").def(py::init<std::vector<Axis>>());

  PYBIND11_NUMPY_DTYPE(TrackPoint, edge, offset);
  const auto to_array = [](std::vector<TrackPoint> points) {
    const Index count = std::ssize(points);
    return to_numpy(std::move(points), {count});
  };
  py::class_<TrackGraph>(module, "TrackGeometry")
      .def(py::init([](const Array<double>& nodes, const Array<Index>& edges) {
        return TrackGraph(view(nodes), nodes.shape(1), view(edges));
      }))
      .def("project",
           [=](const TrackGraph& graph, const Array<double>& points) {
             return to_array(call_without_gil([&] { return graph.project(view(points)); }));
           })
      .def("project_trajectory",
           [=](const TrackGraph& graph, const Array<double>& points, const Array<double>& weights,
               const Array<std::uint8_t>& is_continuation) {
             return to_array(call_without_gil([&] {
               return graph.project_trajectory(view(points), view(weights), view(is_continuation));
             }));
           })
      .def("compute_distances",
           [](const TrackGraph& graph, const Array<TrackPoint>& a, const Array<TrackPoint>& b) {
             std::vector<double> distances(std::min(a.size(), b.size()));
             for (Index i = 0; i < std::ssize(distances); ++i)
               distances[i] = graph.compute_distance(a.data()[i], b.data()[i]);
             return to_numpy(std::move(distances), {std::min(a.size(), b.size())});
           });
  py::class_<TrackBins, StateSpace, std::shared_ptr<TrackBins>>(module, "TrackSpace")
      .def(py::init([](const TrackGraph& graph, const Array<Index>& bin_counts) {
        return std::make_shared<TrackBins>(graph, view(bin_counts));
      }));

  module.def("grow_support", [](const Grid& grid, const Array<Index>& pass_counts, Index margin) {
    return to_numpy(call_without_gil([&] { return grow_support(grid, view(pass_counts), margin); }),
                    {grid.bin_count()});
  });
  module.def("label_components", [](const StateSpace& space, const Array<std::uint8_t>& is_supported) {
    return to_numpy(label_components(space, view(is_supported)), {space.bin_count()});
  });
  module.def(
      "smooth_maps",
      [](const StateSpace& space, const Array<std::uint8_t>& is_supported, const Array<double>& deviations,
         ExactArray<double> maps, const std::vector<Index>& reverse_modes) {
        const std::span values(maps.mutable_data(), maps.size());
        call_without_gil(
            [&] { smooth_maps(space, view(is_supported), view(deviations), reverse_modes, values); });
      },
      "space"_a, "is_supported"_a, "deviations"_a, "maps"_a.noconvert(),
      "reverse_modes"_a = std::vector<Index>{0});
}

}  // namespace topobayes::bindings
