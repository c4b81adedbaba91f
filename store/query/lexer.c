#include "store/query/lexer.h"

#include <glib.h>

#include "store/query/literals.h"
#include "store/query/query.h"

struct lexer {
    const char *text;
    int32_t length, at;
    int32_t depth; /* Of brackets. */
    bool follows_space, in_string;
    struct token *tokens;
    size_t count, capacity;
};

static char char_at(const struct lexer *lexer, int32_t at)
{
    return at >= 0 && at < lexer->length ? lexer->text[at] : '\0';
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_name_char(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '.';
}

/* The token runs from where the lexer stands to `end`. */
static struct token *emit(struct lexer *lexer, enum token_kind kind, int32_t end)
{
    if (lexer->count == lexer->capacity) {
        lexer->capacity = MAX(48, 2 * lexer->capacity);
        struct token *tokens = scratch_new(lexer->capacity, sizeof *tokens);
        if (lexer->count)
            memcpy(tokens, lexer->tokens, lexer->count * sizeof *tokens);
        lexer->tokens = tokens;
    }
    struct token *token = &lexer->tokens[lexer->count++];
    *token = (struct token){kind, lexer->at, end - lexer->at, lexer->follows_space, {NULL}};
    lexer->at = end;
    lexer->follows_space = false;
    return token;
}

static void emit_named(struct lexer *lexer, enum token_kind kind, int32_t end)
{
    symbol_id name = symbol_from(lexer->text + lexer->at, end - lexer->at);
    emit(lexer, kind, end)->name = name;
}

static void emit_literal(struct lexer *lexer, struct value *value, int32_t end)
{
    emit(lexer, TOKEN_LITERAL, end)->value = value;
}

static void emit_bad(struct lexer *lexer, const char *problem, int32_t end)
{
    emit(lexer, TOKEN_BAD, end)->problem = problem;
}

static struct value *atom_if_single(struct value *vector)
{
    return vector->count == 1 ? value_item(vector, 0) : vector;
}

static int32_t line_end(const struct lexer *lexer, int32_t at)
{
    const char *end = memchr(lexer->text + at, '\n', lexer->length - at);
    return end ? end - lexer->text : lexer->length;
}

static bool line_is_only(const struct lexer *lexer, int32_t at, char c)
{
    if (char_at(lexer, at) != c)
        return false;
    while (is_one_of(char_at(lexer, ++at), " \t\r"))
        ;
    return at >= lexer->length || lexer->text[at] == '\n';
}

static void skip_comment_block(struct lexer *lexer)
{
    for (int depth = 0; lexer->at < lexer->length; lexer->at++) {
        depth += line_is_only(lexer, lexer->at, '/') - line_is_only(lexer, lexer->at, '\\');
        lexer->at = line_end(lexer, lexer->at);
        if (!depth || lexer->at == lexer->length)
            return;
    }
}

static void lex_string(struct lexer *lexer)
{
    int32_t end = lexer->at + 1;
    while (end < lexer->length && lexer->text[end] != '"')
        end += lexer->text[end] == '\\' ? 2 : 1;
    if (end >= lexer->length) {
        lexer->in_string = true;
        emit_bad(lexer, "this string has no closing quote", lexer->length);
        return;
    }
    struct value *string = vector_new(TYPE_CHAR, end - lexer->at);
    string->count = 0;
    for (const char *c = lexer->text + lexer->at + 1; c < lexer->text + end; c++) {
        char meant = *c;
        if (*c == '\\') {
            static const char escapes[] = "ntr\"\\/", meanings[] = "\n\t\r\"\\/";
            c++;
            if (is_one_of(*c, escapes)) {
                meant = meanings[strchr(escapes, *c) - escapes];
            } else if (is_one_of(c[0], "0123") && is_one_of(c[1], "01234567") &&
                       is_one_of(c[2], "01234567")) {
                meant = (char)((c[0] - '0') * 64 + (c[1] - '0') * 8 + c[2] - '0');
                c += 2;
            } else {
                emit_bad(lexer, "a string's escapes are \\n \\t \\r \\\" \\\\ and \\123", end + 1);
                return;
            }
        }
        string->chars[string->count++] = meant;
    }
    emit_literal(lexer, atom_if_single(string), end + 1);
}

static int32_t symbol_end(const struct lexer *lexer, int32_t at)
{
    bool is_path = false;
    for (char c = char_at(lexer, ++at); is_name_char(c) || c == ':' || (is_path && c == '/');
         c = char_at(lexer, ++at)) {
        if (c == '_' && lexer->text[at - 1] == '`')
            break;
        is_path |= c == ':';
    }
    return at;
}

static void lex_symbols(struct lexer *lexer)
{
    int64_t count = 0;
    for (int32_t at = lexer->at; char_at(lexer, at) == '`'; at = symbol_end(lexer, at))
        count++;
    struct value *symbols = vector_new(TYPE_SYMBOL, count);
    int32_t at = lexer->at;
    for (int64_t i = 0; i < count; i++) {
        int32_t end = symbol_end(lexer, at);
        symbols->symbols[i] = symbol_from(lexer->text + at + 1, end - at - 1);
        at = end;
    }
    emit_literal(lexer, atom_if_single(symbols), at);
}

static bool starts_number(const struct lexer *lexer, int32_t at)
{
    at += char_at(lexer, at) == '-';
    at += char_at(lexer, at) == '.';
    return g_ascii_isdigit(char_at(lexer, at));
}

/* 0: 1: and 2: */
static bool starts_file_operator(const struct lexer *lexer, int32_t at)
{
    return is_one_of(char_at(lexer, at), "012") && char_at(lexer, at + 1) == ':' &&
           !g_ascii_isdigit(char_at(lexer, at + 2));
}

static bool starts_bytes(const struct lexer *lexer, int32_t at)
{
    return char_at(lexer, at) == '0' && char_at(lexer, at + 1) == 'x';
}

struct number {
    int32_t digits_end, end; /* Before and after any suffix. */
    enum type shape, suffix; /* What it looks like, and what it is declared as or TYPE_ANY. */
};

static enum type number_shape(char letter, int dots, int colons, int fraction_digits)
{
    if (letter == 'T')
        return TYPE_DATETIME;
    if (letter == 'D')
        return dots >= 2 ? TYPE_TIMESTAMP : TYPE_TIMESPAN;
    if (colons)
        return dots ? (fraction_digits > 3 ? TYPE_TIMESPAN : TYPE_TIME)
                    : (colons == 1 ? TYPE_MINUTE : TYPE_SECOND);
    if (dots >= 2)
        return TYPE_DATE;
    return dots || letter ? TYPE_FLOAT : TYPE_LONG;
}

static struct number scan_number(const struct lexer *lexer, int32_t at)
{
    struct number number = {0};
    at += char_at(lexer, at) == '-';
    if (char_at(lexer, at) == '0' && is_one_of(char_at(lexer, at + 1), "NWnw")) {
        number.shape = g_ascii_islower(lexer->text[at + 1]) ? TYPE_FLOAT : TYPE_LONG;
        at += 2;
    } else {
        int dots = 0, colons = 0, run = 0;
        char letter = 0;
        for (;; at++) {
            char c = char_at(lexer, at), next = char_at(lexer, at + 1);
            bool signed_next = is_one_of(next, "+-") && g_ascii_isdigit(char_at(lexer, at + 2));
            if (c == '.') {
                dots++;
            } else if (c == ':' && g_ascii_isdigit(next)) {
                colons++;
            } else if (!letter && is_one_of(c, "DT")) {
                letter = c;
            } else if (!letter && c == 'e' && (g_ascii_isdigit(next) || signed_next)) {
                letter = c;
                at += signed_next;
            } else if (!g_ascii_isdigit(c)) {
                break;
            }
            run = g_ascii_isdigit(c) ? run + 1 : 0;
        }
        number.shape = number_shape(letter, dots, colons, run);
    }
    number.digits_end = at;
    if (g_ascii_islower(char_at(lexer, at)) && !g_ascii_isalpha(char_at(lexer, at + 1)))
        number.suffix = type_from_letter(lexer->text[at]);
    number.end = at + (number.suffix != TYPE_ANY);
    return number;
}

/* Where the next item of a vector starts, or 0. */
static int32_t next_number(const struct lexer *lexer, int32_t end)
{
    int32_t at = end;
    while (is_one_of(char_at(lexer, at), " \t\r") ||
           (char_at(lexer, at) == '\n' && is_one_of(char_at(lexer, at + 1), " \t")))
        at++;
    bool follows = at > end && starts_number(lexer, at) && !starts_file_operator(lexer, at) &&
                   !starts_bytes(lexer, at) && scan_number(lexer, at).suffix != TYPE_BOOLEAN;
    return follows ? at : 0;
}

/* Of two shapes in one vector, the one that can hold both. */
static enum type wider_shape(enum type a, enum type b)
{
    static const uint8_t order[TYPE_COUNT] = {
        [TYPE_LONG] = 1,   [TYPE_FLOAT] = 2,    [TYPE_MINUTE] = 3,
        [TYPE_SECOND] = 4, [TYPE_TIME] = 5,     [TYPE_TIMESPAN] = 6,
        [TYPE_DATE] = 7,   [TYPE_DATETIME] = 8, [TYPE_TIMESTAMP] = 9};
    return order[a] > order[b] ? a : b;
}

static void lex_booleans(struct lexer *lexer, struct number number)
{
    struct value *booleans = vector_new(TYPE_BOOLEAN, number.digits_end - lexer->at);
    for (int64_t i = 0; i < booleans->count; i++) {
        booleans->bytes[i] = lexer->text[lexer->at + i] - '0';
        if (booleans->bytes[i] > 1) {
            emit_bad(lexer, "booleans are written with 0 and 1, as in 101b", number.end);
            return;
        }
    }
    emit_literal(lexer, atom_if_single(booleans), number.end);
}

static void lex_bytes(struct lexer *lexer)
{
    int32_t first = lexer->at + 2, end = first;
    while (g_ascii_isxdigit(char_at(lexer, end)))
        end++;
    struct value *bytes = vector_new(TYPE_BYTE, (end - first + 1) / 2);
    for (int32_t i = bytes->count - 1, at = end - 1; i >= 0; i--, at -= 2)
        bytes->bytes[i] = g_ascii_xdigit_value(lexer->text[at]) +
                          (at > first ? 16 * g_ascii_xdigit_value(lexer->text[at - 1]) : 0);
    emit_literal(lexer, atom_if_single(bytes), end);
}

/* 2026-07-13, which q would take for two subtractions and compare with dates without complaint. */
static bool starts_iso_date(const struct lexer *lexer)
{
    static const char *const digits[] = {"12", "019", NULL, NULL,   "-",
                                         "01", NULL,  "-",  "0123", NULL};
    for (size_t i = 0; i < COUNT_OF(digits); i++)
        if (!is_one_of(char_at(lexer, lexer->at + i), digits[i] ? digits[i] : "0123456789"))
            return false;
    return !g_ascii_isdigit(char_at(lexer, lexer->at + COUNT_OF(digits)));
}

static void lex_numbers(struct lexer *lexer)
{
    if (starts_iso_date(lexer)) {
        emit_bad(lexer, "a date is written with dots, as in 2026.07.13; to subtract, add spaces",
                 lexer->at + strlen("2026-07-13"));
        return;
    }
    struct number number = scan_number(lexer, lexer->at);
    if (number.suffix == TYPE_BOOLEAN) {
        lex_booleans(lexer, number);
        return;
    }
    enum type shape = number.shape, suffix = number.suffix;
    int64_t count = 1;
    bool valid = true;
    for (int32_t at; (at = next_number(lexer, number.end)); count++) {
        number = scan_number(lexer, at);
        shape = wider_shape(shape, number.shape);
        valid &= !suffix || !number.suffix || suffix == number.suffix;
        suffix = number.suffix ? number.suffix : suffix;
    }
    enum type type = suffix ? suffix : shape;
    valid &= type != TYPE_SYMBOL && type != TYPE_CHAR && type != TYPE_BYTE;
    struct value *vector = vector_new(type, count);
    for (int32_t i = 0, at = lexer->at; valid && i < count; i++) {
        struct number item = scan_number(lexer, at);
        valid = item_from_text(type, lexer->text + at, item.digits_end - at,
                               vector->bytes + i * type_width(type));
        at = next_number(lexer, item.end);
    }
    if (valid)
        emit_literal(lexer, atom_if_single(vector), number.end);
    else
        emit_bad(lexer, "this is not a valid number, date or time", number.end);
}

/* In x-1 the minus subtracts; in x -1 and 2*-1 it is a sign. */
static bool minus_is_sign(const struct lexer *lexer)
{
    if (lexer->follows_space || !lexer->count)
        return true;
    enum token_kind before = lexer->tokens[lexer->count - 1].kind;
    return before != TOKEN_NAME && before != TOKEN_LITERAL && before != TOKEN_CLOSE;
}

static void lex_token(struct lexer *lexer)
{
    int32_t at = lexer->at;
    char c = lexer->text[at], next = char_at(lexer, at + 1);
    if (c == '"') {
        lex_string(lexer);
    } else if (c == '`') {
        lex_symbols(lexer);
    } else if (starts_file_operator(lexer, at)) {
        emit_named(lexer, TOKEN_OPERATOR, at + 2);
    } else if (starts_bytes(lexer, at)) {
        lex_bytes(lexer);
    } else if (starts_number(lexer, at) && (c != '-' || minus_is_sign(lexer))) {
        lex_numbers(lexer);
    } else if (g_ascii_isalpha(c) || (c == '.' && g_ascii_isalpha(next))) {
        while (is_name_char(char_at(lexer, at)))
            at++;
        emit_named(lexer, TOKEN_NAME, at);
    } else if (is_one_of(c, "'/\\")) {
        emit_named(lexer, TOKEN_ITERATOR, at + 1 + (next == ':'));
    } else if (is_one_of(c, "+-*%&|^=<>$,#_~!?@.:")) {
        bool is_pair = (c == '<' && is_one_of(next, "=>")) || (c == '>' && next == '=') ||
                       (c == ':' && next == ':');
        emit_named(lexer, TOKEN_OPERATOR, at + 1 + is_pair);
    } else if (is_one_of(c, "([{")) {
        lexer->depth++;
        emit(lexer, TOKEN_OPEN, at + 1);
    } else if (is_one_of(c, ")]}")) {
        lexer->depth -= lexer->depth > 0;
        emit(lexer, TOKEN_CLOSE, at + 1);
    } else if (c == ';') {
        emit(lexer, TOKEN_SEMICOLON, at + 1);
    } else {
        emit_bad(lexer, "q has no such character outside a string", at + 1);
    }
}

static void end_statement(struct lexer *lexer)
{
    if (lexer->count && lexer->tokens[lexer->count - 1].kind != TOKEN_BREAK)
        emit(lexer, TOKEN_BREAK, lexer->at);
}

/* Deals with what has a meaning only at the start of a line. True if it took the line. */
static bool lex_line_start(struct lexer *lexer)
{
    int32_t at = lexer->at;
    char c = lexer->text[at], next = char_at(lexer, at + 1);
    if (line_is_only(lexer, at, '/')) {
        skip_comment_block(lexer);
    } else if (line_is_only(lexer, at, '\\')) {
        lexer->at = lexer->length;
    } else if (c == '/' || (c == '#' && next == '!' && !at)) {
        lexer->at = line_end(lexer, at);
    } else if (lexer->depth || g_ascii_isspace(c)) {
        return false;
    } else {
        end_statement(lexer);
        if (c != '\\' && !(g_ascii_isalpha(c) && next == ')'))
            return false;
        if (c == 'q')
            lexer->at += 2;
        else
            emit(lexer, TOKEN_COMMAND, line_end(lexer, at));
    }
    return true;
}

struct token *lex(const char *text, size_t length)
{
    if (length > QUERY_TEXT_MAX)
        raise_error("limit", "a query or script may be at most %zu MB long", QUERY_TEXT_MAX / MIB);
    struct lexer lexer = {.text = text, .length = length};
    while (lexer.at < lexer.length) {
        char c = text[lexer.at];
        if ((!lexer.at || text[lexer.at - 1] == '\n') && lex_line_start(&lexer))
            continue;
        if (g_ascii_isspace(c)) {
            lexer.follows_space = true;
            lexer.at++;
        } else if (c == '/' && lexer.follows_space) {
            lexer.at = line_end(&lexer, lexer.at);
        } else {
            lex_token(&lexer);
        }
    }
    emit(&lexer, TOKEN_END, lexer.length)->is_unfinished = lexer.depth || lexer.in_string;
    return lexer.tokens;
}

int line_at(const char *text, int32_t offset)
{
    int line = 1;
    for (int32_t at = 0; at < offset; at++)
        line += text[at] == '\n';
    return line;
}
