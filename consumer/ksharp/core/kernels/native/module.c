/* ksharp.core._native: checks its arrays, then runs the widest loops that the CPU has. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>

#include "jobs.h"

#define NAMED(name) name##_baseline
#define TARGET
#define LANES 4
#define TILE 6
#include "loops.h"

#ifdef __x86_64__
#define NAMED(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define TILE 6
#include "loops.h"

#define NAMED(name) name##_avx512
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,fma")))
#define LANES 16
#define TILE 8
#include "loops.h"
#endif

static const Loops *loops = &loops_baseline;

static int choose_loops(long most_lanes) {
#ifdef __x86_64__
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512bw");
    if (most_lanes >= 16 && avx512) return loops = &loops_avx512, 16;
    if (most_lanes >= 8 && avx2) return loops = &loops_avx2, 8;
#endif
    return loops = &loops_baseline, 4;
}

/* A call's arguments, all of them contiguous arrays. The first is the points. */
typedef struct {
    Py_buffer views[9];
    int held;
} Arrays;

static int64_t length(const Py_buffer *view) { return view->shape[0]; }

static int has_kind(const Py_buffer *view, char kind, const Py_buffer *points) {
    int floats = !strcmp(view->format, "f"), doubles = !strcmp(view->format, "d");
    int ints = view->itemsize == 8 && (!strcmp(view->format, "l") || !strcmp(view->format, "q"));
    switch (kind) {
    case 'p': return view->ndim == 2 && (floats || doubles);
    case 'm': return view->ndim == 2 && doubles && view->shape[1] == points->shape[1];
    case 'd': return view->ndim == 1 && doubles;
    default: return view->ndim == 1 && ints;
    }
}

/* Kinds are p (points), m (float64 rows), d (float64) and i (int64); capitals are written to. */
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
    for (int64_t i = 0; i < length(view); i++)
        if (indices[i] >= (uint64_t)limit) return 0;
    return 1;
}

/* Sort rows by their labels, stably. The caller frees groups->starts. */
static Outcome sort_rows(Groups *groups, int64_t count, const Py_buffer *rows_view,
                         const Py_buffer *labels_view) {
    const int64_t *rows = rows_view->buf, *labels = labels_view->buf, size = length(rows_view);
    if (!all_below(rows_view, length(labels_view))) return MISFIT;
    int64_t *starts = malloc((count + 2 + size) * sizeof *starts);
    if (!starts) return NO_MEMORY;
    *groups = (Groups){count, starts, starts + count + 2};
    memset(starts, 0, (count + 2) * sizeof *starts);
    for (int64_t i = 0; i < size; i++) {
        if ((uint64_t)labels[rows[i]] >= (uint64_t)count) return MISFIT;
        starts[labels[rows[i]] + 2]++;
    }
    for (int64_t group = 0; group < count; group++) starts[group + 2] += starts[group + 1];
    for (int64_t i = 0; i < size; i++) groups->rows[starts[labels[rows[i]] + 1]++] = rows[i];
    return DONE;
}

/* The length of the longest list, or -1 if the starts are out of order. */
static int64_t longest_list(const int64_t *starts, int64_t count) {
    int64_t longest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (starts[i + 1] < starts[i]) return -1;
        if (starts[i + 1] - starts[i] > longest) longest = starts[i + 1] - starts[i];
    }
    return longest;
}

static Outcome run_search(const Py_buffer *views) {
    const Py_buffer *points = views, *rows = views + 1, *centers = views + 2, *starts = views + 3,
                    *candidates = views + 4, *labels = views + 5, *distances = views + 6,
                    *rivals = views + 7, *rival_distances = views + 8;
    int64_t size = length(points), count = length(starts) - 1;
    if (count < 0 || count > length(centers) || !all_below(starts, length(candidates) + 1) ||
        !all_below(candidates, length(centers)) || length(labels) != size ||
        length(distances) != size || length(rivals) != length(rival_distances) ||
        (length(rivals) && length(rivals) != size))
        return MISFIT;
    int64_t longest = longest_list(starts->buf, count);
    if (longest < 0) return MISFIT;
    Search job = {points_of(points), {0}, centers->buf, starts->buf, candidates->buf, labels->buf,
                  length(rivals) ? rivals->buf : NULL, distances->buf, rival_distances->buf};
    int64_t bytes = scratch_floats(job.points.dim, longest) * sizeof(float);
    job.scratch = aligned_alloc(CACHE_LINE, round_up(bytes + 1, CACHE_LINE));
    Outcome outcome = job.scratch ? sort_rows(&job.groups, count, rows, labels) : NO_MEMORY;
    if (outcome == DONE) loops->search(&job);
    free(job.scratch);
    free(job.groups.starts);
    return outcome;
}

static Outcome run_pool(const Py_buffer *views) {
    const Py_buffer *points = views, *rows = views + 1, *weights = views + 2, *labels = views + 3,
                    *totals = views + 4, *means = views + 5, *errors = views + 6;
    int64_t size = length(points), count = length(totals);
    if (length(weights) != size || length(labels) != size || length(means) != count ||
        length(errors) != count)
        return MISFIT;
    Pool job = {points_of(points), {0}, weights->buf, totals->buf, means->buf, errors->buf};
    job.anchor = aligned_alloc(CACHE_LINE, round_up(8 * job.points.dim + 1, CACHE_LINE));
    Outcome outcome = job.anchor ? sort_rows(&job.groups, count, rows, labels) : NO_MEMORY;
    if (outcome == DONE) loops->pool(&job);
    free(job.anchor);
    free(job.groups.starts);
    return outcome;
}

static Outcome run_measure(const Py_buffer *views) {
    const Py_buffer *points = views, *rows = views + 1, *centers = views + 2, *labels = views + 3,
                    *distances = views + 4;
    if (length(labels) != length(rows) || length(distances) != length(rows) ||
        !all_below(rows, length(points)) || !all_below(labels, length(centers)))
        return MISFIT;
    loops->measure(&(Measure){points_of(points), length(rows), rows->buf, labels->buf,
                              centers->buf, distances->buf});
    return DONE;
}

static PyObject *search(PyObject *self, PyObject *args) {
    return call(run_search, "pimiiIDID", args);
}

static PyObject *pool(PyObject *self, PyObject *args) { return call(run_pool, "pidiDMD", args); }

static PyObject *measure(PyObject *self, PyObject *args) {
    return call(run_measure, "pimiD", args);
}

static PyObject *limit_lanes(PyObject *self, PyObject *args) {
    long most;
    return PyArg_ParseTuple(args, "l", &most) ? PyLong_FromLong(choose_loops(most)) : NULL;
}

static PyMethodDef methods[] = {
    {"search", search, METH_VARARGS, "See numpy_loops.search."},
    {"pool", pool, METH_VARARGS, "See numpy_loops.pool."},
    {"measure", measure, METH_VARARGS, "See numpy_loops.measure."},
    {"limit_lanes", limit_lanes, METH_VARARGS,
     "Use registers of at most this many floats, and return how many. Tests reach all loops so."},
    {0},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) {
    choose_loops(MAX_LANES);
    return PyModule_Create(&module);
}
