#pragma once

// The circular-shift test of spatial information.

#include <span>
#include <vector>

#include "core/index.hpp"

namespace topobayes::spikes {

/// Returns each unit's p-value: the fraction of `shift_count` evenly spaced circular shifts of its spikes,
/// including shift 0, whose unsmoothed map has at least the recorded information, summed over spikes.
///
/// `sample_bins` has the animal's bin in each sample of time, or −1 if the sample is excluded; its length
/// is a multiple of `shift_count`. `spike_samples` has, for each unit, the sample index of each spike.
std::vector<double> test_spatial_information(std::span<const Index> sample_bins,
                                             std::span<const std::span<const Index>> spike_samples,
                                             Index shift_count);

}  // namespace topobayes::spikes
