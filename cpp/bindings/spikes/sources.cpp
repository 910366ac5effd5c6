#include "spikes.hpp"
#include "spikes/observation/dense_counts.hpp"
#include "spikes/observation/spike_trains.hpp"

namespace topobayes::bindings {
namespace {

using namespace spikes;
using namespace py::literals;

template <class T, class... Others>
std::unique_ptr<ObservationSource> view_dense_counts(const py::array& counts) {
  if (py::isinstance<py::array_t<T>>(counts)) {
    return std::make_unique<DenseCounts<T>>(counts.data(), counts.shape(0), counts.shape(1),
                                            counts.strides(0), counts.strides(1));
  }
  if constexpr (sizeof...(Others) > 0) return view_dense_counts<Others...>(counts);
  fail("counts has a dtype that cannot be read in place");
}

/// The arrays are viewed, not converted, so the source is valid only as long as their lists.
SpikeTrainSource view_spike_trains(const std::vector<ExactArray<double>>& times,
                                   const std::vector<std::optional<ExactArray<double>>>& valid,
                                   const Array<double>& epochs, double window, double step) {
  std::vector<SpikeTrain> trains;
  for (std::size_t unit = 0; unit < times.size(); ++unit) {
    trains.push_back({{times[unit].data(), static_cast<std::size_t>(times[unit].size())}, {}});
    if (const auto& intervals = valid.at(unit))
      trains.back().valid_intervals.emplace(intervals->data(), intervals->size());
  }
  return SpikeTrainSource(std::move(trains), view(epochs), window, step);
}

}  // namespace

void bind_sources(py::module_ module) {
  py::class_<ObservationSource>(module, "ObservationSource")
      .def_property_readonly("epoch_offsets", [](const ObservationSource& source) {
        return to_numpy(source.epoch_offsets(), {std::ssize(source.epoch_offsets())});
      });
  module.def("view_dense_counts",
             view_dense_counts<std::int64_t, double, std::uint8_t, float, std::int32_t, std::int16_t,
                               std::int8_t, std::uint16_t, std::uint32_t, std::uint64_t>,
             py::keep_alive<0, 1>());
  py::class_<SpikeTrainSource, ObservationSource>(module, "SpikeTrainSource")
      .def(py::init(&view_spike_trains), "times"_a.noconvert(), "valid"_a.noconvert(), "epochs"_a, "window"_a,
           "step"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("compute_centers", [](const SpikeTrainSource& source) {
        Array<double> centers(source.window_count());
        source.write_centers(centers.mutable_data());
        return centers;
      });
  module.def("select_spikes", [](const Array<std::int64_t>& ticks, const Array<std::int32_t>& units,
                                 const Array<std::uint8_t>& is_selected, double tick_rate) {
    Array<double> times(ticks.size());
    Array<std::int32_t> ids(ticks.size());
    double* selected_times = times.mutable_data();
    std::int32_t* selected_ids = ids.mutable_data();
    const Index count = call_without_gil([&] {
      return select_spikes(view(ticks), view(units), view(is_selected), tick_rate, selected_times,
                           selected_ids);
    });
    const py::slice selected(0, count, 1);
    return py::make_tuple(times[selected], ids[selected]);
  });
}

}  // namespace topobayes::bindings
