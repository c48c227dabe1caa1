/* Takes vectors and named values out of JSON or msgpack records, in one pass over each.
 *
 * It only accepts: a record that is invalid or unusual is left to the general path, in Python.
 * decode/scanner.py builds the tree of paths, and says what comes out. */

#include "scan_syntax.h"
#include "scan_json.h"
#include "scan_msgpack.h"

enum { IS_VECTOR = 1, IS_EVERY = 2, IS_DELETED_FLAG = 4, IS_CLOSED = 8 }; /* a node's roles */
/* Options: little-endian float32 in base64 or bytes; NaN for fields that are null or missing. */
enum { TAKES_BASE64 = 1, TAKES_BYTES = 2, TAKES_GAPS = 4 };
enum { UNSURE = -1, MUST_WIDEN = -2 };

/* One step of a path. A dimension or column is -1 if it has none. */
typedef struct {
    int64_t name_start, name_size, position, first_child, children, dimension, column, roles;
} Node;

typedef struct {
    int json, options, wide; /* `wide` is for vectors of float64 */
    const Node *nodes;
    const char *names;
    int64_t dim, capacity, *seen, maps; /* `seen` has the last map that held each node */
    char *vectors, *spare_row;
    uint8_t name_room[MOST_KEY_BYTES + 8];
    Slice *found; /* by column */
    Bounds bounds;
    int64_t rows, filled; /* in the batch; dimensions of the open row */
    int spoiled, too_narrow;
} Scan;

static At walk(Scan *scan, At at, const Node *node, int depth);

static inline At open_container(Scan *scan, At at, Container *open) {
    return scan->json ? json_open(at, open) : msgpack_open(at, open, &scan->bounds);
}

static inline At next_item(Scan *scan, At at, Container *open) {
    return !at ? NULL : scan->json ? json_next(at, open) : (open->left--, at);
}

static inline At read_key(Scan *scan, At at, Slice *name) {
    return scan->json ? json_key(at, name, scan->name_room) : msgpack_key(at, &scan->bounds, name);
}

static inline At read_scalar(Scan *scan, At at, Scalar *found) {
    return scan->json ? json_scalar(at, found) : msgpack_scalar(at, &scan->bounds, found);
}

/* Checks any value. `items`, unless it is NULL, counts those directly in it. */
static At skip(Scan *scan, At at, int depth, int64_t *items) {
    Container open;
    Scalar scalar;
    At inside = open_container(scan, at, &open);
    if (!inside) return read_scalar(scan, at, &scalar);
    if (depth > MOST_DEPTH) return NULL;
    for (at = inside; at && open.left; at = next_item(scan, at, &open)) {
        if (open.is_map) at = read_key(scan, at, &scalar.content);
        if (at) at = skip(scan, at, depth + 1, NULL);
        if (items) ++*items;
    }
    return at;
}

/* Rows past the capacity are only counted. */
static inline void *open_row(Scan *scan) {
    if (scan->rows >= scan->capacity) return scan->spare_row;
    return scan->vectors + scan->rows * scan->dim * (scan->wide ? 8 : 4);
}

static inline void put(Scan *scan, void *row, int64_t dimension, const Scalar *value) {
    if (scan->wide) ((double *)row)[dimension] = value->number;
    else if (value->kind == DOUBLE) scan->too_narrow = 1;
    else ((float *)row)[dimension] = value->number;
}

/* A vector as the text of a JSON array, or as float32 in bytes or base64. */
static int read_spelled(Scan *scan, const Scalar *value) {
    Slice content = value->content;
    int64_t size = 4 * scan->dim;
    if (value->kind == TEXT && content.size && *content.start == '[') {
        scan->too_narrow = !scan->wide;
        double *row = scan->wide ? open_row(scan) : (double *)scan->spare_row;
        return json_numbers(content.start, scan->dim, row) == content.start + content.size;
    }
    float *singles = (float *)(scan->spare_row + 2 * size);
    if (value->kind == BYTES && scan->options & TAKES_BYTES && content.size == size)
        memcpy(singles, content.start, size);
    else if (value->kind != TEXT || !(scan->options & TAKES_BASE64) ||
             !from_base64(content, (uint8_t *)singles, size))
        return 0;
    double *row = open_row(scan);
    if (!scan->wide) memcpy(row, singles, size);
    for (int64_t i = 0; scan->wide && i < scan->dim; i++) row[i] = singles[i];
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
}

/* An array of `dim` numbers. */
static At read_row(Scan *scan, At at) {
    void *row = open_row(scan);
    if (scan->json) {
        at = json_numbers(at, scan->dim, scan->wide ? row : scan->spare_row);
        scan->too_narrow |= at && !scan->wide;
        return at ? json_space(at) : NULL;
    }
    Container open;
    Scalar value;
    at = open_container(scan, at, &open);
    if (!at || open.is_map || open.left != scan->dim) return NULL;
    At end = scan->wide ? msgpack_floats(at, scan->bounds.end, scan->dim, 8, row)
                        : msgpack_floats(at, scan->bounds.end, scan->dim, 4, row);
    for (int64_t i = 0; !end && i < scan->dim; i++) {
        if (!(at = read_scalar(scan, at, &value)) || value.kind < SINGLE) return NULL;
        put(scan, row, i, &value);
    }
    return end ? end : at;
}

/* A row, an array of rows, or a row spelled otherwise. Any other value is only checked. */
static At read_vectors(Scan *scan, At start, int depth) {
    Container open;
    Scalar value;
    At at = read_row(scan, start);
    if (at) return scan->rows++, at;
    if (!(at = open_container(scan, start, &open))) {
        if (!(at = read_scalar(scan, start, &value))) return NULL;
        if (value.kind == TEXT || value.kind == BYTES) scan->rows += read_spelled(scan, &value);
        return at;
    }
    for (; at && open.left && !open.is_map; scan->rows++)
        at = next_item(scan, read_row(scan, at), &open);
    if (at && !open.is_map) return at;
    return scan->spoiled = 1, skip(scan, start, depth, NULL);
}

/* A number, a flag, or a number as text. Any other value is only checked. */
static inline At read_dimension(Scan *scan, At start, int64_t dimension, int depth) {
    Scalar value;
    At at = read_scalar(scan, start, &value);
    if (!at) return scan->spoiled = 1, skip(scan, start, depth, NULL);
    if (value.kind == NOTHING) return at;
    if (value.kind == TRUE || value.kind == FALSE) value.number = value.kind == TRUE;
    else if (value.kind == TEXT) {
        Slice text = value.content;
        scan->spoiled |= json_number(text.start, &value.number) != text.start + text.size;
        value.kind = DOUBLE;
    } else scan->spoiled |= value.kind < SINGLE;
    if (!scan->spoiled) put(scan, open_row(scan), dimension, &value);
    return scan->filled++, at;
}

/* Walks a record, or an item under `*`, whose fields may add up to a row. */
static At walk_whole(Scan *scan, At at, const Node *node, int depth) {
    int gaps = scan->options & TAKES_GAPS;
    for (int64_t i = 0; gaps && i < scan->dim; i++)
        put(scan, open_row(scan), i, &(Scalar){SINGLE, .number = NAN});
    scan->filled = 0;
    at = walk(scan, at, node, depth);
    scan->rows += scan->filled == scan->dim || (gaps && scan->filled);
    return scan->filled = 0, at;
}

/* Both have 8 bytes to spare after them. */
static inline int same_bytes(const char *name, Slice found) {
    int64_t i = 0;
    for (; i + 8 <= found.size; i += 8)
        if (little_endian(name + i) != little_endian(found.start + i)) return 0;
    uint64_t differences = little_endian(name + i) ^ little_endian(found.start + i);
    return !(differences << 8 << (56 - 8 * (found.size - i)));
}

/* The child of this name, or without one at this position. Records mostly keep to one order, so
 * the search starts after the last find. */
static inline const Node *find_child(const Scan *scan, const Node *node, const Slice *name,
                                     int64_t position, int64_t *last) {
    for (int64_t tries = 0; tries < node->children; tries++) {
        *last = *last + 1 < node->children ? *last + 1 : 0;
        const Node *child = scan->nodes + node->first_child + *last;
        const char *own = scan->names + child->name_start;
        if (name ? child->name_size == name->size && same_bytes(own, *name)
                 : child->position == position)
            return child;
    }
    return NULL;
}

static At walk_map(Scan *scan, At at, Container open, const Node *node, int depth) {
    Slice name;
    for (int64_t map = ++scan->maps, last = -1; at && open.left; at = next_item(scan, at, &open)) {
        if (!(at = read_key(scan, at, &name))) return NULL;
        const Node *child = find_child(scan, node, &name, 0, &last);
        if (!child && scan->nodes->roles & IS_CLOSED) return NULL;
        if (!child || child->roles & IS_EVERY) {
            at = skip(scan, at, depth, NULL);
            continue;
        }
        if (scan->seen[child - scan->nodes] == map) return NULL; /* a name that repeats */
        scan->seen[child - scan->nodes] = map;
        int plain = child->dimension >= 0 && child->column < 0 && !child->roles;
        at = plain ? read_dimension(scan, at, child->dimension, depth)
                   : walk(scan, at, child, depth);
    }
    return at;
}

/* `count` is the array's length, or 0 if no path counts from its end. */
static At walk_array(Scan *scan, At at, Container open, const Node *node, int64_t count,
                     int depth) {
    const Node *every = scan->nodes + node->first_child;
    for (int64_t item = 0, last = -1; at && open.left; item++, at = next_item(scan, at, &open)) {
        if (every->roles & IS_EVERY) {
            int64_t rows = scan->rows;
            at = walk_whole(scan, at, every, depth);
            scan->spoiled |= scan->rows != rows + 1;
            continue;
        }
        const Node *child = find_child(scan, node, NULL, item, &last);
        const Node *from_end = count ? find_child(scan, node, NULL, item - count, &last) : NULL;
        if (child && from_end && !walk(scan, at, from_end, depth)) return NULL;
        at = child || from_end ? walk(scan, at, child ? child : from_end, depth)
                               : skip(scan, at, depth, NULL);
    }
    return at;
}

static At walk_inside(Scan *scan, At start, const Node *node, int depth) {
    Container open;
    Scalar value;
    At at = open_container(scan, start, &open);
    if (!at) {
        /* Text may hold JSON that the path goes on into, and null may mark a delete. */
        if (!(at = read_scalar(scan, start, &value)) || value.kind == TEXT) return NULL;
        return scan->options & TAKES_GAPS ? NULL : at;
    }
    if (depth > MOST_DEPTH) return NULL;
    if (open.is_map) return walk_map(scan, at, open, node, depth + 1);
    int64_t count = 0, from_end = 0;
    for (int64_t i = 0; i < node->children; i++) {
        int64_t position = scan->nodes[node->first_child + i].position;
        from_end |= position < 0 && position != INT64_MIN;
    }
    if (from_end && !skip(scan, start, depth, &count)) return NULL;
    return walk_array(scan, at, open, node, count, depth + 1);
}

static At walk(Scan *scan, At start, const Node *node, int depth) {
    Scalar flag;
    int64_t opaque = scan->bounds.opaque;
    if (node->roles & IS_DELETED_FLAG && read_scalar(scan, start, &flag) &&
        (flag.kind == TRUE || (flag.kind == TEXT && *flag.content.start != 'f')))
        return NULL;
    At at = node->children            ? walk_inside(scan, start, node, depth)
            : node->roles & IS_VECTOR ? read_vectors(scan, start, depth)
            : node->dimension >= 0    ? read_dimension(scan, start, node->dimension, depth)
                                      : skip(scan, start, depth, NULL);
    if (!at || node->column < 0) return at;
    scan->found[node->column] = (Slice){start, at - start};
    return scan->bounds.opaque == opaque ? at : NULL;
}

/* Returns the record's rows, which may be none, or else UNSURE or MUST_WIDEN. */
static int64_t scan_record(Scan *scan, Slice record, Bounds bounds) {
    int64_t before = scan->rows;
    scan->bounds = bounds, scan->bounds.end = record.start + record.size;
    scan->spoiled = scan->too_narrow = 0;
    if (scan->json && !json_fits(record, &bounds)) return UNSURE;
    At start = scan->json ? json_space(record.start) : record.start;
    int sure = walk_whole(scan, start, scan->nodes, 0) == scan->bounds.end;
    if (!sure || scan->spoiled || scan->rows - before > bounds.items) scan->rows = before;
    if (!sure) return UNSURE;
    return scan->too_narrow && scan->rows > before ? MUST_WIDEN : scan->rows - before;
}

typedef struct {
    Slice *records; /* one that is too large, or no bytes, has no start */
    int64_t count, columns;
    Bounds bounds;
    int64_t *rows, *ends; /* (count) and (columns, count) */
    Buffer *buffers;      /* one for each column, and then one for the open record */
} Batch;

static At padded(Buffer *buffer, Slice record) {
    buffer->size = 0;
    uint8_t *copy = extend(buffer, record.size + PADDING);
    if (copy) memcpy(copy, record.start, record.size), memset(copy + record.size, INVALID, PADDING);
    return copy;
}

/* Returns the rows found, or MUST_WIDEN. */
static int64_t scan_batch(Scan *scan, Batch *batch) {
    const Slice null = scan->json ? (Slice){(At) "null", 4} : (Slice){(At) "\xC0", 1};
    for (int64_t i = 0; i < batch->count; i++) {
        Slice record = batch->records[i], next = batch->records[lesser(i + 1, batch->count - 1)];
        /* Records lie apart in memory, so the processor would not fetch the next by itself. */
        for (int64_t at = 0; at < lesser(next.size, FETCH_AHEAD_BYTES); at += CACHE_LINE)
            __builtin_prefetch(next.start + at);
        for (int64_t column = 0; column < batch->columns; column++) scan->found[column] = null;
        if (record.start) record.start = padded(batch->buffers + batch->columns, record);
        batch->rows[i] = record.start ? scan_record(scan, record, batch->bounds) : UNSURE;
        if (batch->rows[i] == MUST_WIDEN) return MUST_WIDEN;
        for (int64_t column = 0; column < batch->columns; column++) {
            Slice value = batch->rows[i] == UNSURE ? null : scan->found[column];
            append(batch->buffers + column, value.start, value.size);
            if (scan->json) append(batch->buffers + column, ",", 1);
            batch->ends[column * batch->count + i] = batch->buffers[column].size;
        }
    }
    return scan->rows;
}
