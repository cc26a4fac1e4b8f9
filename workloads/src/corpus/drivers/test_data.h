/* Data for the compressors: prose, then fixed-width records, then runs and noise. Follows support.h. */
enum { DATA_SIZE = 600000, PACKED_SIZE = 2 * DATA_SIZE };

static unsigned char data[DATA_SIZE], packed[PACKED_SIZE], unpacked[DATA_SIZE];

static void make_data(void) {
    static char words[512][12];
    for (int word = 0; word < 512; word++)
        for (int at = 0, length = 2 + next_random() % 8; at < length; at++)
            words[word][at] = "eeettaaoinshrdlucmfwypvbgk"[next_random() % 26];

    int at = 0;
    while (at < DATA_SIZE * 6 / 10) {
        unsigned bound = 1 + next_random() % 512;
        const char *word = words[next_random() % bound];
        while (*word) data[at++] = *word++;
        data[at++] = next_random() % 11 ? ' ' : '\n';
    }
    for (unsigned record = 0; at < DATA_SIZE * 9 / 10; record++)
        for (unsigned field = 0; field < 16; field++)
            data[at++] = field < 4 ? record >> 8 * field : field < 12 ? field : next_random() % 8;
    while (at < DATA_SIZE) {
        unsigned char byte = next_random();
        for (int run = next_random() % 16 ? 1 : 40; run && at < DATA_SIZE; run--) data[at++] = byte;
    }
}

/* Prints what was packed, and requires that it unpacked to the data. */
static void report(int setting, unsigned packed_size, unsigned unpacked_size) {
    printf("setting %d: %u bytes, hash %08x\n", setting, packed_size, hash_bytes(packed, packed_size));
    require(unpacked_size == DATA_SIZE && !memcmp(data, unpacked, DATA_SIZE), "round trip");
    memset(unpacked, 0, DATA_SIZE);
}
