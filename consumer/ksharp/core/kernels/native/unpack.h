/* Reads msgpack's arrays of floats, many records at a time. decode/packed.py has the layout. */

typedef struct {
    const char *outer, *mask, *row_head; /* `outer` is the head and then the tail */
    Py_ssize_t outer_bytes, mask_bytes, head_bytes, row_head_bytes;
    char tag;
    int64_t rows, dim, width;
} Layout;

/* Big-endian numbers, each after a tag. Returns the bits in which any tag differs. */
static inline __attribute__((always_inline)) char
read_numbers(const char *at, char tag, int64_t dim, const int width, char *restrict out) {
    char wrong = 0;
#pragma GCC unroll 4
    for (int64_t j = 0; j < dim; j++, at += 1 + width, out += width) {
        uint64_t wide;
        uint32_t narrow;
        wrong |= *at ^ tag;
        memcpy(width == 8 ? (void *)&wide : (void *)&narrow, at + 1, width);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
        if (width == 8) wide = __builtin_bswap64(wide);
        else narrow = __builtin_bswap32(narrow);
#endif
        memcpy(out, width == 8 ? (void *)&wide : (void *)&narrow, width);
    }
    return wrong;
}

/* Whether the record's bytes, other than its numbers, are the layout's. */
static int read_record(const Layout *layout, const char *at, int64_t size, char *out) {
    int64_t dim = layout->dim, row_bytes = layout->row_head_bytes + dim * (1 + layout->width);
    if (size != layout->outer_bytes + layout->rows * row_bytes) return 0;
    char wrong = 0;
    for (int64_t i = 0; i < layout->outer_bytes; i++) {
        char found = at[i < layout->head_bytes ? i : i + layout->rows * row_bytes];
        wrong |= (found ^ layout->outer[i]) & layout->mask[i];
    }
    at += layout->head_bytes;
    for (int64_t row = 0; row < layout->rows; row++, at += row_bytes, out += dim * layout->width) {
        for (int64_t i = 0; i < layout->row_head_bytes; i++) wrong |= at[i] ^ layout->row_head[i];
        const char *numbers = at + layout->row_head_bytes;
        wrong |= layout->width == 8 ? read_numbers(numbers, layout->tag, dim, 8, out)
                                    : read_numbers(numbers, layout->tag, dim, 4, out);
    }
    return !wrong;
}

/* It keeps the interpreter's lock, since it reads a list. */
static PyObject *unpack(PyObject *self, PyObject *args) {
    Layout layout;
    PyObject *values;
    Py_buffer vectors, matches;
    long long rows, dim, width;
    if (!PyArg_ParseTuple(args, "O!y#y#ny#c(LLL)w*w*", &PyList_Type, &values, &layout.outer,
                          &layout.outer_bytes, &layout.mask, &layout.mask_bytes, &layout.head_bytes,
                          &layout.row_head, &layout.row_head_bytes, &layout.tag, &rows, &dim,
                          &width, &vectors, &matches))
        return NULL;
    layout.rows = rows, layout.dim = dim, layout.width = width;
    Py_ssize_t count = PyList_Size(values), size;
    int fits = layout.mask_bytes == layout.outer_bytes && layout.head_bytes >= 0 &&
               layout.head_bytes <= layout.outer_bytes && (width == 4 || width == 8) && rows > 0 &&
               dim > 0 && matches.len == count &&
               (double)count * rows * dim * width == (double)vectors.len;
    if (!fits) PyErr_SetString(PyExc_ValueError, "an array has the wrong type, shape or indices");
    for (Py_ssize_t i = 0; fits && i < count; i++) {
        char *record, *out = (char *)vectors.buf + i * rows * dim * width;
        fits = !PyBytes_AsStringAndSize(PyList_GetItem(values, i), &record, &size);
        /* Records lie apart in memory, so the processor would not fetch the next by itself. */
        const char *next = i + 1 < count ? (const char *)PyList_GetItem(values, i + 1) : NULL;
        for (int64_t at = 0; fits && next && at < lesser(size, FETCH_AHEAD_BYTES); at += CACHE_LINE)
            __builtin_prefetch(next + at);
        if (fits) ((char *)matches.buf)[i] = (char)read_record(&layout, record, size, out);
    }
    PyBuffer_Release(&vectors);
    PyBuffer_Release(&matches);
    return fits ? Py_NewRef(Py_None) : NULL;
}
