/* Compresses and decompresses the data at qualities that use different match finders. Follows test_data.h. */
#include <brotli/decode.h>
#include <brotli/encode.h>

/* Compresses the first `size` bytes of the data, and requires that they decompress to the same bytes. */
static void check_round_trip(int quality, size_t size) {
    size_t packed_size = PACKED_SIZE, unpacked_size = DATA_SIZE;
    require(BrotliEncoderCompress(quality, 20, BROTLI_MODE_GENERIC, size, data, &packed_size, packed), "compress");
    BrotliDecoderResult result = BrotliDecoderDecompress(packed_size, packed, &unpacked_size, unpacked);
    require(result == BROTLI_DECODER_RESULT_SUCCESS, "decompress");
    require(unpacked_size == size && !memcmp(data, unpacked, size), "round trip");
    printf("quality %d: %zu bytes, hash %08x\n", quality, packed_size, hash_bytes(packed, packed_size));
    memset(unpacked, 0, size);
}

int main(void) {
    make_data();
    static const int qualities[] = {0, 1, 2, 4, 5};
    for (size_t index = 0; index < sizeof qualities / sizeof *qualities; index++)
        check_round_trip(qualities[index], DATA_SIZE);
    /* On all the data, these qualities would dominate the instruction count. */
    check_round_trip(7, DATA_SIZE / 3);
    check_round_trip(10, DATA_SIZE / 25);
    return 0;
}
