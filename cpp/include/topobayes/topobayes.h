/* topobayes: Bayesian decoding of position from spikes, and of stimuli from brain volumes.
 *
 * Arrays are the caller's, in C order, and are not kept after a call returns.
 * A model is immutable: any number of threads and streams may use it at once, and its streams may outlive it.
 * A stream or a volume decoder is for one thread at a time.
 * Calls marked REAL TIME allocate nothing, take no lock, start no thread and make no system call.
 */
#ifndef TOPOBAYES_H
#define TOPOBAYES_H

#include <stdint.h>

#if defined(_WIN32) && defined(topobayes_EXPORTS)
#define TOPOBAYES_API __declspec(dllexport)
#elif defined(_WIN32)
#define TOPOBAYES_API __declspec(dllimport)
#else
#define TOPOBAYES_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions and errors ---- */

/* Changes whenever a struct or a signature here does. */
#define TOPOBAYES_ABI_VERSION 1

TOPOBAYES_API int32_t topobayes_abi_version(void);
/* The release, such as "0.1.0". */
TOPOBAYES_API const char* topobayes_version(void);

typedef int32_t topobayes_status;
enum {
  TOPOBAYES_OK = 0,
  TOPOBAYES_BAD_ARGUMENT = 1,
  TOPOBAYES_UNREADABLE_FILE = 2,
  TOPOBAYES_BAD_FILE = 3,
  TOPOBAYES_OUT_OF_MEMORY = 4,
  TOPOBAYES_PAST_HORIZON = 5,
  TOPOBAYES_TOO_MANY_GAPS = 6,
  TOPOBAYES_BAD_COUNTS = 7,
  TOPOBAYES_INTERNAL_ERROR = 8
};

/* REAL TIME. What a status means, as static text. */
TOPOBAYES_API const char* topobayes_status_message(topobayes_status status);

/* Calls that take one of these, which may be NULL, write the exact cause of a failure into it. */
typedef struct topobayes_error {
  char message[512];
} topobayes_error;

/* ---- Spike models ---- */

typedef struct topobayes_model topobayes_model;

/* Opens what SpikeDecoder.save wrote. The path is UTF-8. On failure, *model is NULL. */
TOPOBAYES_API topobayes_status topobayes_model_load(const char* path, topobayes_model** model,
                                                    topobayes_error* error);
/* The same, from the file's bytes. */
TOPOBAYES_API topobayes_status topobayes_model_parse(const void* bytes, int64_t size, topobayes_model** model,
                                                     topobayes_error* error);

/* A model's arrays. Zero the struct first: NULL and 0 give the defaults in brackets. */
typedef struct topobayes_model_arrays {
  int64_t units, axes;
  const int64_t* shape;    /* (axes) */
  const double* rates;     /* (units, bins) in Hz; NaN where never visited */
  double window;           /* seconds */
  const int64_t* unit_ids; /* (units) [0, 1, ...] */
  const double* centers;   /* each axis' rising bin centres, one axis after another [0, 1, ...] */
  const double* periods;   /* (axes); 0 on a straight axis [all straight] */
  const double* prior;     /* (bins) [flat] */
  double tempering;        /* the likelihood's exponent [1] */
  const double* diffusion; /* (axes): the random walk's variance per second [no dynamics] */
  double jump_rate;        /* the walk's jumps per second [0.01] */
} topobayes_model_arrays;

TOPOBAYES_API topobayes_status topobayes_model_create(const topobayes_model_arrays* arrays,
                                                      topobayes_model** model, topobayes_error* error);

enum {
  TOPOBAYES_KEEP_DYNAMICS = 0,
  TOPOBAYES_NO_DYNAMICS = 1,
  TOPOBAYES_RANDOM_WALK = 2,
  TOPOBAYES_MOMENTUM = 3, /* needs a model that was fitted with movement modes */
  TOPOBAYES_SWITCHING = 4 /* the modes are stationary, continuous, fragmented and nonspatial */
};

/* Zero the struct first: NULL and 0 keep the model's own values, as does NAN in an array. */
typedef struct topobayes_dynamics_options {
  int32_t dynamics;
  double window; /* seconds; also the step */
  const double*
      mode_speeds; /* (2): of the stationary and the continuous mode, in position units per second */
  const double* dwell_times; /* (4): the mean seconds in each switching mode */
} topobayes_dynamics_options;

/* Creates a model with other dynamics, which shares the rate maps of `source` and may outlive it. */
TOPOBAYES_API topobayes_status topobayes_model_with_dynamics(const topobayes_model* source,
                                                             const topobayes_dynamics_options* options,
                                                             topobayes_model** model, topobayes_error* error);

/* REAL TIME. The number of modes of the model's dynamics, in the order of Python's mode_names; 0 for NULL. */
TOPOBAYES_API int64_t topobayes_model_mode_count(const topobayes_model* model);

/* REAL TIME. The number of marks per spike of a clusterless model; 0 for any other, and for NULL. */
TOPOBAYES_API int64_t topobayes_model_mark_count(const topobayes_model* model);

/* NULL is allowed, as in each destroy. */
TOPOBAYES_API void topobayes_model_destroy(topobayes_model* model);

/* Its pointers last as long as the model. */
typedef struct topobayes_model_info {
  int64_t units, axes, bins;
  const int64_t* shape;    /* (axes); on a track graph, bins followed by ones */
  const int64_t* unit_ids; /* (units); if they were strings in Python, their indices in units_ */
  const double* centers; /* each axis' bin centres, one axis after another; on a track graph, (bins, axes) */
  double window, step;   /* seconds */
  int32_t has_dynamics;
} topobayes_model_info;

/* REAL TIME. */
TOPOBAYES_API topobayes_status topobayes_model_describe(const topobayes_model* model,
                                                        topobayes_model_info* info);

/* Where results go, a row for each window. Zero the struct, and set the ones that you want. */
typedef struct topobayes_estimates {
  double* map;       /* (windows, axes): the centre of the most probable bin */
  double* mean;      /* (windows, axes) */
  double* spread;    /* (windows, axes): the posterior's standard deviation */
  double* spikes;    /* (windows) */
  double* posterior; /* (windows, bins) */
  /* Only streams write these. */
  int64_t* end_ticks;    /* (windows): the first tick after the window */
  int64_t* active_units; /* (windows) */
  uint8_t* observed;     /* (windows): 0 if the window touches a gap, or is in an implausible silence */
  double* regions;       /* (windows, regions): the probability of each */
} topobayes_estimates;

/* Decodes consecutive windows of (windows, units) counts, silent ones too, on several threads. The columns
 * follow the model's unit_ids. With dynamics, `causal` chooses the filter (not 0) or the smoother (0). */
TOPOBAYES_API topobayes_status topobayes_decode(const topobayes_model* model, const double* counts,
                                                int64_t windows, int32_t causal,
                                                const topobayes_estimates* out, topobayes_error* error);

/* The same, and also writes the (windows, modes) probability of each mode. */
TOPOBAYES_API topobayes_status topobayes_decode_with_modes(const topobayes_model* model, const double* counts,
                                                           int64_t windows, int32_t causal,
                                                           const topobayes_estimates* out,
                                                           double* mode_probability, topobayes_error* error);

/* ---- Streams ---- */

typedef struct topobayes_stream topobayes_stream;

/* Zero the struct first: NULL and 0 give the defaults in brackets. */
typedef struct topobayes_stream_options {
  double tick_rate;      /* ticks per second; required */
  int64_t start_tick;    /* where the first window starts */
  double lateness;       /* seconds that a window stays open after its end */
  double horizon;        /* a tick more than this many seconds ahead is taken as corrupt [3600] */
  int64_t capacity;      /* spikes that can wait for their windows [65536] */
  const double* regions; /* (region_count, bins): 1 in the region's bins and 0 elsewhere */
  int64_t region_count;
  const int64_t* units; /* (unit_count): the ids being recorded; the others are left out [all] */
  int64_t unit_count;
  /* In place of the model's own. */
  double window, step; /* a new window is also the step, unless that is set */
  double tempering;
  const double* prior;     /* (bins) */
  const double* diffusion; /* (axes); turns dynamics on */
  double jump_rate;
  int32_t no_dynamics; /* not 0 turns them off */
} topobayes_stream_options;

TOPOBAYES_API topobayes_status topobayes_stream_create(const topobayes_model* model,
                                                       const topobayes_stream_options* options,
                                                       topobayes_stream** stream, topobayes_error* error);
TOPOBAYES_API void topobayes_stream_destroy(topobayes_stream* stream);

/* REAL TIME. Takes spikes in any order. Those that cannot be used are counted: see topobayes_stream_lost. */
TOPOBAYES_API topobayes_status topobayes_stream_push(topobayes_stream* stream, const int64_t* ticks,
                                                     const int64_t* unit_ids, int64_t count);

/* REAL TIME. The same for a clusterless model, with each spike's electrode group and its (count, mark_count)
 * marks. A NAN mark is ignored. A spike of an unknown group, or unlike any in training, counts as unknown. */
TOPOBAYES_API topobayes_status topobayes_stream_push_marks(topobayes_stream* stream, const int64_t* ticks,
                                                           const int64_t* group_ids, const double* marks,
                                                           int64_t count, int64_t mark_count);

/* REAL TIME. Closes up to `room` windows whose end plus the lateness is at or before `now_tick`, and sets
 * *closed. If that equals `room`, call again. A `now_tick` past the horizon changes nothing. Unless the
 * horizon was set, nor does one that skips a silence of all units that the rate maps make implausible: 500
 * expected spikes, and at least 10 s. Both return TOPOBAYES_PAST_HORIZON. */
TOPOBAYES_API topobayes_status topobayes_stream_advance(topobayes_stream* stream, int64_t now_tick,
                                                        int64_t room, const topobayes_estimates* out,
                                                        int64_t* closed);

/* REAL TIME. Closes the next windows with ready-made (windows, units) counts, to which any pushed spikes are
 * added. There is a column for each of the model's unit_ids, left out or not. */
TOPOBAYES_API topobayes_status topobayes_stream_push_counts(topobayes_stream* stream, const double* counts,
                                                            int64_t windows, const topobayes_estimates* out);

/* REAL TIME. Writes the (bins) posterior of the window closed last; before any, the prior. */
TOPOBAYES_API topobayes_status topobayes_stream_posterior(const topobayes_stream* stream, double* posterior);

/* REAL TIME. Writes the (modes) probability of each mode in the window closed last; before any, the prior's.
 */
TOPOBAYES_API topobayes_status topobayes_stream_mode_probability(const topobayes_stream* stream,
                                                                 double* probability);

/* REAL TIME. Says that nothing was recorded from `start_tick` up to `stop_tick`. The open windows that touch
 * the gap are missing data, not silence, and their spikes are reported but not used. Up to 256 gaps can wait
 * for their windows. */
TOPOBAYES_API topobayes_status topobayes_stream_mark_gap(topobayes_stream* stream, int64_t start_tick,
                                                         int64_t stop_tick);

/* REAL TIME. Forgets waiting spikes, gaps and the position, and starts the windows again. */
TOPOBAYES_API topobayes_status topobayes_stream_reset(topobayes_stream* stream, int64_t start_tick);

/* Since the stream was made. */
typedef struct topobayes_lost_spikes {
  int64_t late;     /* arrived after one of their windows had closed, or from before the start */
  int64_t unknown;  /* of units that the model does not have, or that are left out */
  int64_t overflow; /* past the horizon, or over the capacity */
} topobayes_lost_spikes;

/* REAL TIME. */
TOPOBAYES_API topobayes_status topobayes_stream_lost(const topobayes_stream* stream,
                                                     topobayes_lost_spikes* lost);

/* ---- Triggers ---- */

/* Decides from a stream's estimates when to stimulate. It is for one thread at a time. */
typedef struct topobayes_trigger topobayes_trigger;

/* Zero the struct first: 0 gives the defaults in brackets. */
typedef struct topobayes_trigger_options {
  double window;     /* the stream's, in seconds; required */
  double step;       /* the stream's [window] */
  double threshold;  /* the region's probability must exceed this; required */
  double min_rate;   /* spikes per second of all units, averaged with a time constant of 20 ms [none] */
  double refractory; /* the minimum seconds between two triggers [none] */
} topobayes_trigger_options;

TOPOBAYES_API topobayes_status topobayes_trigger_create(const topobayes_trigger_options* options,
                                                        topobayes_trigger** trigger, topobayes_error* error);
TOPOBAYES_API void topobayes_trigger_destroy(topobayes_trigger* trigger);

/* REAL TIME. Takes the estimates of each window in order, and sets *fired to 0 or 1. `mode_probability` must
 * exceed 0.5: pass 1 for any mode, or advance with a room of 1 and use topobayes_stream_mode_probability. */
TOPOBAYES_API topobayes_status topobayes_trigger_update(topobayes_trigger* trigger, double region_probability,
                                                        double mode_probability, double spikes,
                                                        int32_t observed, int32_t* fired);

/* REAL TIME. Clears the population rate and the refractory period. */
TOPOBAYES_API topobayes_status topobayes_trigger_reset(topobayes_trigger* trigger);

/* ---- Brain volumes ---- */

typedef struct topobayes_volume_decoder topobayes_volume_decoder;

/* Opens one subject, counted from 0, of a fit with a design that TLSA.save wrote. */
TOPOBAYES_API topobayes_status topobayes_volume_decoder_load(const char* path, int64_t subject,
                                                             topobayes_volume_decoder** decoder,
                                                             topobayes_error* error);
TOPOBAYES_API topobayes_status topobayes_volume_decoder_parse(const void* bytes, int64_t size,
                                                              int64_t subject,
                                                              topobayes_volume_decoder** decoder,
                                                              topobayes_error* error);
TOPOBAYES_API void topobayes_volume_decoder_destroy(topobayes_volume_decoder* decoder);

typedef struct topobayes_volume_info {
  int64_t features;         /* the voxels that were fitted */
  int64_t grid_size;        /* the voxels of a whole volume; 0 if the fit was to arrays */
  const int64_t* shape;     /* (3): that volume's, as in the fitted files; NULL if the fit was to arrays */
  int64_t covariates;       /* the design's columns */
  const double* covariance; /* (covariates, covariates): the posterior's; each push rewrites it */
} topobayes_volume_info;

/* REAL TIME. */
TOPOBAYES_API topobayes_status topobayes_volume_decoder_describe(const topobayes_volume_decoder* decoder,
                                                                 topobayes_volume_info* info);

/* How each voxel is cleaned by the run so far. It starts as the fit's own runs were cleaned. */
enum { TOPOBAYES_BASELINE_NONE = 0, TOPOBAYES_BASELINE_CENTER = 1, TOPOBAYES_BASELINE_STANDARDIZE = 2 };

/* REAL TIME. Also starts a new run. */
TOPOBAYES_API topobayes_status topobayes_volume_decoder_set_baseline(topobayes_volume_decoder* decoder,
                                                                     int32_t baseline);
/* REAL TIME. Starts a new run, with a new baseline. */
TOPOBAYES_API topobayes_status topobayes_volume_decoder_reset(topobayes_volume_decoder* decoder);

/* What a volume's values are. */
enum {
  TOPOBAYES_FITTED_FEATURES = 0,    /* `features` values, in the order of the fit's coords */
  TOPOBAYES_FIRST_AXIS_FASTEST = 1, /* `grid_size` values, as a NIfTI file stores them */
  TOPOBAYES_LAST_AXIS_FASTEST = 2   /* `grid_size` values, as a C array of that shape does */
};

/* REAL TIME. Takes the next volume, of `size` values in one of those orders, and unless `mean` is NULL writes
 * the covariates' posterior mean. A value that is not finite counts as missing. */
TOPOBAYES_API topobayes_status topobayes_volume_decoder_push(topobayes_volume_decoder* decoder,
                                                             const float* volume, int64_t size, int32_t order,
                                                             double* mean);

/* REAL TIME. The latest volume's (count) log posterior over the rows of (count, covariates) `candidates`.
 * `log_prior` is (count), or NULL for a flat one. -INFINITY in it rules a candidate out. */
TOPOBAYES_API topobayes_status topobayes_volume_decoder_classify(const topobayes_volume_decoder* decoder,
                                                                 const double* candidates, int64_t count,
                                                                 const double* log_prior,
                                                                 double* log_posterior);

#ifdef __cplusplus
}
#endif
#endif
