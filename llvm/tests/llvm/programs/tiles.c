// One function with AMX tile registers, and one without.
#include <immintrin.h>

void copy_tile(void *destination, const void *source) {
  __tile1024i tile = {16, 64};
  __tile_loadd(&tile, source, 64);
  __tile_stored(destination, 64, tile);
}

int add_one(int value) { return value + 1; }
