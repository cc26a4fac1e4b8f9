/* Compresses and restores the data with small and large blocks. Follows test_data.h. */
#include "bzlib.h"

int main(void) {
    make_data();
    for (int block = 1; block <= 9; block += 8) {
        unsigned packed_size = PACKED_SIZE, unpacked_size = DATA_SIZE;
        int small_memory = block == 1;
        int status = BZ2_bzBuffToBuffCompress((char *)packed, &packed_size, (char *)data, DATA_SIZE, block, 0, 0);
        require(status == BZ_OK, "compress");
        status = BZ2_bzBuffToBuffDecompress((char *)unpacked, &unpacked_size, (char *)packed, packed_size,
                                            small_memory, 0);
        require(status == BZ_OK, "decompress");
        report(block, packed_size, unpacked_size);
    }
    return 0;
}
