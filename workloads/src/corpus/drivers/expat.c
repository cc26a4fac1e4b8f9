/* Parses a generated XML document, with and without namespaces, whole and in chunks. Follows support.h. */
#include <stdarg.h>

#include "expat.h"

enum { MIN_DOCUMENT_SIZE = 1000000, MAX_DOCUMENT_SIZE = 2 * MIN_DOCUMENT_SIZE, MAX_DEPTH = 5 };

static char document[MAX_DOCUMENT_SIZE];
static int document_size;

static void append_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    document_size += vsnprintf(document + document_size, MAX_DOCUMENT_SIZE - document_size, format, arguments);
    va_end(arguments);
    require(document_size < MAX_DOCUMENT_SIZE, "the document exceeds MAX_DOCUMENT_SIZE");
}

static void append_element(int depth) {
    static const char *const names[] = {"module", "function", "block", "m:instruction", "m:operand", "d:location"};
    static const char *const contents[] = {
        "a value that is live across a call needs a callee-saved register or a stack slot\n",
        "weight &lt; 1 &amp;&amp; size &gt; 8", "gr\xc3\xb6\xc3\x9f" "e &#8804; &#x40;", "&target;", "&copy;",
        "<![CDATA[if (a < b && b > c) return;]]>", "<!-- not yet allocated -->", "<?align 16?>", "\n    ",
    };
    const char *name = names[next_random() % 6];
    append_text("<%s id=\"n%u\"", name, next_random() % 100000);
    if (next_random() % 2) append_text(" m:class='gr%u'", 8u << next_random() % 4);
    if (next_random() % 4 == 0) append_text(" flags=\"  dead   early &amp; tied \"");
    if (next_random() % 8 == 0) append_text(" xmlns:d=\"urn:debug:%u\"", next_random() % 4);
    if (depth == MAX_DEPTH || next_random() % 5 == 0) return append_text("/>");
    append_text(">");
    for (int child_count = 1 + next_random() % 5; child_count; child_count--) {
        if (next_random() % 2) append_element(depth + 1);
        else append_text("%s", contents[next_random() % 9]);
    }
    append_text("</%s>", name);
}

static void generate_document(void) {
    append_text("<?xml version='1.0' encoding='UTF-8'?>\n<!DOCTYPE program [\n"
                "<!ENTITY target 'x86-64'> <!ENTITY copy '<block id=\"copy\">for &target;</block>'>\n"
                "<!ATTLIST function linkage (internal|external) 'external' flags NMTOKENS #IMPLIED>\n]>\n"
                "<program xmlns='urn:program' xmlns:m='urn:machine' xmlns:d='urn:debug'>\n");
    while (document_size < MIN_DOCUMENT_SIZE) append_element(0);
    append_text("</program>\n");
}

static unsigned checksum, element_count;

static void add_to_checksum(unsigned value) { checksum = checksum * 31 + value; }

static void handle_start_tag(void *user_data, const char *name, const char **attributes) {
    element_count++;
    add_to_checksum(strlen(name));
    for (; *attributes; attributes++) add_to_checksum((unsigned char)**attributes);
}

static void handle_string(void *user_data, const char *text) { add_to_checksum(strlen(text)); }

static void handle_characters(void *user_data, const char *text, int length) {
    add_to_checksum(length + (unsigned char)text[length - 1]);
}

static void parse_document(int uses_namespaces, int chunk_size) {
    XML_Parser parser = uses_namespaces ? XML_ParserCreateNS(NULL, '|') : XML_ParserCreate(NULL);
    /* The default salt comes from the clock, so instruction counts would differ between runs. */
    XML_SetHashSalt(parser, 1);
    XML_SetElementHandler(parser, handle_start_tag, handle_string);
    XML_SetCharacterDataHandler(parser, handle_characters);
    XML_SetCommentHandler(parser, handle_string);
    checksum = element_count = 0;
    for (int offset = 0; offset < document_size; offset += chunk_size) {
        int is_last = document_size - offset <= chunk_size;
        int size = is_last ? document_size - offset : chunk_size;
        require(XML_Parse(parser, document + offset, size, is_last) == XML_STATUS_OK, "XML_Parse");
    }
    printf("%u elements, %lu lines, checksum %08x\n", element_count, XML_GetCurrentLineNumber(parser), checksum);
    XML_ParserFree(parser);
}

int main(void) {
    generate_document();
    for (int uses_namespaces = 0; uses_namespaces < 2; uses_namespaces++) {
        parse_document(uses_namespaces, document_size);
        parse_document(uses_namespaces, 500);
    }
    return 0;
}
