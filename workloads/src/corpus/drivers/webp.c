/* Encodes a generated image with and without loss, and decodes it. Follows support.h. */
#include "src/webp/decode.h"
#include "src/webp/encode.h"

enum { WIDTH = 384, HEIGHT = 256, STRIDE = 4 * WIDTH, DECODE_COUNT = 4, MAX_MEAN_ERROR = 12 };

static uint8_t image[HEIGHT * STRIDE], decoded[HEIGHT * STRIDE];

/* Gradients, with tiles of noise and of stripes, under a disc with a sharp edge and a translucent border. */
static void generate_image(void) {
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            uint8_t *pixel = image + y * STRIDE + 4 * x;
            int tile = (x / 40 + y / 24) % 4, dx = x - WIDTH / 2, dy = y - HEIGHT / 2;
            int texture = tile == 0 ? next_random() % 48 : tile == 1 ? (x + 2 * y) / 5 % 2 * 40 : 0;
            pixel[0] = x * 200 / WIDTH + texture;
            pixel[1] = y * 200 / HEIGHT + texture;
            pixel[2] = (dx * dx + dy * dy < 70 * 70 ? 200 : 30) + texture;
            pixel[3] = x < 32 ? 128 + 4 * x : 255;
        }
}

/* Encodes the top `height` rows, and requires that they decode to the image, exactly if `is_lossless`. */
static void check_round_trip(int is_lossless, int quality, int method, int height) {
    WebPConfig config;
    WebPPicture picture;
    WebPMemoryWriter writer;
    require(WebPConfigInit(&config) && WebPPictureInit(&picture), "initialize");
    WebPMemoryWriterInit(&writer);
    config.lossless = picture.use_argb = is_lossless;
    config.quality = quality;
    config.method = method;
    picture.width = WIDTH;
    picture.height = height;
    picture.writer = WebPMemoryWrite;
    picture.custom_ptr = &writer;
    require(WebPPictureImportRGBA(&picture, image, STRIDE) && WebPEncode(&config, &picture), "encode");

    int size = height * STRIDE, total_error = 0;
    for (int round = 0; round < DECODE_COUNT; round++)
        require(WebPDecodeRGBAInto(writer.mem, writer.size, decoded, size, STRIDE) != NULL, "decode");
    for (int index = 0; index < size; index++) total_error += abs(image[index] - decoded[index]);
    require(total_error <= (is_lossless ? 0 : MAX_MEAN_ERROR * size), "round trip");
    printf("lossless %d, quality %d, method %d: %zu bytes, hash %08x, error %d\n", is_lossless, quality, method,
           writer.size, hash_bytes(writer.mem, writer.size), total_error);
    WebPMemoryWriterClear(&writer);
    WebPPictureFree(&picture);
}

int main(void) {
    generate_image();
    check_round_trip(0, 50, 2, HEIGHT);
    check_round_trip(0, 85, 5, HEIGHT);
    check_round_trip(1, 40, 3, HEIGHT / 2);
    return 0;
}
