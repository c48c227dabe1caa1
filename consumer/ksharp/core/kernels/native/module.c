/* ksharp.core._native: checks its arrays, then runs the fastest loops that the CPU has. */

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "builds.h"
#include "arguments.h"
#include "number.h"
#include "scan_call.h"
#include "csv.h"
#include "interleave.h"

static Build build;

static Points points_of(Argument rows, int64_t dim) { return (Points){rows.data, dim, rows.wide}; }

static int all_below(Argument indices, int64_t limit) {
    for (int64_t i = 0; i < indices.count; i++)
        if (((const uint64_t *)indices.data)[i] >= (uint64_t)limit) return 0;
    return 1;
}

/* The length of the longest list, or -1 unless the starts are rising multiples of `unit`. */
static int64_t longest_list(Argument starts, int64_t end, int64_t unit) {
    const int64_t *start = starts.data;
    int64_t longest = starts.count && all_below(starts, end + 1) ? 0 : -1;
    for (int64_t i = 0; longest >= 0 && i < starts.count; i++) {
        int64_t length = i ? start[i] - start[i - 1] : 0;
        longest = length < 0 || start[i] % unit ? -1 : length > longest ? length : longest;
    }
    return longest;
}

/* Sort rows by their labels, stably. The caller frees groups->starts. */
static Fault sort_rows(Groups *groups, int64_t count, Argument picked, Argument all_labels) {
    const int64_t *rows = picked.data, *labels = all_labels.data;
    if (!all_below(picked, all_labels.count)) return "rows";
    int64_t *starts = malloc((count + 2 + picked.count) * sizeof *starts);
    if (!starts) return NO_MEMORY;
    *groups = (Groups){count, starts, starts + count + 2};
    memset(starts, 0, (count + 2) * sizeof *starts);
    for (int64_t i = 0; i < picked.count; i++) {
        if ((uint64_t)labels[rows[i]] >= (uint64_t)count) return "labels";
        starts[labels[rows[i]] + 2]++;
    }
    for (int64_t group = 0; group < count; group++) starts[group + 2] += starts[group + 1];
    for (int64_t i = 0; i < picked.count; i++)
        groups->rows[starts[labels[rows[i]] + 1]++] = rows[i];
    return NULL;
}

#define POOL(ARG)                                                                                  \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(rows, IN, INT64, PICKED)                                                                   \
    ARG(weights, IN, FLOAT64, N)                                                                   \
    ARG(labels, IN, INT64, N)                                                                      \
    ARG(totals, OUT, FLOAT64, K)                                                                   \
    ARG(means, OUT, FLOAT64, K, DIM)                                                               \
    ARG(errors, OUT, FLOAT64, K)

KERNEL(pool, POOL) {
    Pool job = {.points = points_of(a.points, size[DIM]), .weights = a.weights.data,
                .totals = a.totals.data, .means = a.means.data, .errors = a.errors.data,
                .anchor = lines(size[DIM] * sizeof(double))};
    Fault fault = job.anchor ? sort_rows(&job.groups, size[K], a.rows, a.labels) : NO_MEMORY;
    if (!fault) build.loops->pool(&job);
    free(job.anchor), free(job.groups.starts);
    return fault;
}

#define MEASURE(ARG)                                                                               \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(rows, IN, INT64, PICKED)                                                                   \
    ARG(centers, IN, FLOAT64, K, DIM)                                                              \
    ARG(labels, IN, INT64, PICKED)                                                                 \
    ARG(distances, OUT, FLOAT64, PICKED)

KERNEL(measure, MEASURE) {
    if (!all_below(a.rows, size[N])) return "rows";
    if (!all_below(a.labels, size[K])) return "labels";
    build.loops->measure(&(Measure){points_of(a.points, size[DIM]), size[PICKED], a.rows.data,
                                    a.labels.data, a.centers.data, a.distances.data});
    return NULL;
}

#define HUBER(ARG)                                                                                 \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(targets, IN, FLOAT64, K, DIM)                                                              \
    ARG(labels, IN, INT64, N)                                                                      \
    ARG(knee, IN, FLOAT64)                                                                         \
    ARG(losses, OUT, FLOAT64, N)

KERNEL(huber, HUBER) {
    if (!all_below(a.labels, size[K])) return "labels";
    build.loops->huber(points_of(a.points, size[DIM]), size[N], a.targets.data, a.labels.data,
                       a.knee.number, a.losses.data);
    return NULL;
}

#define UNIT(ARG)                                                                                  \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(units, OUT, FLOATS, N, DIM)

KERNEL(unit, UNIT) {
    if (a.units.wide != a.points.wide) return "units";
    build.loops->unit(points_of(a.points, size[DIM]), size[N], a.units.data);
    return NULL;
}

/* Centers as `pack` writes them and `rank` reads them. */
#define PACKED(ARG, ACCESS)                                                                        \
    ARG(centers, IN, FLOAT64, K, DIM)                                                              \
    ARG(heads, IN, FLOAT64, HEADS, DIM)                                                            \
    ARG(origin, IN, FLOAT64, DIM)                                                                  \
    ARG(scale, IN, FLOAT64)                                                                        \
    ARG(members, IN, INT64, SLOTS)                                                                 \
    ARG(panels, ACCESS, FLOAT32, PANELS, LINE)                                                     \
    ARG(terms, ACCESS, FLOAT32, TERMS, SLOTS)

static Fault read_packed(Packed *packed, const int64_t *size, Argument centers, Argument heads,
                         Argument members, Argument panels, Argument terms) {
    int64_t dim = size[DIM], words = size[LINE] / PANEL;
    int fits = words == dim || (words == (dim + 3) / 4 && build.byte_dots);
    if (!fits || size[LINE] % PANEL || size[PANELS] * PANEL != size[SLOTS]) return "panels";
    if (!all_below(members, size[K] + 1 + size[HEADS])) return "members";
    if (size[TERMS] != 4) return "terms";
    *packed = (Packed){points_of(centers, dim), points_of(heads, dim), size[K], size[SLOTS], words,
                       members.data, panels.data};
    place_terms(packed, terms.data);
    return NULL;
}

#define PACK(ARG) PACKED(ARG, OUT)

KERNEL(pack, PACK) {
    Packed packed;
    Fault fault = read_packed(&packed, size, a.centers, a.heads, a.members, a.panels, a.terms);
    Frame frame = make_frame(a.origin.data, a.scale.number, size[DIM]);
    if (!fault && !frame.high) fault = NO_MEMORY;
    if (!fault) build.loops->pack(&packed, &frame);
    free(frame.high);
    return fault;
}

#define RANK(ARG)                                                                                  \
    PACKED(ARG, IN)                                                                                \
    ARG(starts, IN, INT64, STARTS)                                                                 \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(probes, IN, INT64)                                                                         \
    ARG(radii, IN, FLOAT64, RADII)                                                                 \
    ARG(tolerance, IN, FLOAT64)                                                                    \
    ARG(labels, OUT, INT64, N, PLACES)                                                             \
    ARG(distances, OUT, FLOAT64, N, PLACES)

KERNEL(rank, RANK) {
    int64_t widest = longest_list(a.starts, size[SLOTS], PANEL);
    if (widest < 0 || size[STARTS] != size[HEADS] + 2) return "starts";
    if (!(a.probes.number >= (size[HEADS] > 0) && a.probes.number <= size[HEADS])) return "probes";
    if (size[PLACES] < 1) return "labels";
    const int64_t *heads = (const int64_t *)a.starts.data + size[HEADS];
    int has_heads = size[RADII] == size[HEADS] && heads[1] - heads[0] >= size[HEADS];
    if (size[RADII] && !(has_heads && size[PLACES] == 1)) return "radii";
    Rank job = {.points = points_of(a.points, size[DIM]), .size = size[N], .places = size[PLACES],
                .lists = size[HEADS], .probes_each = (int64_t)a.probes.number,
                .starts = a.starts.data, .radii = size[RADII] ? a.radii.data : NULL,
                .tolerance = (float)a.tolerance.number,
                .unit = 1 / (a.scale.number * a.scale.number), .labels = a.labels.data,
                .distances = a.distances.data, .byte_dots = build.byte_dots};
    Fault fault = read_packed(&job.packed, size, a.centers, a.heads, a.members, a.panels, a.terms);
    if (fault) return fault;
    Frame frame = make_frame(a.origin.data, a.scale.number, size[DIM]);
    if (begin_job(&job, widest) && frame.high) build.loops->rank(&job, &frame);
    else fault = NO_MEMORY;
    *result = job.measured;
    end_job(&job), free(frame.high);
    return fault;
}

#define REASSIGN(ARG)                                                                              \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(rows, IN, INT64, PICKED)                                                                   \
    ARG(centers, IN, FLOAT64, K, DIM)                                                              \
    ARG(starts, IN, INT64, STARTS)                                                                 \
    ARG(candidates, IN, INT64, CANDIDATES)                                                         \
    ARG(tolerance, IN, FLOAT64)                                                                    \
    ARG(labels, OUT, INT64, N)                                                                     \
    ARG(distances, OUT, FLOAT64, N)                                                                \
    ARG(rivals, OUT, INT64, RIVALS)                                                                \
    ARG(rival_distances, OUT, FLOAT64, RIVALS)

KERNEL(reassign, REASSIGN) {
    int64_t dim = size[DIM], longest = longest_list(a.starts, size[CANDIDATES], 1);
    if (longest < 0 || size[STARTS] > size[K] + 1) return "starts";
    if (!all_below(a.candidates, size[K])) return "candidates";
    if (size[RIVALS] && size[RIVALS] != size[N]) return "rivals";
    int64_t slots = round_up(longest, PANEL);
    Reassign moves = {.starts = a.starts.data, .candidates = a.candidates.data,
                      .labels = {a.labels.data, a.rivals.data},
                      .distances = {a.distances.data, a.rival_distances.data},
                      .members = lines(slots * sizeof(int64_t))};
    Rank job = {.points = points_of(a.points, dim), .size = size[PICKED],
                .places = size[RIVALS] ? 2 : 1,
                .packed = {points_of(a.centers, dim), {0}, size[K], slots, dim, moves.members,
                           lines(slots * (dim + 4) * sizeof(float))},
                .tolerance = (float)a.tolerance.number, .unit = 1};
    Frame frame = make_frame(NULL, 1, dim);
    int allocated = begin_job(&job, slots) && frame.high && moves.members && job.packed.panels;
    Fault fault = allocated ? sort_rows(&moves.groups, size[STARTS] - 1, a.rows, a.labels) : NO_MEMORY;
    if (!fault) {
        place_terms(&job.packed, (float *)job.packed.panels + slots * dim);
        build.loops->reassign(&job, &frame, &moves);
    }
    end_job(&job), free(frame.high), free(job.packed.panels);
    free(moves.members), free(moves.groups.starts);
    return fault;
}

#include "descend.h"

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

#define METHOD(name)                                                                               \
    {#name, (PyCFunction)(void (*)(void))name, METH_VARARGS | METH_KEYWORDS,                       \
     "See numpy_loops." #name "."}

static PyMethodDef methods[] = {
    METHOD(pool), METHOD(measure), METHOD(unit), METHOD(pack), METHOD(rank), METHOD(reassign),
    METHOD(descend), METHOD(huber),
    {"to_msgpack", to_msgpack, METH_VARARGS, "See decode.transcoder."},
    {"scan", scan, METH_VARARGS, "See decode.scanner."},
    {"scan_csv", scan_csv, METH_VARARGS, "See files.formats.csv_block."},
    {"interleave", interleave, METH_VARARGS, "See stored.json_columns.interleaved."},
    {"csv_texts", csv_texts, METH_VARARGS, "The fields at these spans of int32, (n, 2)."},
    {"has_bytes", has_bytes, METH_NOARGS, "Whether this CPU can search centers packed as bytes."},
    {"use_build", use_build, METH_VARARGS,
     "Use the named loops if this CPU can, or the fastest for None. Returns the name in use."},
    {0},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) {
    build = find_build(NULL);
    make_powers_of_ten();
    return PyModule_Create(&module);
}
