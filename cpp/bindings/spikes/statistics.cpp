#include "spikes.hpp"
#include "spikes/statistics/information.hpp"

namespace topobayes::bindings {

void bind_statistics(py::module_ module) {
  module.def(
      "test_spatial_information",
      [](const Array<Index>& sample_bins, const std::vector<Array<Index>>& spike_samples, Index shift_count) {
        std::vector<std::span<const Index>> views;
        for (const auto& samples : spike_samples) views.push_back(view(samples));
        return to_numpy(call_without_gil([&] {
                          return spikes::test_spatial_information(view(sample_bins), views, shift_count);
                        }),
                        {std::ssize(views)});
      });
}

}  // namespace topobayes::bindings
