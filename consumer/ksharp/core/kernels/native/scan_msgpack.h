/* msgpack, with text for keys, and few extensions. */

/* An extension of one byte stands for a value that transcode.h could only check. */
enum { NIL = 0xC0, SINGLE_TAG = 0xCA, DOUBLE_TAG = 0xCB, OPAQUE_TAG = 0xD4 };

static inline float msgpack_single(At at) {
    uint32_t bits = big_endian(at + 1, 4);
    float number;
    return memcpy(&number, &bits, 4), number;
}

static inline double msgpack_double(At at) {
    uint64_t bits = big_endian(at + 1, 8);
    double number;
    return memcpy(&number, &bits, 8), number;
}

/* Text or bytes, whose size takes `width` bytes after the tag, or is in the tag. */
static inline At msgpack_content(At at, At end, int width, Kind kind, Scalar *found) {
    Slice content = {at + 1 + width, width ? (int64_t)big_endian(at + 1, width) : *at & 0x1F};
    if (content.size > end - content.start || (kind == TEXT && !is_utf8(content))) return NULL;
    return found->kind = kind, found->content = content, content.start + content.size;
}

static inline At msgpack_scalar(At at, Bounds *bounds, Scalar *found) {
    uint8_t tag = *at;
    At end = bounds->end;
    if (tag >> 5 == 5) return msgpack_content(at, end, 0, TEXT, found);
    found->kind = SINGLE;
    if (tag == SINGLE_TAG) return found->number = msgpack_single(at), at + 5;
    if (tag < 0x80 || tag >= 0xE0) return found->number = (int8_t)tag, at + 1;
    found->kind = DOUBLE;
    if (tag == DOUBLE_TAG) return found->number = msgpack_double(at), at + 9;
    if (tag >= 0xCC && tag <= 0xD3) {
        int width = 1 << (tag & 3);
        if (tag < 0xD0) found->number = big_endian(at + 1, width);
        else found->number = (int64_t)big_endian(at + 1, 8) >> (64 - 8 * width);
        return found->kind = width < 4 ? SINGLE : DOUBLE, at + 1 + width;
    }
    if (tag >= 0xD9 && tag <= 0xDB) return msgpack_content(at, end, 1 << (tag - 0xD9), TEXT, found);
    if (tag >= 0xC4 && tag <= 0xC6)
        return msgpack_content(at, end, 1 << (tag - 0xC4), BYTES, found);
    found->kind = tag == 0xC3 ? TRUE : tag == 0xC2 ? FALSE : tag == NIL ? NOTHING : OTHER;
    if (found->kind != OTHER) return at + 1;
    if (tag == OPAQUE_TAG && !at[1]) return bounds->opaque++, at + 3;
    if (tag == 0xD6 && at[1] == 0xFF) return at + 6;
    return tag == 0xD7 && at[1] == 0xFF && big_endian(at + 2, 4) / 4 < 1000000000 ? at + 10 : NULL;
}

static inline At msgpack_key(At at, Bounds *bounds, Slice *name) {
    Scalar key;
    if (!(at = msgpack_scalar(at, bounds, &key)) || key.kind != TEXT) return NULL;
    return *name = key.content, at;
}

static inline At msgpack_open(At at, Container *open, Bounds *bounds) {
    if (*at >> 5 != 4 && *at >> 2 != 0xDC >> 2) return NULL;
    int width = *at < 0xA0 ? 0 : *at & 1 ? 4 : 2;
    *open = (Container){*at < 0x90 || *at >= 0xDE, width ? big_endian(at + 1, width) : *at & 0xF};
    bounds->containers--, bounds->values -= open->left;
    int fits = bounds->containers >= 0 && bounds->values >= 0 && open->left <= bounds->items;
    return fits ? at + 1 + width : NULL;
}

/* So many floats of one width in a row, as most vectors are. */
static inline __attribute__((always_inline)) At
msgpack_floats(At at, At end, int64_t count, const int width, void *restrict to) {
    uint8_t tag = width == 8 ? DOUBLE_TAG : SINGLE_TAG, wrong = 0;
    if (*at != tag || end - at < count * (1 + width)) return NULL;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++, at += 1 + width) {
        wrong |= *at ^ tag;
        if (width == 8) ((double *)to)[i] = msgpack_double(at);
        else ((float *)to)[i] = msgpack_single(at);
    }
    return wrong ? NULL : at;
}
