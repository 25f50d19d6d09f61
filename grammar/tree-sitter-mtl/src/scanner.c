// What regular expressions cannot tell: whether a line end ends an entry, where a nested comment
// stops, and whether a `%` belongs to the number before it.

#include "tree_sitter/parser.h"

#include <string.h>

// In the order of `externals` in grammar.js.
enum Token { LINE_END, LINE_JOIN, BLOCK_COMMENT, PERCENT_SIGN, OPEN_BRACE, ARROW, FIRST_CLAUSE, RECOVERING = FIRST_CLAUSE + 8 };

static const char *const CLAUSES[] = {"on", "urgent", "when", "else", "after", "covers", "within", "held"};

static bool is_one_of(int32_t c, const char *set) { return c > 0 && c < 128 && strchr(set, (int)c); }

static bool is_line_end(int32_t c) { return c == '\n' || c == '\r'; }

static bool is_blank(int32_t c) { return c == ' ' || c == '\t' || c == 0xA0; }

static bool is_word(int32_t c) {
  return c == '_' || c > 0xA0 || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static bool take(TSLexer *lexer, int32_t c) {
  if (lexer->lookahead != c) return false;
  lexer->advance(lexer, false);
  return true;
}

static void take_while(TSLexer *lexer, bool (*belongs)(int32_t)) {
  while (!lexer->eof(lexer) && belongs(lexer->lookahead)) lexer->advance(lexer, false);
}

static bool is_space(int32_t c) { return is_blank(c) || is_line_end(c); }

static bool is_in_line(int32_t c) { return !is_line_end(c); }

static void take_rest_of_block_comment(TSLexer *lexer) {
  for (unsigned depth = 1; depth > 0 && !lexer->eof(lexer);) {
    if (take(lexer, '/')) {
      depth += take(lexer, '*');
    } else if (take(lexer, '*')) {
      depth -= take(lexer, '/');
    } else {
      lexer->advance(lexer, false);
    }
  }
}

// After a word or a `*`: whether it was the source of a transition.
static bool was_source(TSLexer *lexer) {
  take_while(lexer, is_blank);
  if (take(lexer, '-')) return take(lexer, '>');
  if (take(lexer, 'o')) return take(lexer, 'n') && is_blank(lexer->lookahead);
  return is_one_of(lexer->lookahead, ",.#");
}

static bool starts_clause(TSLexer *lexer, const bool *valid) {
  char word[8] = {0};
  for (size_t length = 0; is_word(lexer->lookahead); length++) {
    if (length == sizeof word - 1 || lexer->lookahead > 127) return false;
    word[length] = (char)lexer->lookahead;
    lexer->advance(lexer, false);
  }
  for (int clause = FIRST_CLAUSE; clause < RECOVERING; clause++) {
    if (valid[clause] && strcmp(word, CLAUSES[clause - FIRST_CLAUSE]) == 0) {
      return !was_source(lexer) && !is_one_of(lexer->lookahead, "=:");
    }
  }
  return false;
}

// At the start of a line: whether it goes on with the entry above.
static bool goes_on(TSLexer *lexer, const bool *valid) {
  while (take(lexer, '/')) {
    if (take(lexer, '/')) {
      take_while(lexer, is_in_line);
    } else if (take(lexer, '*')) {
      take_rest_of_block_comment(lexer);
    } else {
      return true;
    }
    take_while(lexer, is_space);
  }
  if (take(lexer, '-')) return take(lexer, '>') ? valid[ARROW] : is_one_of(lexer->lookahead, " \t=");
  if (take(lexer, '*')) return !was_source(lexer) && !is_line_end(lexer->lookahead);
  if (take(lexer, '!')) return take(lexer, '=');
  if (take(lexer, '.')) return !take(lexer, '.');
  if (take(lexer, '{')) return valid[OPEN_BRACE];
  return is_one_of(lexer->lookahead, "+%<>=&|?@,") || starts_clause(lexer, valid);
}

bool tree_sitter_mtl_external_scanner_scan(void *payload, TSLexer *lexer, const bool *valid) {
  (void)payload;
  if (valid[PERCENT_SIGN] && !valid[RECOVERING] && take(lexer, '%')) {
    lexer->result_symbol = PERCENT_SIGN;
    return !is_word(lexer->lookahead) && lexer->lookahead != '(';
  }
  while (is_blank(lexer->lookahead) || (is_line_end(lexer->lookahead) && !valid[LINE_END])) {
    lexer->advance(lexer, true);
  }
  if (is_line_end(lexer->lookahead)) {
    take_while(lexer, is_space);
    lexer->mark_end(lexer);
    lexer->result_symbol = goes_on(lexer, valid) ? LINE_JOIN : LINE_END;
    return true;
  }
  if (!take(lexer, '/') || !take(lexer, '*')) return false;
  take_rest_of_block_comment(lexer);
  lexer->result_symbol = BLOCK_COMMENT;
  return true;
}

// The scanner keeps no state.

void *tree_sitter_mtl_external_scanner_create(void) { return NULL; }

void tree_sitter_mtl_external_scanner_destroy(void *payload) { (void)payload; }

unsigned tree_sitter_mtl_external_scanner_serialize(void *payload, char *buffer) {
  (void)payload, (void)buffer;
  return 0;
}

void tree_sitter_mtl_external_scanner_deserialize(void *payload, const char *buffer, unsigned length) {
  (void)payload, (void)buffer, (void)length;
}
