/* The Python functions over scan.h and transcode.h, which check what they are given. */

#include "scan.h"
#include "transcode.h"

/* The bytes of each value in a tuple, which keeps them alive. The caller frees the result. */
static Slice *slices_of(PyObject *values, int64_t most_bytes) {
    Slice *slices = calloc(PyTuple_Size(values) + 1, sizeof *slices);
    for (Py_ssize_t i = 0, count = PyTuple_Size(values), size; slices && i < count; i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        char *start;
        if (!PyBytes_Check(value) || PyBytes_AsStringAndSize(value, &start, &size)) continue;
        if (size <= most_bytes) slices[i] = (Slice){(At)start, size};
    }
    return slices;
}

static PyObject *bytes_of(Buffer buffer) {
    if (buffer.failed) return PyErr_NoMemory();
    return PyBytes_FromStringAndSize((char *)buffer.data, buffer.size);
}

static int is_range(int64_t start, int64_t size, int64_t end) {
    return start >= 0 && size >= 0 && size <= end - start;
}

static int is_tree(const Scan *scan, int64_t count, int64_t name_bytes, int64_t columns) {
    for (int64_t i = 0; i < count; i++) {
        Node node = scan->nodes[i];
        if (!is_range(node.name_start, node.name_size, name_bytes) || node.first_child <= i ||
            !is_range(node.first_child, node.children, count) || node.dimension >= scan->dim ||
            node.column >= columns)
            return 0;
    }
    return count > 0;
}

static PyObject *scan(PyObject *self, PyObject *args) {
    enum { TREE, VECTORS, ROWS, ENDS, ARRAYS, NODE_VALUES = sizeof(Node) / 8 };
    static const Parameter parameters[ARRAYS] = {{"tree", IN, INT64, SLOTS, TERMS},
                                                 {"vectors", OUT, FLOATS, PICKED, DIM},
                                                 {"rows", OUT, INT64, N},
                                                 {"ends", OUT, INT64, K, N}};
    Scan job = {0};
    PyObject *values, *objects[ARRAYS], *result = NULL;
    Py_ssize_t name_bytes, most_bytes, most_rows, most_values;
    if (!PyArg_ParseTuple(args, "O!pi(nnn)y#OOOO", &PyTuple_Type, &values, &job.json, &job.options,
                          &most_bytes, &most_rows, &most_values, &job.names, &name_bytes,
                          objects + TREE, objects + VECTORS, objects + ROWS, objects + ENDS))
        return NULL;
    Py_buffer views[ARRAYS] = {0};
    Argument a[ARRAYS] = {0};
    int64_t size[SIZES], fits = 1, found = 0;
    for (int i = 0; i < SIZES; i++) size[i] = -1;
    size[N] = PyTuple_Size(values), size[TERMS] = NODE_VALUES;
    for (int i = 0; fits && i < ARRAYS; i++)
        fits = acquire(objects[i], parameters + i, size, views + i, a + i);
    job.nodes = a[TREE].data, job.vectors = a[VECTORS].data, job.wide = a[VECTORS].wide;
    job.dim = size[DIM], job.capacity = size[PICKED];
    if (fits && job.dim > 0 && is_tree(&job, size[SLOTS], name_bytes - 8, size[K])) {
        Batch batch = {slices_of(values, most_bytes), size[N], size[K],
                       {NULL, most_rows, most_values, most_rows}, a[ROWS].data, a[ENDS].data,
                       calloc(size[K] + 1, sizeof(Buffer))};
        job.seen = calloc(size[SLOTS], sizeof *job.seen);
        job.found = calloc(size[K] + 1, sizeof(Slice));
        job.spare_row = malloc(job.dim * (sizeof(double) + sizeof(float)));
        int allocated = batch.records && batch.buffers && job.seen && job.found && job.spare_row;
        Py_BEGIN_ALLOW_THREADS
        if (allocated) found = scan_batch(&job, &batch);
        Py_END_ALLOW_THREADS
        PyObject *columns = allocated ? PyList_New(size[K]) : PyErr_NoMemory();
        for (int64_t i = 0; columns && i < size[K]; i++) {
            PyObject *bytes = bytes_of(batch.buffers[i]);
            if (bytes) PyList_SetItem(columns, i, bytes);
            else Py_CLEAR(columns);
        }
        if (columns) result = Py_BuildValue("LN", (long long)found, columns);
        for (int64_t i = 0; batch.buffers && i <= size[K]; i++) free(batch.buffers[i].data);
        free(batch.records), free(batch.buffers);
        free(job.seen), free(job.found), free(job.spare_row);
    } else PyErr_SetString(PyExc_ValueError, "an array has the wrong type, shape or indices");
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(views + i);
    return result;
}

static int is_schema(const Field *fields, int64_t count, int64_t key_bytes) {
    for (int64_t i = 0; i < count; i++) {
        Field field = fields[i];
        if (!is_range(field.key_start, field.key_size, key_bytes) ||
            !is_range(field.first_child, field.children, count) ||
            field.size < (field.kind == AS_TIME))
            return 0;
    }
    return count > 0;
}

/* Once the output has come to `most_bytes`, the remaining payloads give None. */
static PyObject *to_msgpack(PyObject *self, PyObject *args) {
    static const Parameter table = {"fields", IN, INT64, SLOTS, TERMS};
    Transcoder job = {0};
    PyObject *payloads, *fields, *result = NULL;
    Py_ssize_t key_bytes, most_bytes, size_bytes;
    if (!PyArg_ParseTuple(args, "O!pny#O", &PyTuple_Type, &payloads, &job.protobuf, &most_bytes,
                          &job.keys, &key_bytes, &fields))
        return NULL;
    Py_buffer view = {0};
    Argument argument = {0};
    Buffer copy = {0};
    int64_t size[SIZES] = {[SLOTS] = -1, [TERMS] = sizeof(Field) / 8};
    int fits = acquire(fields, &table, size, &view, &argument);
    job.fields = argument.data, job.most_bytes = most_bytes;
    if (fits && is_schema(job.fields, size[SLOTS], key_bytes))
        result = PyList_New(PyTuple_Size(payloads));
    else PyErr_SetString(PyExc_ValueError, "an array has the wrong type, shape or indices");
    for (Py_ssize_t i = 0; result && i < PyTuple_Size(payloads); i++) {
        char *payload;
        PyObject *packed = NULL;
        if (!PyBytes_AsStringAndSize(PyTuple_GetItem(payloads, i), &payload, &size_bytes)) {
            At at = padded(&copy, (Slice){(At)payload, size_bytes});
            int whole = at && transcode_payload(&job, at, at + size_bytes);
            packed = whole ? bytes_of(job.out) : Py_NewRef(Py_None);
            job.most_bytes -= job.out.size;
        }
        if (packed) PyList_SetItem(result, i, packed);
        else Py_CLEAR(result);
    }
    PyBuffer_Release(&view), free(copy.data), free(job.out.data);
    return result;
}
