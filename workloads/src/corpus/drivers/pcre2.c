/* Compiles patterns, finds their matches with both matchers, and substitutes them. Follows test_data.h. */
#include "pcre2.h"

/* The subject is a prefix of the data's prose, which is ASCII. */
enum { SUBJECT_SIZE = 30000, COMPILE_COUNT = 300, WORKSPACE_SIZE = 1000 };

static const struct {
    const char *text;
    int supports_dfa;
} patterns[] = {
    {"eat|ton|(?:s|c|dr)[aeiou]+n?", 1},
    {"\\b[a-h]\\w{3,6}\\b", 1},
    {"(?i)E[^aeiou\\s]{2,}A", 1},
    {"(?m)^(\\w+) .*?(\\w+)$", 0},
    {"(\\w)(\\w)\\2\\1", 0},
    {"(?<=e )(?<word>\\w+)(?= t)(?! te)", 1},
    {"(*UTF)(*UCP)\\b\\p{Ll}{2}[\\x{e0}-\\x{ff}aeo]++\\X", 1},
    {"\\b((\\w)(?:(?1)|\\w?)\\2)\\b", 0},
    {"(?x) (t)? (?(1) [aeo]+ | s[hr] ) (?>\\w*) \\s  # a conditional and an atomic group", 0},
};

static pcre2_code *compile_pattern(const char *text) {
    int error_code;
    PCRE2_SIZE error_offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, &error_code, &error_offset, NULL);
    require(code != NULL, text);
    return code;
}

static void print_matches(const pcre2_code *code, int uses_dfa) {
    static int workspace[WORKSPACE_SIZE];
    pcre2_match_data *match = pcre2_match_data_create(32, NULL);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
    unsigned match_count = 0, checksum = 0;
    int status;
    /* No pattern matches the empty string, so each match advances `offset`. */
    for (PCRE2_SIZE offset = 0;; offset = bounds[1]) {
        uint32_t options = offset ? PCRE2_NO_UTF_CHECK : 0;
        status = uses_dfa
                     ? pcre2_dfa_match(code, data, SUBJECT_SIZE, offset, options, match, NULL, workspace, WORKSPACE_SIZE)
                     : pcre2_match(code, data, SUBJECT_SIZE, offset, options, match, NULL);
        if (status < 0) break;
        match_count++;
        checksum = (checksum * 31 + bounds[0]) * 31 + bounds[1];
    }
    require(status == PCRE2_ERROR_NOMATCH, "match");
    printf("  %s: %u matches, checksum %08x\n", uses_dfa ? "DFA" : "backtracking", match_count, checksum);
    pcre2_match_data_free(match);
}

static void print_substitution(const pcre2_code *code) {
    PCRE2_SIZE size = PACKED_SIZE;
    int count = pcre2_substitute(code, data, SUBJECT_SIZE, 0, PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_EXTENDED, NULL,
                                 NULL, (PCRE2_SPTR) "<\\U$0\\E>", PCRE2_ZERO_TERMINATED, packed, &size);
    require(count >= 0, "pcre2_substitute");
    printf("  %d substitutions, hash %08x\n", count, hash_bytes(packed, size));
}

int main(void) {
    make_data();
    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++) {
        const char *text = patterns[index].text;
        for (int round = 1; round < COMPILE_COUNT; round++) pcre2_code_free(compile_pattern(text));
        pcre2_code *code = compile_pattern(text);
        puts(text);
        print_matches(code, 0);
        if (patterns[index].supports_dfa) print_matches(code, 1);
        print_substitution(code);
        pcre2_code_free(code);
    }
    return 0;
}
