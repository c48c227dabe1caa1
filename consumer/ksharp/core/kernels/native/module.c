/* ksharp.core._native: checks its arrays, then runs the fastest loops that the CPU has. */

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "builds.h"
#include "arrays.h"
#include "unpack.h"

static Build build;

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
    job.scratch = lines(bytes);
    Outcome outcome = job.scratch ? sort_rows(&job.groups, count, rows, labels) : NO_MEMORY;
    if (outcome == DONE) build.loops->search(&job);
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
    job.anchor = lines(job.points.dim * sizeof(double));
    Outcome outcome = job.anchor ? sort_rows(&job.groups, count, rows, labels) : NO_MEMORY;
    if (outcome == DONE) build.loops->pool(&job);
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
    build.loops->measure(&(Measure){points_of(points), length(rows), rows->buf, labels->buf,
                              centers->buf, distances->buf});
    return DONE;
}

static Outcome run_unit(const Py_buffer *views) {
    if (length(views + 1) != length(views)) return MISFIT;
    build.loops->unit(points_of(views), length(views), views[1].buf);
    return DONE;
}

/* The first seven arguments of `pack` and `rank`. Returns whether they fit one another. */
static int read_packed(const Py_buffer *views, Packed *packed) {
    const Py_buffer *centers = views, *heads = views + 1, *origin = views + 2, *members = views + 4,
                    *panels = views + 5, *terms = views + 6;
    int64_t dim = centers->shape[1], slots = length(members), words = panels->shape[1] / PANEL;
    float *norms = terms->buf;
    *packed = (Packed){points_of(centers), points_of(heads), length(centers), slots, words,
                       members->buf, panels->buf, norms, norms + slots, norms + 2 * slots,
                       norms + 3 * slots};
    return length(origin) == dim && all_below(members, length(centers) + 1 + length(heads)) &&
           length(panels) * PANEL == slots && panels->shape[1] == words * PANEL &&
           (words == dim || (words == (dim + 3) / 4 && build.byte_dots)) && length(terms) == 4 &&
           terms->shape[1] == slots;
}

static Frame frame_of(const Py_buffer *views) {
    return make_frame(views[2].buf, *(const double *)views[3].buf, length(views + 2));
}

static Outcome run_pack(const Py_buffer *views) {
    Packed packed;
    if (!read_packed(views, &packed)) return MISFIT;
    Frame frame = frame_of(views);
    if (!frame.high) return NO_MEMORY;
    build.loops->pack(&packed, &frame);
    free(frame.high);
    return DONE;
}

static int in_whole_panels(const Py_buffer *starts) {
    for (int64_t i = 0; i < length(starts); i++)
        if (((const int64_t *)starts->buf)[i] % PANEL) return 0;
    return 1;
}

static Outcome run_rank(const Py_buffer *views) {
    const Py_buffer *starts = views + 7, *points = views + 8, *labels = views + 11,
                    *distances = views + 12, *measured = views + 13;
    double scale = *(const double *)views[3].buf, tolerance = *(const double *)views[10].buf;
    int64_t heads = length(views + 1), probes = *(const int64_t *)views[9].buf;
    Rank job = {points_of(points), {{0}}, length(points), labels->shape[1], heads, probes,
                starts->buf, (float)tolerance, 1 / (scale * scale), labels->buf, 0, distances->buf,
                build.byte_dots};
    if (length(starts) != heads + 2 || probes < (heads > 0) || probes > heads) return MISFIT;
    int64_t widest = longest_list(job.starts, heads + 1);
    if (!read_packed(views, &job.packed) || job.points.dim != job.packed.centers.dim ||
        widest < 0 || !all_below(starts, job.packed.slots + 1) || !in_whole_panels(starts) ||
        length(labels) != job.size || length(distances) != job.size || job.places < 1 ||
        distances->shape[1] != job.places || length(measured) != 1)
        return MISFIT;
    Frame frame = frame_of(views);
    Outcome outcome = begin_job(&job, widest) && frame.high ? DONE : NO_MEMORY;
    if (outcome == DONE) build.loops->rank(&job, &frame);
    *(int64_t *)measured->buf = job.measured;
    end_job(&job);
    free(frame.high);
    return outcome;
}

static PyObject *unit(PyObject *self, PyObject *args) { return call(run_unit, "pQ", args); }

static PyObject *search(PyObject *self, PyObject *args) {
    return call(run_search, "pimiiIDID", args);
}

static PyObject *pool(PyObject *self, PyObject *args) { return call(run_pool, "pidiDMD", args); }

static PyObject *measure(PyObject *self, PyObject *args) {
    return call(run_measure, "pimiD", args);
}

static PyObject *pack(PyObject *self, PyObject *args) { return call(run_pack, "mmdsiFF", args); }

static PyObject *rank(PyObject *self, PyObject *args) {
    return call(run_rank, "mmdsiffipnsJEI", args);
}

static PyObject *has_bytes(PyObject *self, PyObject *args) {
    return PyBool_FromLong(build.byte_dots != NULL);
}

static PyObject *use_build(PyObject *self, PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "z", &name)) return NULL;
    Build found = find_build(name);
    if (found.name) build = found;
    return PyUnicode_FromString(build.name);
}

static PyMethodDef methods[] = {
    {"search", search, METH_VARARGS, "See numpy_loops.search."},
    {"pool", pool, METH_VARARGS, "See numpy_loops.pool."},
    {"measure", measure, METH_VARARGS, "See numpy_loops.measure."},
    {"unit", unit, METH_VARARGS, "See numpy_loops.unit."},
    {"pack", pack, METH_VARARGS, "See numpy_loops.pack."},
    {"rank", rank, METH_VARARGS, "See numpy_loops.rank."},
    {"unpack", unpack, METH_VARARGS, "See decode.packed._read."},
    {"has_bytes", has_bytes, METH_NOARGS, "Whether this CPU can search centers packed as bytes."},
    {"use_build", use_build, METH_VARARGS,
     "Use the named loops if this CPU can, or the fastest for None. Returns the name in use."},
    {0},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) {
    build = find_build(NULL);
    return PyModule_Create(&module);
}
