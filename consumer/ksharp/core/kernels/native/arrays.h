/* From a Python call's arguments to checked arrays. */

/* A call's arguments, all of them contiguous arrays. The first is the points. */
typedef struct {
    Py_buffer views[14];
    int held;
} Arrays;

static int64_t length(const Py_buffer *view) { return view->shape[0]; }

static int has_kind(const Py_buffer *view, char kind, const Py_buffer *points) {
    int floats = !strcmp(view->format, "f"), doubles = !strcmp(view->format, "d");
    int ints = view->itemsize == 8 && (!strcmp(view->format, "l") || !strcmp(view->format, "q"));
    switch (kind) {
    case 'p': return view->ndim == 2 && (floats || doubles);
    case 'm': return view->ndim == 2 && doubles && view->shape[1] == points->shape[1];
    case 'q': return view->ndim == 2 && view->shape[1] == points->shape[1] &&
                     !strcmp(view->format, points->format);
    case 'f': return view->ndim == 2 && floats;
    case 'e': return view->ndim == 2 && doubles;
    case 'j': return view->ndim == 2 && ints;
    case 's': return view->ndim == 0 && doubles;
    case 'n': return view->ndim == 0 && ints;
    case 'd': return view->ndim == 1 && doubles;
    default: return view->ndim == 1 && ints;
    }
}

/* Kinds are p (points); q and m (rows as long as theirs, of their type and of float64); f, e and j
 * (tables of float32, float64 and int64); d and i (lists of float64 and int64); and s and n (one
 * of those). Capitals are written to. */
static int acquire(Arrays *arrays, PyObject *args, const char *kinds) {
    arrays->held = 0;
    if (PyTuple_Size(args) != (Py_ssize_t)strlen(kinds)) return 0;
    for (int i = 0; kinds[i]; i++) {
        int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (kinds[i] < 'a' ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(PyTuple_GetItem(args, i), &arrays->views[i], flags)) return 0;
        arrays->held++;
        if (!has_kind(&arrays->views[i], kinds[i] | ('a' - 'A'), arrays->views)) return 0;
    }
    return 1;
}

typedef enum { DONE, MISFIT, NO_MEMORY } Outcome;

static PyObject *call(Outcome (*run)(const Py_buffer *), const char *kinds, PyObject *args) {
    Arrays arrays;
    Outcome outcome = MISFIT;
    if (acquire(&arrays, args, kinds)) {
        Py_BEGIN_ALLOW_THREADS
        outcome = run(arrays.views);
        Py_END_ALLOW_THREADS
    }
    while (arrays.held) PyBuffer_Release(&arrays.views[--arrays.held]);
    if (outcome == DONE) Py_RETURN_NONE;
    if (outcome == NO_MEMORY) return PyErr_NoMemory();
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "an array has the wrong type, shape or indices");
    return NULL;
}

static Points points_of(const Py_buffer *view) {
    return (Points){view->buf, view->shape[1], view->itemsize == 8};
}

static int all_below(const Py_buffer *view, int64_t limit) {
    const uint64_t *indices = view->buf;
    for (int64_t i = 0; i < view->len / 8; i++)
        if (indices[i] >= (uint64_t)limit) return 0;
    return 1;
}
