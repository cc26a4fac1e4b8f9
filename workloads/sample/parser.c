/* A recursive-descent parser and its tree walkers: small functions with values live across calls. */
#include "prelude.h"

enum { END = 0, NUMBER = 1, NAME = 2, CALL = 3, NEGATE = 4 };

typedef struct Node { int kind, column; i64 value; struct Node *left, *right, *extra; } Node;
typedef struct {
    const char *start, *at;
    int token, errors, used;
    i64 value;
    Node nodes[256];
} Parser;

__attribute__((noinline)) void complain(Parser *p, const char *expected) {
    if (p->errors++ == 0) printf("column %d: expected %s\n", (int)(p->at - p->start), expected);
}

__attribute__((noinline)) void advance(Parser *p) {
    const char *at = p->at;
    while (*at == ' ') at++;
    u64 value = 0;
    if (*at >= '0' && *at <= '9') {
        while (*at >= '0' && *at <= '9') value = value * 10 + (*at++ - '0');
        p->token = NUMBER;
    } else if (*at >= 'a' && *at <= 'z') {
        while (*at >= 'a' && *at <= 'z') value = value * 32 + (*at++ - 'a' + 1);
        p->token = NAME;
    } else if ((p->token = *at) != END) {
        at++;
    }
    p->at = at;
    p->value = value;
}

static int accept(Parser *p, int token) { return p->token == token && (advance(p), 1); }

static void expect(Parser *p, int token, const char *name) {
    if (!accept(p, token)) complain(p, name);
}

__attribute__((noinline)) Node *make(Parser *p, int kind, i64 value, Node *left, Node *right, Node *extra) {
    if (p->used == 255) complain(p, "a shorter text");
    else p->used++;
    p->nodes[p->used] = (Node){kind, p->at - p->start, value, left, right, extra};
    return &p->nodes[p->used];
}

Node *expression(Parser *p);

Node *primary(Parser *p) {
    i64 value = p->value;
    if (accept(p, NUMBER)) return make(p, NUMBER, value, 0, 0, 0);
    if (accept(p, '-')) return make(p, NEGATE, 0, primary(p), 0, 0);
    if (accept(p, NAME)) {
        if (!accept(p, '(')) return make(p, NAME, value, 0, 0, 0);
        Node *first = expression(p), *second = accept(p, ',') ? expression(p) : first;
        expect(p, ')', "the end of the arguments");
        return make(p, CALL, value, first, second, 0);
    }
    if (!accept(p, '(')) return complain(p, "a value"), make(p, NUMBER, 0, 0, 0, 0);
    Node *inner = expression(p);
    expect(p, ')', "a closing bracket");
    return inner;
}

static int precedence(int token) {
    switch (token) {
    case '*': case '/': case '%': return 4;
    case '+': case '-': return 3;
    case '<': case '=': return 2;
    case '&': case '|': return 1;
    default: return 0;
    }
}

Node *binary(Parser *p, int lowest) {
    Node *left = primary(p);
    for (int level; (level = precedence(p->token)) >= lowest;) {
        int operator = p->token;
        advance(p);
        left = make(p, operator, 0, left, binary(p, level + 1), 0);
    }
    return left;
}

Node *expression(Parser *p) {
    Node *condition = binary(p, 1);
    if (!accept(p, '?')) return condition;
    Node *then = expression(p);
    expect(p, ':', "a colon");
    return make(p, '?', 0, then, expression(p), condition);
}

i64 evaluate(const Node *node, const i64 *variables, int depth, int *deepest) {
    if (node->kind == NUMBER) return node->value;
    if (node->kind == NAME) return variables[node->value % 8];
    if (depth > *deepest) *deepest = depth;
    if (node->kind == '?') node = evaluate(node->extra, variables, depth + 1, deepest) ? node->left : node->right;
    if (!node->left || node->kind == '?') return evaluate(node, variables, depth + 1, deepest);
    i64 a = evaluate(node->left, variables, depth + 1, deepest);
    if (node->kind == NEGATE) return -a;
    i64 b = evaluate(node->right, variables, depth + 1, deepest);
    switch (node->kind) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return b ? a / b : 0;
    case '%': return b ? a % b : 0;
    case '<': return a < b;
    case '=': return a == b;
    case '&': return a & b;
    case '|': return a | b;
    default: return (a < b) == (node->value % 32 == 'n' - 'a' + 1) ? a : b;
    }
}

int main(void) {
    static const char *const texts[] = {
        "1 + 2 * (a - 3) / b", "max(a * a, b * 7) - min(c, -d) % 5", "a < b ? c | 12 : d = 3 ? 1 : (e + f) * g",
        "((a + 1) * (b + 2) & 1023) - max(min(a, b), c + 40)", "3 * (4 + ",
    };
    static Parser p;
    i64 variables[8] = {0}, total = 0;
    int deepest = 0, nodes = 0;
    for (u32 round = 0, seed = 3; round < 5000; round++) {
        p.start = p.at = texts[round % 5];
        p.used = 0;
        advance(&p);
        Node *tree = expression(&p);
        variables[round % 8] = next_random(&seed) % 100;
        total += evaluate(tree, variables, 0, &deepest);
        nodes += p.used;
    }
    printf("total %lld, %d nodes, depth %d, %d errors\n", total, nodes, deepest, p.errors);
    return 0;
}
