#include "spikes/stream/trigger.hpp"

#include "core/error.hpp"
#include "spikes.hpp"

namespace topobayes::bindings {

void bind_trigger(py::module_ module) {
  using spikes::Trigger;
  py::class_<Trigger>(module, "Trigger")
      .def(py::init([](double window, double step, double threshold, double min_rate, double refractory) {
        return Trigger({window, step, threshold, min_rate, refractory});
      }))
      .def("process_windows",
           [](Trigger& self, const Array<double>& region, const Array<double>& mode,
              const Array<double>& spike_counts, const Array<bool>& is_observed) {
             const Index count = region.size();
             require(mode.size() == count && spike_counts.size() == count && is_observed.size() == count,
                     "the windows' arrays differ in length");
             Array<bool> fired(count);
             for (Index w = 0; w < count; ++w) {
               fired.mutable_data()[w] = self.process_window(region.data()[w], mode.data()[w],
                                                             spike_counts.data()[w], is_observed.data()[w]);
             }
             return fired;
           })
      .def("reset", &Trigger::reset);
}

}  // namespace topobayes::bindings
