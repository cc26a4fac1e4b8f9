/* Compresses and restores the data at a fast, a middle and the best level. Follows test_data.h. */
#include "zlib.h"

int main(void) {
    make_data();
    for (int level = 1; level <= 9; level += 4) {
        uLongf packed_size = PACKED_SIZE, unpacked_size = DATA_SIZE;
        require(compress2(packed, &packed_size, data, DATA_SIZE, level) == Z_OK, "compress2");
        require(uncompress(unpacked, &unpacked_size, packed, packed_size) == Z_OK, "uncompress");
        report(level, packed_size, unpacked_size);
    }
    printf("crc %08lx, adler %08lx\n", crc32(0, data, DATA_SIZE), adler32(1, data, DATA_SIZE));
    return 0;
}
