/* Rows of text from columns of text, with no object for each cell. See stored/json_columns.py. */

typedef struct {
    const char *at, *end;
    int separator; /* between its cells, or -1 for text that all rows share */
} Piece;

/* Whether each column has `count` cells. It never writes more than the columns hold. */
static int write_rows(Piece *pieces, int64_t width, int64_t count, char *to) {
    for (int64_t row = 0; row < count; row++)
        for (Piece *piece = pieces; piece < pieces + width; piece++) {
            const char *at = piece->at, *end = piece->end;
            if (piece->separator >= 0) {
                const char *next = memchr(at, piece->separator, end - at);
                if (!next != (row + 1 == count)) return 0;
                if (next) end = next, piece->at = next + 1;
            }
            memcpy(to, at, end - at), to += end - at;
        }
    return 1;
}

static PyObject *interleave(PyObject *self, PyObject *args) {
    PyObject *given, *text = NULL;
    Py_ssize_t count, bytes, size = 0;
    if (!PyArg_ParseTuple(args, "O!n", &PyTuple_Type, &given, &count)) return NULL;
    Py_ssize_t width = PyTuple_Size(given), known = 0;
    Piece *pieces = calloc(width + 1, sizeof *pieces);
    if (!pieces) return PyErr_NoMemory();
    for (Piece *piece = pieces; known < width; known++, piece++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(given, known), "y#i", &piece->at, &bytes, &piece->separator))
            break;
        piece->end = piece->at + bytes;
        size += piece->separator < 0 ? bytes * count : bytes;
    }
    /* There is room for the separators too, so no miscount can write past the end. */
    char *room = known == width && count > 0 && count < INT32_MAX ? malloc(size + 1) : NULL;
    int whole = 0;
    if (room) {
        Py_BEGIN_ALLOW_THREADS
        whole = write_rows(pieces, width, count, room);
        Py_END_ALLOW_THREADS
    }
    for (Py_ssize_t i = 0; i < width; i++) size -= pieces[i].separator < 0 ? 0 : count - 1;
    if (whole) text = PyBytes_FromStringAndSize(room, size);
    else if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "expected %zd cells a column", count);
    free(pieces), free(room);
    return text;
}
