#include "spikes/replay/replay.hpp"
#include "spikes.hpp"

namespace topobayes::bindings {

void bind_replay(py::module_ module) {
  using namespace spikes::replay;
  using namespace py::literals;
  PYBIND11_NUMPY_DTYPE(EventScores, windows, units, spikes, track, track_probability, correlation, jump,
                       path_length, line_score, first_bin, last_bin, first_window, last_window, p_values,
                       z_scores);
  py::class_<Track>(module, "ReplayTrack")
      .def(py::init([](const Array<double>& rates, const Array<double>& centers, const Array<double>& periods,
                       const Array<std::uint8_t>& possible) {
        return Track(view(rates), view(centers), view(periods), view(possible));
      }));
  module.def(
      "score_events",
      [](const std::vector<Track>& tracks, const spikes::ObservationSource& source,
         const Array<double>& starts, double window, int score, const std::vector<int>& kinds, Index shuffles,
         std::uint64_t seed, double band, Index min_windows, Index min_units, double max_p_value) {
        ReplayOptions options{
            window, static_cast<Score>(score), {}, shuffles, seed, band, min_windows, min_units, max_p_value};
        for (const int kind : kinds) options.kinds.push_back(static_cast<Shuffle>(kind));
        return to_numpy(call_without_gil([&] { return score_events(tracks, source, view(starts), options); }),
                        {starts.size()});
      },
      "tracks"_a, "source"_a, "starts"_a, "window"_a, "score"_a, "kinds"_a, "shuffles"_a, "seed"_a, "band"_a,
      "min_windows"_a, "min_units"_a, "max_p_value"_a);
  PYBIND11_NUMPY_DTYPE(TrackEvidence, windows, mean_probability, sum_log_probability);
  module.def("compute_track_evidence", [](const std::vector<Track>& tracks,
                                          const spikes::ObservationSource& source, double window) {
    return to_numpy(call_without_gil([&] { return compute_track_evidence(tracks, source, window); }),
                    {std::ssize(source.epoch_offsets()) - 1, std::ssize(tracks)});
  });
}

}  // namespace topobayes::bindings
