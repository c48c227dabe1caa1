/* Rewrites Avro and Protobuf payloads as msgpack, so that scan.h follows paths in one way for all.
 *
 * Like the scanner it only accepts, and leaves what is invalid or unusual to the general path.
 * decode/transcoder.py lists a schema's types, and says what each kind is. */

enum {
    AS_UNSUPPORTED, AS_NULL, AS_BOOLEAN, AS_ZIGZAG, AS_VARINT, AS_LITTLE, AS_TEXT, AS_BYTES,
    AS_FIXED, AS_TIME, AS_ENUM, AS_UNION, AS_LIST, AS_MAP, AS_RECORD, AS_WRAPPER, AS_TIMESTAMP
};
enum { IS_OPAQUE = 1, IS_OPTIONAL = 2, IS_REPEATED = 4, IS_MAP = 8 };
enum { WIRE_VARINT = 0, WIRE_64 = 1, WIRE_LENGTH = 2, WIRE_32 = 5 };

typedef struct {
    int64_t key_start, key_size, first_child, children;
    int64_t kind, tag, size, low, high, flags, number, oneof;
} Field;

typedef struct {
    const Field *fields;
    const char *keys; /* as msgpack */
    int protobuf;
    int64_t most_bytes;
    Buffer out;
} Transcoder;

static At transcode(Transcoder *job, At at, At end, const Field *field, int depth);

static inline void write_big_endian(uint8_t *to, uint8_t tag, uint64_t value, int width) {
    value = big_endian((At)&(uint64_t){value << (64 - 8 * width)}, 8); /* its own inverse */
    *to = tag, width == 8 ? memcpy(to + 1, &value, 8) : memcpy(to + 1, &value, 4);
}

/* A tag, and 4 or 8 bytes. */
static inline void emit(Transcoder *job, uint8_t tag, uint64_t value, int width) {
    uint8_t *to = extend(&job->out, 1 + width);
    if (to) write_big_endian(to, tag, value, width);
}

static inline void emit_byte(Transcoder *job, uint8_t byte) { append(&job->out, &byte, 1); }

static inline int emit_time(Transcoder *job, uint64_t seconds, uint64_t nanoseconds) {
    emit_byte(job, 0xD7), emit(job, 0xFF, nanoseconds << 34 | seconds, 8);
    return !(seconds >> 34) && nanoseconds < 1000000000;
}

/* The header of an array or map is written first, and its count once that is known. */
static inline void set_count(Transcoder *job, int64_t header, int64_t count) {
    if (!job->out.failed) write_big_endian(job->out.data + header, job->out.data[header], count, 4);
}

static inline At read_varint(At at, At end, int most_bytes, uint64_t *value) {
    *value = 0;
    for (int i = 0; at && at < end && i < most_bytes && (i < 9 || *at < 2); i++) {
        *value |= (uint64_t)(*at & 0x7F) << 7 * i;
        if (*at++ < 0x80) return at;
    }
    return NULL;
}

static inline At read_zigzag(At at, At end, int64_t *value) {
    uint64_t bits;
    at = read_varint(at, end, 10, &bits);
    return *value = (int64_t)((bits >> 1) ^ -(bits & 1)), at;
}

/* A size and then so many bytes, which start where it returns. */
static inline At read_size(const Transcoder *job, At at, At end, int64_t *size) {
    at = job->protobuf ? read_varint(at, end, 5, (uint64_t *)size) : read_zigzag(at, end, size);
    return at && *size >= 0 && *size <= end - at ? at : NULL;
}

static inline At copy_text(Transcoder *job, At at, At end, int is_text, int64_t most_bytes) {
    int64_t size;
    if (!(at = read_size(job, at, end, &size)) || size > most_bytes) return NULL;
    emit(job, is_text ? 0xDB : 0xC6, size, 4), append(&job->out, at, size);
    return at + size; /* The scanner checks that text is UTF-8. */
}

/* So many items in a row. Numbers of a fixed width take one loop. */
static inline At copy_little(Transcoder *job, At at, At end, const Field *item, int64_t count) {
    const int width = item->size == 8 ? 8 : 4, tag = item->tag;
    uint8_t *to = count <= (end - at) / width ? extend(&job->out, count * (1 + width)) : NULL;
    if (!to) return NULL;
    for (int64_t i = 0; width == 4 && i < count; i++)
        write_big_endian(to + 5 * i, tag, little_endian(at + 4 * i), 4);
    for (int64_t i = 0; width == 8 && i < count; i++)
        write_big_endian(to + 9 * i, tag, little_endian(at + 8 * i), 8);
    return at + count * width;
}

static At avro_blocks(Transcoder *job, At at, At end, const Field *field, int depth) {
    const Field *item = job->fields + field->first_child;
    int64_t header = job->out.size, total = 0, count, size;
    emit(job, field->kind == AS_MAP ? 0xDF : 0xDD, 0, 4);
    while ((at = read_zigzag(at, end, &count)) && count) {
        if (count < at - end || count > end - at) return NULL;
        if (count < 0 && (count = -count, !(at = read_zigzag(at, end, &size)))) return NULL;
        total += count;
        if (field->kind == AS_LIST && item->kind == AS_LITTLE)
            at = copy_little(job, at, end, item, count);
        else
            while (at && count--) {
                if (field->kind == AS_MAP) at = copy_text(job, at, end, 1, INT64_MAX);
                if (at) at = transcode(job, at, end, item, depth);
            }
    }
    return set_count(job, header, total), at;
}

static inline int wire_type(const Field *field) {
    if (field->kind == AS_LITTLE) return field->size == 8 ? WIRE_64 : WIRE_32;
    return field->kind <= AS_VARINT ? WIRE_VARINT : WIRE_LENGTH;
}

/* Past the next tag, if it is the field's under this wire type. */
static inline At after_tag(At at, At end, const Field *field, int wire) {
    uint64_t tag;
    at = read_varint(at, end, 5, &tag);
    return tag == ((uint64_t)field->number << 3 | wire) ? at : NULL;
}

static At protobuf_items(Transcoder *job, At at, At end, const Field *field, int depth) {
    int64_t header = job->out.size, count = 0, size;
    emit(job, field->flags & IS_MAP ? 0xDF : 0xDD, 0, 4);
    for (At next; at;) {
        if ((next = after_tag(at, end, field, wire_type(field)))) {
            at = transcode(job, next, end, field, depth), count++;
            continue;
        }
        if (!(next = after_tag(at, end, field, WIRE_LENGTH))) break;
        if (!(at = read_size(job, next, end, &size))) return NULL;
        At last = at + size;
        if (field->kind == AS_LITTLE) {
            int64_t items = size / (field->size == 8 ? 8 : 4);
            at = copy_little(job, at, last, field, items), count += items;
        }
        for (; at && at < last; count++) at = transcode(job, at, last, field, depth);
    }
    return set_count(job, header, count), at;
}

/* Only as writers lay a message out: its fields by ascending number, and each in one place. */
static inline At protobuf_field(Transcoder *job, At at, At end, const Field *field,
                                uint64_t *oneofs, int depth) {
    static const uint8_t zeros[16];
    if (field->flags & IS_REPEATED) return protobuf_items(job, at, end, field, depth);
    At value = after_tag(at, end, field, wire_type(field));
    if (!value && field->flags & IS_OPTIONAL) return emit_byte(job, NIL), at;
    if (!value) return transcode(job, zeros, zeros + 8, field, depth) ? at : NULL;
    if (*oneofs & field->oneof) return NULL;
    return *oneofs |= field->oneof, transcode(job, value, end, field, depth);
}

static At copy_fields(Transcoder *job, At at, At end, const Field *record, int depth) {
    int64_t start = job->out.size;
    uint64_t oneofs = 0;
    if (record->kind == AS_RECORD) emit(job, 0xDF, record->children, 4);
    for (int64_t i = 0; at && i < record->children; i++) {
        const Field *field = job->fields + record->first_child + i;
        append(&job->out, job->keys + field->key_start, field->key_size);
        at = job->protobuf ? protobuf_field(job, at, end, field, &oneofs, depth)
                           : transcode(job, at, end, field, depth);
    }
    if (!at || (job->protobuf && at != end)) return NULL;
    if (record->kind != AS_TIMESTAMP) return at;
    if (job->out.size != start + 18) return NULL; /* two integers, each with a tag */
    At parts = job->out.data + (job->out.size = start);
    return emit_time(job, big_endian(parts + 1, 8), big_endian(parts + 10, 8)) ? at : NULL;
}

/* A varint within the field's range, which stands for a number, a time, a symbol or a branch. */
static inline At copy_varint(Transcoder *job, At at, At end, const Field *field, int depth) {
    int64_t value;
    at = field->kind == AS_VARINT ? read_varint(at, end, 10, (uint64_t *)&value)
                                  : read_zigzag(at, end, &value);
    if (!at || value < field->low || value > field->high) return NULL;
    if (field->kind <= AS_VARINT) return emit(job, field->tag, value, 8), at;
    if (field->kind == AS_TIME) {
        uint64_t nanoseconds = (uint64_t)value % field->size * (1000000000 / field->size);
        return emit_time(job, value / field->size, nanoseconds) ? at : NULL;
    }
    if ((uint64_t)value >= (uint64_t)field->children) return NULL;
    const Field *child = job->fields + field->first_child + value;
    if (field->kind == AS_UNION) return transcode(job, at, end, child, depth);
    return append(&job->out, job->keys + child->key_start, child->key_size), at;
}

static inline At copy_value(Transcoder *job, At at, At end, const Field *field, int depth) {
    int64_t size = field->size;
    switch (field->kind) {
    case AS_NULL: return emit_byte(job, NIL), at;
    case AS_BOOLEAN: return at < end && *at < 2 ? emit_byte(job, 0xC2 + *at), at + 1 : NULL;
    case AS_ZIGZAG: case AS_VARINT: case AS_TIME: case AS_ENUM: case AS_UNION:
        return copy_varint(job, at, end, field, depth);
    case AS_LITTLE: return copy_little(job, at, end, field, 1);
    case AS_TEXT: case AS_BYTES:
        return copy_text(job, at, end, field->kind == AS_TEXT, field->high);
    case AS_FIXED:
        if (size > end - at) return NULL;
        return emit(job, 0xC6, size, 4), append(&job->out, at, size), at + size;
    case AS_LIST: case AS_MAP:
        return field->children ? avro_blocks(job, at, end, field, depth) : NULL;
    case AS_RECORD: case AS_WRAPPER: case AS_TIMESTAMP:
        if (job->protobuf && !(at = read_size(job, at, end, &size))) return NULL;
        return copy_fields(job, at, job->protobuf ? at + size : end, field, depth);
    }
    return NULL;
}

static At transcode(Transcoder *job, At at, At end, const Field *field, int depth) {
    int64_t start = job->out.size;
    if (depth > MOST_DEPTH || start > job->most_bytes || job->out.failed) return NULL;
    at = copy_value(job, at, end, field, depth + 1);
    if (field->flags & IS_OPAQUE)
        job->out.size = start, append(&job->out, (uint8_t[]){OPAQUE_TAG, 0, 0}, 3);
    return at;
}

/* Whether the whole payload is one value of the first field's type, which `out` then holds. */
static int transcode_payload(Transcoder *job, At at, At end) {
    job->out.size = 0;
    at = job->protobuf ? copy_fields(job, at, end, job->fields, 0)
                       : transcode(job, at, end, job->fields, 0);
    return at == end && !job->out.failed && job->out.size <= job->most_bytes;
}
