#include "spikes/model.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "kernels/spikes/scan.hpp"
#include "kernels/spikes/transition.hpp"

namespace topobayes::spikes {
namespace {

bool is_invalid_rate(double rate) { return rate < 0 || rate > RateTable::kMaxRate; }

std::vector<std::uint8_t> find_mapped_units(std::span<const double> rates, Index bin_count) {
  const Index unit_count = std::ssize(rates) / bin_count;
  require(unit_count > 0 && unit_count * bin_count == std::ssize(rates) && unit_count < RateTable::kMaxUnits,
          "rates has ", rates.size(), " values; expected one for each unit in each of ", bin_count, " bins");
  std::vector<std::uint8_t> has_map(unit_count);
  for (Index unit = 0; unit < unit_count; ++unit) {
    has_map[unit] =
        std::ranges::any_of(rates.subspan(unit * bin_count, bin_count), [](double x) { return x == x; });
  }
  require(std::ranges::count(has_map, 1) > 0,
          "rates is NaN everywhere; expected rates in Hz in visited bins");
  return has_map;
}

std::vector<std::uint8_t> find_support(std::span<const double> rates, std::span<const std::uint8_t> has_map) {
  constexpr Index kRatesPerTask = 1 << 18;
  const Index unit_count = std::ssize(has_map), bin_count = std::ssize(rates) / unit_count;
  const Index chunk = std::max<Index>(1024, kRatesPerTask / unit_count);
  std::vector<double> sums(bin_count);
  parallel_for(ceil_div(bin_count, chunk), [&](Index task, int) {
    const Index first = task * chunk, size = std::min(chunk, bin_count - first);
    for (Index unit = 0; unit < unit_count; ++unit) {
      const double* row = &rates[unit * bin_count + first];
      if (!has_map[unit] || scan_kernels().add_checked(row, size, RateTable::kMaxRate, &sums[first]))
        continue;
      fail("rates has ", *std::find_if(row, row + size, is_invalid_rate), " for unit ", unit,
           "; expected finite rates of at least 0 Hz, or NaN in a bin never visited");
    }
  });
  std::vector<std::uint8_t> is_supported(bin_count);
  std::ranges::transform(sums, is_supported.begin(), [](double sum) { return sum == sum; });
  require(std::ranges::count(is_supported, 1) > 0,
          "rates leaves no bin to decode: in each one, some unit's rate is NaN");
  return is_supported;
}

void check_modes(const MovementModes& modes, const StateSpace& space) {
  const Index count = modes.mode_count();
  const auto check = [](const char* name, const auto& values, Index size, double low, double high) {
    require(std::ssize(values) == size &&
                std::ranges::all_of(values, [&](auto x) { return x >= low && x <= high; }),
            "the modes' ", name, " have the wrong size, or a value outside ", low, " to ", high);
  };
  require(count <= kMaxModes, "there are ", count, " modes; the limit is ", kMaxModes);
  check("reverse_modes", modes.reverse_modes, count, 0, count - 1);
  check("probabilities", modes.probabilities, count * space.bin_count(), 0, 1);
  check("velocities", modes.velocities, count * space.axis_count() * space.bin_count(), -1e100, 1e100);
  check("diffusion_scales", modes.diffusion_scales, count, 0, 1e100);
  check("switch_rates", modes.switch_rates, count * count, 0, 1e100);
}

}  // namespace

Model::Model(std::shared_ptr<const StateSpace> space, std::span<const double> rates, MovementModes modes,
             std::span<const double> mode_rates)
    : space_(std::move(space)),
      has_map_(find_mapped_units(rates, space_->bin_count())),
      tiling_(find_support(rates, has_map_)),
      pooled_table_(tiling_, rates, unit_count()),
      modes_(std::move(modes)),
      features_(space_->feature_pair_count() * 2 * tiling_.slot_count()) {
  check_modes(modes_, *space_);
  require(mode_rates.size() == modes_.mode_count() * rates.size() &&
              std::ranges::none_of(mode_rates, is_invalid_rate),
          "mode_rates must have the shape of rates for each mode, and finite rates of at least 0 Hz");
  if (!mode_rates.empty()) mode_table_.emplace(tiling_, mode_rates, unit_count());

  for (Index pair = 0; pair < space_->feature_pair_count(); ++pair) {
    const auto values = space_->compute_features(pair);
    for (Index slot = 0; slot < tiling_.slot_count(); ++slot) {
      if (!tiling_.is_supported(slot)) continue;
      double* first =
          &features_[(pair * tiling_.tile_count() + slot / kTileSize) * 2 * kTileSize + slot % kTileSize];
      first[0] = values[tiling_.get_bin(slot)][0], first[kTileSize] = values[tiling_.get_bin(slot)][1];
    }
  }
}

}  // namespace topobayes::spikes
