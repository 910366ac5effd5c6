#include "spikes/stream/trigger.hpp"

#include "c_api/boundary.hpp"

using namespace topobayes;
using namespace topobayes::c_api;
using namespace topobayes::spikes;

struct topobayes_trigger {
  Trigger trigger;
};

topobayes_status topobayes_trigger_create(const topobayes_trigger_options* options,
                                          topobayes_trigger** trigger, topobayes_error* error) {
  return create_handle(trigger, error, [&] {
    require(options, "options is NULL");
    return Trigger({options->window, options->step != 0 ? options->step : options->window, options->threshold,
                    options->min_rate, options->refractory});
  });
}

void topobayes_trigger_destroy(topobayes_trigger* trigger) { delete trigger; }

topobayes_status topobayes_trigger_update(topobayes_trigger* trigger, double region_probability,
                                          double mode_probability, double spikes, int32_t observed,
                                          int32_t* fired) {
  if (fired) *fired = 0;
  if (!trigger || !fired) return TOPOBAYES_BAD_ARGUMENT;
  *fired = trigger->trigger.process_window(region_probability, mode_probability, spikes, observed != 0);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_trigger_reset(topobayes_trigger* trigger) {
  if (!trigger) return TOPOBAYES_BAD_ARGUMENT;
  trigger->trigger.reset();
  return TOPOBAYES_OK;
}
