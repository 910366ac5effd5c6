/* Damages saved files, mends the checksum so that the damage reaches the reader, and uses whatever opens. */
#include "check.h"

enum { CRC_AT = 12, SIZE_AT = 16, HEADER = 24, MOST_BYTES = 1 << 18 };

static void seal(unsigned char* bytes, int64_t size) {
  static uint32_t table[256];
  for (uint32_t i = 0; !table[255] && i < 256; ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xedb88320u;
  }
  uint32_t crc = ~0u;
  for (int64_t i = HEADER; i < size; ++i) crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 255];
  crc = ~crc, size -= HEADER;
  memcpy(bytes + CRC_AT, &crc, sizeof crc);
  memcpy(bytes + SIZE_AT, &size, sizeof size);
}

static void damage(unsigned char* bytes, int64_t size) {
  static const int64_t integers[] = {0, 1, 2, 3, -1, 33, INT32_MAX, (int64_t)1 << 39, INT64_MAX, INT64_MIN};
  const double reals[] = {0, -1, 1e-310, 1e-12, 1e12, 1e99, 1e308, INFINITY, -INFINITY, NAN};
  unsigned char* at = bytes + HEADER + draw(size - HEADER - 8);
  switch (draw(4)) {
    case 0:
      *at ^= 1 << draw(8);
      break;
    case 1:
      memcpy(at, &integers[draw(10)], 8);
      break;
    case 2:
      memcpy(at, &reals[draw(10)], 8);
      break;
    default:
      memmove(at, bytes + draw(size - 8), 8);
  }
}

static topobayes_status use_spike_model(const unsigned char* bytes, int64_t size) {
  topobayes_model* model;
  topobayes_stream* stream;
  const topobayes_status status = topobayes_model_parse(bytes, size, &model, NULL);
  double counts[64] = {1, 2}, numbers[64];
  int64_t ends[2], closed;
  const topobayes_estimates out = {.map = numbers, .mean = numbers, .spread = numbers, .end_ticks = ends};
  topobayes_decode(model, counts, 2, 0, &out, NULL);
  topobayes_stream_create(model, &(topobayes_stream_options){.tick_rate = 1000, .capacity = 4}, &stream,
                          NULL);
  topobayes_stream_push(stream, (int64_t[]){5, 150}, (int64_t[]){3, 17}, 2);
  topobayes_stream_push_marks(stream, (int64_t[]){5}, (int64_t[]){1}, (double[]){90, 80, 100, 110}, 1, 4);
  topobayes_stream_advance(stream, 200, 2, &out, &closed);
  topobayes_stream_destroy(stream);
  topobayes_model_destroy(model);
  return status;
}

static topobayes_status use_tlsa_fit(const unsigned char* bytes, int64_t size) {
  static float volume[MOST_BYTES];
  static double mean[MOST_BYTES];
  topobayes_volume_decoder* decoder;
  topobayes_volume_info info;
  const topobayes_status status = topobayes_volume_decoder_parse(bytes, size, 0, &decoder, NULL);
  if (topobayes_volume_decoder_describe(decoder, &info) == TOPOBAYES_OK) {
    OK(topobayes_volume_decoder_push(decoder, volume, info.features, TOPOBAYES_FITTED_FEATURES, mean));
    if (info.grid_size <= MOST_BYTES)
      topobayes_volume_decoder_push(decoder, volume, info.grid_size, TOPOBAYES_FIRST_AXIS_FASTEST, mean);
  }
  topobayes_volume_decoder_destroy(decoder);
  return status;
}

static void fuzz(const char* path, topobayes_status (*use)(const unsigned char*, int64_t), int rounds) {
  static unsigned char original[MOST_BYTES];
  FILE* file = fopen(path, "rb");
  CHECK(file);
  const int64_t whole = fread(original, 1, sizeof original, file);
  fclose(file);
  seal(original, whole);
  OK(use(original, whole));
  int opened = 0;
  for (int round = 0; round < rounds; ++round) {
    const int64_t size = draw(10) ? whole : HEADER + 9 + draw(whole - HEADER - 9);
    unsigned char* bytes = memcpy(malloc(size), original, size); /* exact, so that an overrun shows */
    for (int times = 1 + draw(3); times > 0; --times) damage(bytes, size);
    seal(bytes, size);
    const topobayes_status status = use(bytes, size);
    CHECK(status == TOPOBAYES_OK || status == TOPOBAYES_BAD_FILE || status == TOPOBAYES_BAD_ARGUMENT);
    opened += status == TOPOBAYES_OK;
    free(bytes);
  }
  printf("%s: %d of %d damaged files opened\n", path, opened, rounds);
  CHECK(opened > 0 && opened < rounds);
}

int main(int argc, char** argv) {
  const int rounds = argc > 1 ? atoi(argv[1]) : 50000;
  fuzz(SPIKE_FILE, use_spike_model, rounds);
  fuzz(MOMENTUM_FILE, use_spike_model, rounds / 10);
  fuzz(MARKS_FILE, use_spike_model, rounds / 10);
  fuzz(TLSA_FILE, use_tlsa_fit, rounds / 10);
  return 0;
}
