// Streams. A step takes microseconds, so only a long catch-up releases the GIL.

#include "spikes/stream/stream.hpp"

#include <mutex>
#include <utility>

#include "spikes.hpp"

namespace topobayes::bindings {
namespace {

using namespace spikes;
using namespace py::literals;

/// The estimates of some windows in one allocation. Python gets views, which are created on access.
struct StreamResult {
  /// `posterior_shape` is empty if there is no posterior. A `single_region` has no axis of its own.
  StreamResult(Index window_count, Index coordinate_count, Index mode_count, Index region_count,
               bool single_region, std::vector<Index> posterior_shape)
      : window_count(window_count),
        coordinate_count(coordinate_count),
        mode_count(mode_count),
        region_count(region_count),
        single_region(single_region),
        posterior_shape(std::move(posterior_shape)) {
    Index bin_count = !this->posterior_shape.empty();
    for (const Index size : this->posterior_shape) bin_count *= size;
    byte_count = window_count * (8 * (3 * coordinate_count + 4 + mode_count + region_count + bin_count) + 1);
    memory.reset(new char[byte_count]);
    char* next = memory.get();
    const auto allocate = [&]<class T>(T*& field, Index column_count) {
      field = reinterpret_cast<T*>(std::exchange(next, next + sizeof(T) * window_count * column_count));
    };
    for (double** field : {&out.state.map, &out.state.mean, &out.state.spread})
      allocate(*field, coordinate_count);
    allocate(out.state.spike_counts, 1), allocate(out.times, 1), allocate(out.end_ticks, 1),
        allocate(out.active_unit_counts, 1);
    allocate(out.state.mode_probability, mode_count), allocate(out.regions, region_count);
    if (bin_count) allocate(out.state.posterior, bin_count);
    allocate(out.state.is_observed, 1);  // last, so that the others are aligned
  }

  Index window_count, coordinate_count, mode_count, region_count, byte_count;
  bool single_region;
  std::vector<Index> posterior_shape;
  std::unique_ptr<char[]> memory;
  StreamEstimates out;
};

/// A stream that Python threads may share.
struct SharedStream {
  SharedStream(const Decoder& decoder, const StreamOptions& options, bool is_growable, bool single_region)
      : stream(decoder, options), is_growable(is_growable), single_region(single_region) {}

  std::unique_lock<std::mutex> acquire_lock() {
    std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock) py::gil_scoped_release(), lock.lock();
    return lock;
  }

  StreamResult close_windows(Index count, bool posterior, const double* counts) {
    constexpr Index kMaxStatesWithGil = 100'000;
    const Model& model = stream.model();
    StreamResult result(count, model.space().coordinate_count(), stream.mode_count(), stream.region_count(),
                        single_region, posterior ? model.space().get_shape() : std::vector<Index>());
    std::optional<py::gil_scoped_release> released;
    if (count * stream.mode_count() * model.tiling().slot_count() > kMaxStatesWithGil) released.emplace();
    for (Index w = 0; w < count; ++w)
      stream.close_window(result.out, w, counts ? counts + w * model.unit_count() : nullptr);
    return result;
  }

  Stream stream;
  bool is_growable, single_region;
  std::mutex mutex;
};

void bind_result(py::module_ module) {
  using R = const StreamResult&;
  py::class_<StreamResult> result(module, "StreamResult", "The windows that one call closed. See Stream.");
  // `locate` returns a field's address and the shape of one window's value.
  const auto bind_field = [&](const char* name, auto locate) {
    result.def_property_readonly(name, [locate](py::handle self) -> py::object {
      R r = self.cast<R>();
      auto [values, shape] = locate(r);
      shape.insert(shape.begin(), r.window_count);
      return values ? py::object(py::array_t<std::remove_pointer_t<decltype(values)>>(shape, values, self))
                    : py::none();
    });
  };
  using Shape = std::vector<Index>;
  bind_field("map", [](R r) { return std::pair(r.out.state.map, Shape{r.coordinate_count}); });
  bind_field("mean", [](R r) { return std::pair(r.out.state.mean, Shape{r.coordinate_count}); });
  bind_field("spread", [](R r) { return std::pair(r.out.state.spread, Shape{r.coordinate_count}); });
  bind_field("posterior", [](R r) { return std::pair(r.out.state.posterior, r.posterior_shape); });
  bind_field("mode_probability",
             [](R r) { return std::pair(r.out.state.mode_probability, Shape{r.mode_count}); });
  bind_field("n_spikes", [](R r) { return std::pair(r.out.state.spike_counts, Shape{}); });
  bind_field("times", [](R r) { return std::pair(r.out.times, Shape{}); });
  bind_field("end_ticks", [](R r) { return std::pair(r.out.end_ticks, Shape{}); });
  bind_field("n_units", [](R r) { return std::pair(r.out.active_unit_counts, Shape{}); });
  bind_field("observed",
             [](R r) { return std::pair(reinterpret_cast<bool*>(r.out.state.is_observed), Shape{}); });
  bind_field("region_probability",
             [](R r) { return std::pair(r.out.regions, r.single_region ? Shape{} : Shape{r.region_count}); });
  result.def(py::init([](Index window_count, Index coordinate_count, Index mode_count, Index region_count,
                         bool single_region, Shape posterior_shape, const std::string& content) {
    StreamResult r(window_count, coordinate_count, mode_count, region_count, single_region,
                   std::move(posterior_shape));
    require(std::ssize(content) == r.byte_count, "the pickled StreamResult is damaged");
    content.copy(r.memory.get(), content.size());
    return r;
  }));
  result.def("__reduce__", [](R r) {
    return py::make_tuple(
        py::type::of<StreamResult>(),
        py::make_tuple(r.window_count, r.coordinate_count, r.mode_count, r.region_count, r.single_region,
                       r.posterior_shape, py::bytes(r.memory.get(), r.byte_count)));
  });
  result.def("__len__", [](R r) { return r.window_count; });
  result.def("__repr__",
             [](R r) { return "<StreamResult: " + std::to_string(r.window_count) + " windows>"; });
}

}  // namespace

void bind_stream(py::module_ module) {
  bind_result(module);
  py::class_<StreamOptions>(module, "StreamOptions")
      .def(py::init<double, Index, double, std::optional<double>, Index, std::vector<double>>(),
           "tick_rate"_a, "start_tick"_a, "lateness"_a, "horizon"_a, "capacity"_a, "regions"_a);

  py::class_<SharedStream>(module, "SharedStream")
      .def(py::init<const Decoder&, const StreamOptions&, bool, bool>())
      .def("push",
           [](SharedStream& self, py::handle ticks, py::handle ids) {
             if (!py::isinstance<ExactArray<Index>>(ticks) || !py::isinstance<ExactArray<Index>>(ids))
               return false;
             const auto tick_array = py::reinterpret_borrow<ExactArray<Index>>(ticks);
             const auto id_array = py::reinterpret_borrow<ExactArray<Index>>(ids);
             if (tick_array.size() != id_array.size()) return false;
             const auto lock = self.acquire_lock();
             if (self.is_growable) self.stream.reserve(tick_array.size());
             self.stream.push(tick_array.data(), id_array.data(), tick_array.size());
             return true;
           })
      .def("push_marks",
           [](SharedStream& self, const Array<Index>& ticks, const Array<Index>& group_ids,
              const Array<double>& marks) {
             require(self.stream.mark_count() > 0 && group_ids.size() == ticks.size() &&
                         marks.size() == ticks.size() * self.stream.mark_count(),
                     "ticks, group_ids and marks do not have one row for each spike");
             const auto lock = self.acquire_lock();
             if (self.is_growable) self.stream.reserve(ticks.size());
             self.stream.push_marks(ticks.data(), group_ids.data(), marks.data(), ticks.size());
           })
      .def("advance",
           [](SharedStream& self, Index now_tick, bool posterior) {
             const auto lock = self.acquire_lock();
             const Index count = self.stream.count_due_windows(now_tick);
             require(count >= 0, "now_tick is ", now_tick,
                     ", which is past the stream's horizon or implausibly long after the last spike, so "
                     "nothing was done. If it is right, call mark_gap or reset, or set horizon");
             return self.close_windows(count, posterior, nullptr);
           })
      .def("push_counts",
           [](SharedStream& self, const Array<double>& counts, bool posterior) {
             const auto lock = self.acquire_lock();
             const Index count = counts.size() / self.stream.model().unit_count();
             require(self.stream.are_valid_counts(counts.data(), count),
                     "counts has a value that is negative or not finite; expected counts of at least 0");
             return self.close_windows(count, posterior, counts.data());
           })
      .def("get_posterior",
           [](SharedStream& self) {
             Array<double> posterior(self.stream.model().space().bin_count());
             self.acquire_lock(), self.stream.write_posterior(posterior.mutable_data(), nullptr);
             return posterior;
           })
      .def("mark_gap",
           [](SharedStream& self, Index start_tick, Index stop_tick) {
             require((self.acquire_lock(), self.stream.mark_gap(start_tick, stop_tick)), Stream::kMaxGaps,
                     " gaps are already pending; call advance first");
           })
      .def("reset",
           [](SharedStream& self, Index start_tick) { self.acquire_lock(), self.stream.reset(start_tick); })
      .def("get_lost_spikes", [](SharedStream& self) {
        const LostSpikes lost = (self.acquire_lock(), self.stream.lost_spikes());
        return std::tuple(lost.late, lost.unknown, lost.overflow);
      });
}

}  // namespace topobayes::bindings
