/* JSON as RFC 8259 has it. A value is read with the space after it. */

static inline At json_space(At at) {
    while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
    return at;
}

static inline __attribute__((always_inline)) At json_number(At at, double *number) {
    return (At)read_decimal((const char *)at, '.', 1, number);
}

/* Reads what follows a backslash, as a UTF-16 unit. */
static At json_escape(At at, uint32_t *unit) {
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = memchr(names, *at, sizeof names - 1);
    if (name) return *unit = meanings[name - names], at + 1;
    if (*at != 'u') return NULL;
    *unit = 0;
    for (int i = 1; i <= 4; i++) {
        uint8_t digit = at[i] - '0', letter = (at[i] | 0x20) - 'a';
        if (digit > 9 && letter > 5) return NULL;
        *unit = *unit << 4 | (digit > 9 ? letter + 10 : digit);
    }
    return at + 5;
}

/* From the opening quote. The content keeps its escapes, and `escaped` is set if it has any. */
static inline At json_text(At at, Slice *content, int *escaped) {
    uint32_t unit;
    for (content->start = ++at; at;) {
        uint64_t word = little_endian(at), ones = EACH_BYTE(1);
        uint64_t marks = ((word ^ EACH_BYTE('"')) - ones) | ((word ^ EACH_BYTE('\\')) - ones);
        uint64_t special = (marks | (word - EACH_BYTE(' ')) | word) & EACH_BYTE(0x80);
        if (!special) {
            at += 8;
            continue;
        }
        at += __builtin_ctzll(special) / 8;
        if (*at == '"') return content->size = at - content->start, json_space(at + 1);
        if (*at == '\\') *escaped = 1, at = json_escape(at + 1, &unit);
        else at = wide_character(at);
    }
    return NULL;
}

/* Rewrites a name in `room`, as UTF-8. False if it is long, or has a surrogate. */
static int json_unescape(Slice *name, uint8_t *room) {
    uint8_t *to = room;
    uint32_t unit;
    if (name->size > MOST_KEY_BYTES) return 0;
    for (At at = name->start; at < name->start + name->size;) {
        if (*at != '\\') {
            *to++ = *at++;
            continue;
        }
        at = json_escape(at + 1, &unit);
        if (unit >> 11 == 0x1B) return 0;
        if (unit >= 0x800) *to++ = 0xE0 | unit >> 12, *to++ = 0x80 | (unit >> 6 & 0x3F);
        else if (unit >= 0x80) *to++ = 0xC0 | unit >> 6;
        *to++ = unit < 0x80 ? unit : 0x80 | (unit & 0x3F);
    }
    return *name = (Slice){room, to - room}, 1;
}

static inline At json_key(At at, Slice *name, uint8_t *room) {
    int escaped = 0;
    if (*at != '"' || !(at = json_text(at, name, &escaped)) || *at != ':') return NULL;
    return escaped && !json_unescape(name, room) ? NULL : json_space(at + 1);
}

static inline At json_scalar(At at, Scalar *found) {
    int escaped;
    if (*at == '"') return found->kind = TEXT, json_text(at, &found->content, &escaped);
    if (*at <= '9') {
        found->kind = DOUBLE;
        return (at = json_number(at, &found->number)) ? json_space(at) : NULL;
    }
    if (!memcmp(at, "true", 4)) return found->kind = TRUE, json_space(at + 4);
    if (!memcmp(at, "false", 5)) return found->kind = FALSE, json_space(at + 5);
    return found->kind = NOTHING, memcmp(at, "null", 4) ? NULL : json_space(at + 4);
}

static inline At json_open(At at, Container *open) {
    if (*at != '[' && *at != '{') return NULL;
    At inside = json_space(at + 1);
    *open = (Container){*at == '{', *inside != *at + 2}; /* ] and } come two after [ and { */
    return open->left ? inside : json_space(inside + 1);
}

/* From an item's end to the next item, or else past the container. */
static inline At json_next(At at, Container *open) {
    open->left = *at == ',';
    return open->left || *at == (open->is_map ? '}' : ']') ? json_space(at + 1) : NULL;
}

/* An array of just so many numbers, without the space after it. */
static At json_numbers(At at, int64_t count, double *to) {
    for (int64_t i = 0; i < count; i++) {
        if (*at != (i ? ',' : '[')) return NULL;
        if (!(at = json_number(json_space(at + 1), to + i))) return NULL;
        at = json_space(at);
    }
    return *at == ']' ? at + 1 : NULL;
}

/* The general path counts these bytes wherever they stand, even in text. */
static int json_fits(Slice record, const Bounds *bounds) {
    int32_t brackets = 0, commas = 0;
    if (record.size < bounds->containers) return 1;
    for (int64_t i = 0; i < record.size; i++)
        brackets += (record.start[i] | 0x20) == '{', commas += record.start[i] == ',';
    return brackets <= bounds->containers && commas < bounds->values;
}
