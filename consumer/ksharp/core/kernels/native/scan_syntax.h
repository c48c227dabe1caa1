/* What the syntaxes of scan.h share.
 *
 * A record is read in a copy that ends in bytes which are valid nowhere, so that a loop stops there
 * by itself. A function that reads returns where it stopped, or NULL for anything unexpected. */

enum { PADDING = 32, INVALID = 0xC1, MOST_DEPTH = 32, MOST_KEY_BYTES = 256 };

typedef const uint8_t *At;
typedef struct { At start; int64_t size; } Slice;
typedef struct { int is_map; int64_t left; } Container; /* in JSON, `left` is 1 before an item */
typedef enum { OTHER, NOTHING, TEXT, BYTES, TRUE, FALSE, SINGLE, DOUBLE } Kind;
typedef struct { Kind kind; Slice content; double number; } Scalar;
/* A record's end, how much more it may hold, and how many opaque values it has shown. */
typedef struct { At end; int64_t containers, values, items, opaque; } Bounds;

typedef struct { uint8_t *data; int64_t size, capacity; int failed; } Buffer;

/* Room for so many more bytes, or NULL. */
static inline uint8_t *extend(Buffer *buffer, int64_t size) {
    if (!buffer->data || buffer->size + size > buffer->capacity) {
        int64_t capacity = 2 * buffer->size + size + 4096;
        uint8_t *data = realloc(buffer->data, capacity);
        if (!data) return buffer->failed = 1, NULL;
        buffer->data = data, buffer->capacity = capacity;
    }
    return buffer->data + (buffer->size += size) - size;
}

static inline void append(Buffer *buffer, const void *from, int64_t size) {
    uint8_t *to = extend(buffer, size);
    if (to) memcpy(to, from, size);
}

static inline uint64_t big_endian(At at, int bytes) {
    return __builtin_bswap64(little_endian(at)) >> (64 - 8 * bytes);
}

/* One character of UTF-8 beyond ASCII. */
static inline At wide_character(At at) {
    int size = *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
    uint8_t low = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80;
    uint8_t high = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;
    if (*at < 0xC2 || *at > 0xF4 || at[1] < low || at[1] > high) return NULL;
    return (size > 2 && at[2] >> 6 != 2) || (size > 3 && at[3] >> 6 != 2) ? NULL : at + size;
}

static inline int is_utf8(Slice text) {
    At at = text.start, end = at + text.size;
    while (at && at < end) {
        uint64_t wide = little_endian(at) & EACH_BYTE(0x80);
        if ((at += wide ? __builtin_ctzll(wide) / 8 : 8) >= end) return 1;
        if (wide) at = wide_character(at);
    }
    return at == end;
}

/* Whether the text is the base64 of so many bytes, which it writes. */
static int from_base64(Slice text, uint8_t *to, int64_t size) {
    static const char *const alphabet =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t digits[256], wrong = 0, rest = size % 3;
    if (text.size != (size + 2) / 3 * 4) return 0;
    memset(digits, 0xFF, sizeof digits);
    for (int digit = 0; digit < 64; digit++) digits[(int)alphabet[digit]] = digit;
    for (At at = text.start; size > 0; at += 4, to += 3, size -= 3) {
        uint32_t third = size > 1 ? digits[at[2]] : -(at[2] != '=');
        uint32_t fourth = size > 2 ? digits[at[3]] : -(at[3] != '=');
        uint32_t bits = digits[at[0]] << 18 | digits[at[1]] << 12 | third << 6 | fourth;
        uint8_t bytes[] = {bits >> 16, bits >> 8, bits};
        wrong |= bits >> 24;
        size > 2 ? memcpy(to, bytes, 3) : memcpy(to, bytes, rest);
    }
    return !wrong;
}
