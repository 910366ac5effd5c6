#pragma once

#include <memory>
#include <optional>

#include "spikes/observation/rate_table.hpp"
#include "spikes/state_space/state_space.hpp"

namespace topobayes::spikes {

/// The modes of movement that are learned from tracking: immobile, and one for each running direction.
struct MovementModes {
  std::vector<double> probabilities;     ///< (modes, bins): P(mode | bin)
  std::vector<double> velocities;        ///< (modes, axes, bins): the mean, per second
  std::vector<double> diffusion_scales;  ///< (modes,): factors of the configuration's diffusion
  std::vector<double> switch_rates;  ///< (modes, modes): switches per second from a row's mode to a column's
  std::vector<Index> reverse_modes;  ///< (modes,): the mode of the opposite direction, as for Stencil

  Index mode_count() const { return std::ssize(reverse_modes); }
};

/// A state space with its rate maps. Immutable, so any number of threads may share one.
class Model {
 public:
  /// `rates` is (units, bins) in Hz. A bin is supported unless a unit is NaN there. A unit that is NaN
  /// everywhere has no map, and is excluded. `mode_rates` is (modes, units, bins), and empty without `modes`.
  Model(std::shared_ptr<const StateSpace> space, std::span<const double> rates, MovementModes modes = {},
        std::span<const double> mode_rates = {});

  const StateSpace& space() const { return *space_; }
  const Tiling& tiling() const { return tiling_; }
  Index unit_count() const { return std::ssize(has_map_); }
  bool has_map(Index unit) const { return has_map_[unit]; }

  /// The maps of all modes together.
  const RateTable& pooled_table() const { return pooled_table_; }
  const MovementModes& modes() const { return modes_; }
  /// One map for each of modes(), if there are any.
  const RateTable& mode_table() const { return *mode_table_; }

  /// The state space's features, by slot.
  FeatureView features() const {
    return {features_.data(), space_->feature_pair_count(), tiling_.tile_count()};
  }

 private:
  std::shared_ptr<const StateSpace> space_;
  std::vector<std::uint8_t> has_map_;
  Tiling tiling_;
  RateTable pooled_table_;
  MovementModes modes_;
  std::optional<RateTable> mode_table_;
  AlignedVector<double> features_;
};

}  // namespace topobayes::spikes
