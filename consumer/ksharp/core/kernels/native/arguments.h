/* From a Python call's arguments to checked arrays.
 *
 * A kernel lists its parameters as ARG(name, access, type, rows, columns). Rows and columns are
 * named sizes: the first array that has one sets it, and all the others must agree. */

typedef enum { IN, OUT } Access;
typedef enum { FLOAT32, FLOAT64, FLOATS, INT64 } Type; /* FLOATS is either */
typedef enum {
    NONE, N, DIM, K, PICKED, STARTS, CANDIDATES, RIVALS, HEADS, SLOTS, PANELS, LINE, TERMS, PLACES,
    RADII, SIZES
} Size;
enum { MOST_PARAMETERS = 16 };

typedef struct {
    const char *name;
    Access access;
    Type type;
    Size rows, columns; /* a list has no columns, and a number has neither */
} Parameter;

typedef struct {
    void *data;
    int64_t count; /* of values */
    int wide;      /* they take 8 bytes */
    double number; /* if it is no array */
} Argument;

/* What a kernel returns: NULL, NO_MEMORY, or the name of an argument that does not fit. */
typedef const char *Fault;
static const char NO_MEMORY[] = "";

typedef Fault Kernel(const Argument *arguments, const int64_t *size, int64_t *result);

#define AS_MEMBER(name, ...) Argument name;
#define AS_PARAMETER(name, ...) {#name, __VA_ARGS__},

/* Defines the Python function `name`, and opens the body of its kernel. That sees the arguments
 * by name in `a`, the sizes in `size`, and may set `result`. It runs without the GIL. */
#define KERNEL(name, PARAMETERS)                                                                   \
    typedef struct { PARAMETERS(AS_MEMBER) } name##_arguments;                                     \
    static Fault name##_body(name##_arguments a, const int64_t *size, int64_t *result);            \
    static Fault name##_kernel(const Argument *arguments, const int64_t *size, int64_t *result) {  \
        name##_arguments a;                                                                        \
        return memcpy(&a, arguments, sizeof a), name##_body(a, size, result);                      \
    }                                                                                              \
    static PyObject *name(PyObject *self, PyObject *args, PyObject *keywords) {                    \
        static const Parameter parameters[] = {PARAMETERS(AS_PARAMETER){0}};                       \
        return call(name##_kernel, parameters, args, keywords);                                    \
    }                                                                                              \
    static Fault name##_body(name##_arguments a, const int64_t *size, int64_t *result)

static int has_type(const Py_buffer *view, Type type) {
    const char *format = view->format;
    if (type == INT64) return view->itemsize == 8 && (!strcmp(format, "l") || !strcmp(format, "q"));
    return (type != FLOAT64 && !strcmp(format, "f")) || (type != FLOAT32 && !strcmp(format, "d"));
}

static int has_shape(const Py_buffer *view, const Parameter *parameter, int64_t *size) {
    const Size axes[] = {parameter->rows, parameter->columns};
    if (view->ndim != 1 + (parameter->columns != NONE)) return 0;
    for (int axis = 0; axis < view->ndim; axis++) {
        if (size[axes[axis]] < 0) size[axes[axis]] = view->shape[axis];
        if (size[axes[axis]] != view->shape[axis]) return 0;
    }
    return 1;
}

/* Whether the object fits the parameter. Either way, the caller releases the view. */
static int acquire(PyObject *object, const Parameter *parameter, int64_t *size, Py_buffer *view,
                   Argument *argument) {
    if (parameter->rows == NONE) {
        argument->number = PyFloat_AsDouble(object);
        return !PyErr_Occurred();
    }
    int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (parameter->access == OUT ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(object, view, flags) || !has_type(view, parameter->type)) return 0;
    *argument = (Argument){view->buf, view->len / view->itemsize, view->itemsize == 8};
    return has_shape(view, parameter, size);
}

static PyObject *call(Kernel *kernel, const Parameter *parameters, PyObject *args,
                      PyObject *keywords) {
    Py_buffer views[MOST_PARAMETERS] = {0};
    Argument arguments[MOST_PARAMETERS];
    int64_t size[SIZES], result = 0;
    Py_ssize_t positional = PyTuple_Size(args), count = 0;
    Fault fault = NULL;
    for (int i = 0; i < SIZES; i++) size[i] = -1;
    for (; !fault && parameters[count].name; count++) {
        const Parameter *parameter = parameters + count;
        PyObject *object = count < positional ? PyTuple_GetItem(args, count)
                           : keywords         ? PyDict_GetItemString(keywords, parameter->name)
                                              : NULL;
        if (!object || !acquire(object, parameter, size, views + count, arguments + count))
            fault = parameter->name;
    }
    if (!fault && count != positional + (keywords ? PyDict_Size(keywords) : 0)) fault = "a surplus";
    if (!fault) {
        Py_BEGIN_ALLOW_THREADS
        fault = kernel(arguments, size, &result);
        Py_END_ALLOW_THREADS
    }
    while (count) PyBuffer_Release(views + --count);
    if (!fault) return PyLong_FromLongLong(result);
    if (fault == NO_MEMORY) return PyErr_NoMemory();
    PyErr_Clear();
    return PyErr_Format(PyExc_ValueError, "%s has the wrong type, shape or indices", fault);
}
