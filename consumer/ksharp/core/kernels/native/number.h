/* Decimal text to the nearest double, as strtod gives it, but several times sooner.
 *
 * Digits are read eight at a time, and multiplied by a power of ten in 64 bits (Lemire, "Number
 * parsing at a gigabyte per second", 2021). The rare product too near a tie goes to strtod. */

#include <stdio.h>

enum { MOST_POWER = 64, MOST_DIGITS = 64, TIE_MARGIN = 4 };

/* The first 64 bits of each power of ten. */
static uint64_t powers_of_ten[2 * MOST_POWER + 1];

static void make_powers_of_ten(void) {
    unsigned __int128 up = (unsigned __int128)1 << 127, down = up;
    for (int power = 0; power <= MOST_POWER; power++) {
        powers_of_ten[MOST_POWER + power] = up >> 64;
        powers_of_ten[MOST_POWER - power] = down >> 64;
        for (up = up / 8 * 5; !(up >> 127);) up <<= 1;
        for (down /= 5; !(down >> 127);) down <<= 1;
    }
}

static inline uint64_t little_endian(const void *at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? word : __builtin_bswap64(word);
}

static inline int is_digit(char byte) { return (uint8_t)(byte - '0') < 10; }

#define EACH_BYTE(value) (0x0101010101010101u * (value))

/* The number that a word's bytes, each from 0 to 9, spell. */
static inline uint64_t eight_digits(uint64_t word) {
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    return word * (1 + (10000ull << 32)) >> 32;
}

typedef struct { uint64_t value; int overflowed; } Digits;

static inline void append_digits(Digits *digits, uint64_t scale, uint64_t word) {
    digits->overflowed |= __builtin_mul_overflow(digits->value, scale, &digits->value);
    digits->overflowed |= __builtin_add_overflow(digits->value, eight_digits(word), &digits->value);
}

static inline __attribute__((always_inline)) const char *
read_digits(const char *at, Digits *digits) {
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    for (;; at += 8) {
        uint64_t word = little_endian(at) ^ EACH_BYTE('0');
        uint64_t others = ((word + EACH_BYTE(0x76)) | word) & EACH_BYTE(0x80);
        if (others) {
            int count = (unsigned)__builtin_ctzll(others) / 8;
            return append_digits(digits, tens[count], word << 8 << (56 - 8 * count)), at + count;
        }
        append_digits(digits, 100000000, word);
    }
}

/* Without its point, the text reads the same in every locale. */
static __attribute__((noinline)) double slow_decimal(const char *at, const char *end, int power) {
    char text[MOST_DIGITS + 16], *to = text;
    for (; at < end; at++)
        if (is_digit(*at)) *to++ = *at;
    snprintf(to, 16, "e%d", power);
    return strtod(text, NULL);
}

/* The bits of digits × 10^power, or 0 if they are in doubt. `digits` is not 0. */
static inline uint64_t decimal_bits(uint64_t digits, int power) {
    if (power < -MOST_POWER || power > MOST_POWER) return 0;
    int zeros = __builtin_clzll(digits);
    unsigned __int128 scale = powers_of_ten[MOST_POWER + power];
    uint64_t product = (digits << zeros) * scale >> 64;
    int top = product >> 63;
    product <<= !top;
    if ((product & 0x7FF) - (0x400 - 2 * TIE_MARGIN) <= 3 * TIE_MARGIN) return 0;
    uint64_t exponent = 1085 + (power * 217706 >> 16) + top - zeros; /* 217706 / 2^16 is log2(10) */
    return (exponent << 52) + (product >> 11) + (product >> 10 & 1);
}

/* Reads a number, and returns its end, or NULL if there is none. It may look 8 bytes past that end.
 * `strict` is JSON's grammar, which has no +1, 007, .5 or 1. */
static inline __attribute__((always_inline)) const char *
read_decimal(const char *at, char mark, const int strict, double *out) {
    uint64_t negative = *at == '-';
    Digits digits = {0}, exponent = {0};
    const char *start = at += negative | (!strict && *at == '+');
    if (at[1] == mark && is_digit(*at)) digits.value = *at++ - '0';
    else at = read_digits(at, &digits);
    const char *point = at;
    if (strict && (at == start || (*start == '0' && at > start + 1))) return NULL;
    if (*point == mark) at = read_digits(at + 1, &digits);
    if (strict ? at == point + 1 : at - start == (at > point)) return NULL;
    const char *end = at;
    if (end - start > MOST_DIGITS) return NULL;
    int power = end > point ? point + 1 - end : 0;
    if ((*at | 0x20) == 'e') {
        const char *from = at + 1 + (at[1] == '-' || at[1] == '+');
        if ((at = read_digits(from, &exponent)) == from || at - from > 4) return NULL;
        power += end[1] == '-' ? -(int)exponent.value : (int)exponent.value;
    }
    uint64_t bits = digits.value && !digits.overflowed ? decimal_bits(digits.value, power) : 0;
    if (!bits && (digits.value || digits.overflowed)) {
        *out = slow_decimal(start, end, power);
        memcpy(&bits, out, 8);
    }
    bits |= negative << 63;
    memcpy(out, &bits, 8);
    return at;
}
