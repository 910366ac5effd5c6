#include "spikes.hpp"
#include "spikes/observation/mark_quantizer.hpp"

namespace topobayes::bindings {

void bind_marks(py::module_ module) {
  using spikes::MarkQuantizer;
  py::class_<MarkQuantizer, std::shared_ptr<MarkQuantizer>>(module, "MarkQuantizer")
      .def(
          py::init([](const Array<Index>& group_ids, const Array<Index>& offsets, const Array<double>& scales,
                      const Array<double>& centroids, const Array<double>& thresholds) {
            return std::make_shared<MarkQuantizer>(view(group_ids), view(offsets), view(scales),
                                                   view(centroids), view(thresholds));
          }))
      .def("find_components", [](const MarkQuantizer& quantizer, const Array<Index>& group_ids,
                                 const Array<double>& marks) {
        constexpr Index kSpikesPerTask = 1 << 13;
        const Index count = group_ids.size();
        require(marks.size() == count * quantizer.mark_count(), "group_ids and marks do not match");
        std::vector<Index> components(count);
        call_without_gil([&] {
          parallel_for(ceil_div(count, kSpikesPerTask), [&](Index task, int) {
            for (Index i = task * kSpikesPerTask; i < std::min(count, (task + 1) * kSpikesPerTask); ++i) {
              components[i] =
                  quantizer.find_component(group_ids.data()[i], marks.data() + i * quantizer.mark_count());
            }
          });
        });
        return to_numpy(std::move(components), {count});
      });
}

}  // namespace topobayes::bindings
