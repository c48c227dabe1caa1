/* Finds the plain rows of a block of CSV, and reads their numbers, in one pass.
 *
 * A row is plain if it has the table's width, holds something, and files/formats/splitter.py would
 * split it alike. Any other line is passed over, for that to read. The text ends in a newline. */

#include <strings.h>

enum { CSV_PADDING = 16 }; /* bytes that may be read past the text */

typedef struct {
    const char *text, *end;
    char delimiter, point;
    int64_t width;
} Csv;

typedef struct {
    double *numbers;  /* OUT (width), NaN where a field is not plainly a number */
    int32_t *starts;  /* OUT (width + 1), offsets of the fields, and of one after the last */
    int64_t newlines; /* OUT, inside quotes */
} CsvRow;

static inline const char *after_spaces(const char *at) {
    while (*at == ' ') at++;
    return at;
}

static int64_t count_bytes(const char *at, const char *end, char wanted) {
    int64_t count = 0;
    for (; at < end; at++) count += *at == wanted;
    return count;
}

/* A number or flag at `at`. Returns its end, or NULL. */
static inline const char *read_value(const char *at, char point, double *value) {
    const char *end = read_decimal(at, point, 0, value);
    if (end) return end;
    if (!strncasecmp(at, "true", 4)) return *value = 1, at + 4;
    if (!strncasecmp(at, "false", 5)) return *value = 0, at + 5;
    return NULL;
}

/* From after an opening quote to after its closing one. NULL if there is none, or if a line inside
 * has as many delimiters as a row: the quote may then be a stray one. */
static const char *after_quoted(const Csv *csv, const char *at, CsvRow *row) {
    const char *end = at;
    while ((end = memchr(end, '"', csv->end - end)) && end[1] == '"') end += 2;
    if (!end) return NULL;
    for (const char *line = memchr(at, '\n', end - at), *next; line; line = next) {
        next = memchr(line + 1, '\n', end - line - 1);
        if (count_bytes(line, next ? next : end, csv->delimiter) == csv->width - 1) return NULL;
        row->newlines++;
    }
    return end + 1;
}

/* Any field. Returns its end, or NULL if it is not plain. */
static const char *read_field(const Csv *csv, const char *at, double *value, CsvRow *row) {
    const char *end, *number;
    char delimiter = csv->delimiter;
    at = after_spaces(at);
    if (*at == '"') {
        if (delimiter == ' ' || !(end = after_quoted(csv, at + 1, row))) return NULL;
        number = read_value(at + 1, csv->point, value);
        if (number != end - 1) *value = NAN;
        return end;
    }
    /* Where spaces part the fields, so does any other white space. */
    for (end = at; *end != delimiter && *end != '\n'; end++)
        if (delimiter == ' ' && (signed char)*end < ' ') return NULL;
    number = read_value(at, csv->point, value);
    if (!number || number > end || (number < end && after_spaces(number) != end)) *value = NAN;
    return delimiter == ' ' && end == at ? NULL : end;
}

static int holds_anything(const Csv *csv, const char *at, const char *end) {
    for (; at < end; at++)
        if ((signed char)*at > ' ' && *at != csv->delimiter && *at != '"') return 1;
    return 0;
}

/* Whether a row's first line, and what follows it, could each be a row by themselves. */
static int may_be_two_rows(const Csv *csv, const char *at, const char *end) {
    const char *second = memchr(at, '\n', end - at);
    int64_t delimiters = count_bytes(at, second, csv->delimiter);
    return delimiters >= csv->width - 1 && count_bytes(second, end, csv->delimiter) >= delimiters;
}

/* Returns the start of the next line, or NULL if the row is not plain. */
static const char *read_csv_row(const Csv *csv, const char *start, CsvRow *row) {
    const char *at = start, delimiter = csv->delimiter;
    const char point = csv->point == delimiter ? '\r' : csv->point; /* the text has no CR */
    for (int64_t column = 0; column < csv->width; column++) {
        char ending = column + 1 < csv->width ? delimiter : '\n';
        const char *end = read_decimal(at, point, 0, row->numbers + column);
        if (!end || *end != ending) end = read_field(csv, at, row->numbers + column, row);
        if (end && delimiter == ' ' && ending == '\n') end = after_spaces(end);
        if (!end || *end != ending) return NULL;
        row->starts[column] = (int32_t)(at - csv->text);
        at = end + 1;
    }
    row->starts[csv->width] = (int32_t)(at - csv->text);
    if (row->newlines && may_be_two_rows(csv, start, at)) return NULL;
    return holds_anything(csv, start, at) ? at : NULL;
}

/* `marks` (capacity, 3) gets each row's line, and the line and offset after it and any empty ones. */
static int64_t read_csv_rows(const Csv *csv, int64_t line, int64_t capacity, double *numbers,
                         int32_t *starts, int64_t *marks) {
    int64_t rows = 0;
    for (const char *at = csv->text; at < csv->end && rows < capacity;) {
        CsvRow row = {numbers + rows * csv->width, starts + rows * (csv->width + 1), 0};
        const char *next = read_csv_row(csv, at, &row);
        if (!next) {
            at = (const char *)memchr(at, '\n', csv->end - at) + 1, line++;
            continue;
        }
        int64_t *mark = marks + 3 * rows++;
        mark[0] = line;
        line += 1 + row.newlines;
        for (at = next; at < csv->end && *at == '\n'; at++) line++;
        mark[1] = line, mark[2] = at - csv->text;
    }
    return rows;
}

static PyObject *scan_csv(PyObject *self, PyObject *args) {
    Csv csv;
    Py_buffer numbers, starts, marks;
    Py_ssize_t padded, size;
    long long line, width;
    if (!PyArg_ParseTuple(args, "y#nccLLw*w*w*", &csv.text, &padded, &size, &csv.delimiter,
                          &csv.point, &line, &width, &numbers, &starts, &marks))
        return NULL;
    int64_t rows = -1, capacity = marks.len / (3 * sizeof(int64_t));
    if (size > 0 && size <= padded - CSV_PADDING && size < INT32_MAX && csv.text[size - 1] == '\n' &&
        !csv.text[size] && csv.delimiter != '\n' && width > 0 &&
        (double)capacity * width * sizeof(double) == (double)numbers.len &&
        (double)capacity * (width + 1) * sizeof(int32_t) == (double)starts.len) {
        csv.end = csv.text + size, csv.width = width;
        Py_BEGIN_ALLOW_THREADS
        rows = read_csv_rows(&csv, line, capacity, numbers.buf, starts.buf, marks.buf);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&numbers), PyBuffer_Release(&starts), PyBuffer_Release(&marks);
    if (rows < 0) return PyErr_Format(PyExc_ValueError, "an array has the wrong type or shape");
    return PyLong_FromLongLong(rows);
}

/* Python's `text.method(...)`, in place of the text. */
#define THEN(text, ...)                                                                            \
    do {                                                                                           \
        PyObject *before = text;                                                                   \
        text = before ? PyObject_CallMethod(before, __VA_ARGS__) : NULL;                           \
        Py_XDECREF(before);                                                                        \
    } while (0)

/* A plain row's field without its quotes and the white space around it, or None if it is empty. */
static PyObject *field_text(const char *at, const char *end) {
    while (at < end && *at == ' ') at++;
    int quoted = end - at >= 2 && *at == '"';
    if ((at += quoted) >= (end -= quoted)) return Py_NewRef(Py_None);
    PyObject *text = PyUnicode_DecodeUTF8(at, end - at, NULL);
    if (quoted && memchr(at, '"', end - at)) THEN(text, "replace", "ss", "\"\"", "\"");
    if ((signed char)*at <= ' ' || (signed char)end[-1] <= ' ') THEN(text, "strip", NULL);
    if (!text || PyUnicode_GetLength(text)) return text;
    Py_DECREF(text);
    return Py_NewRef(Py_None);
}

static PyObject *csv_texts(PyObject *self, PyObject *args) {
    const char *text;
    Py_ssize_t size;
    Py_buffer spans;
    if (!PyArg_ParseTuple(args, "y#y*", &text, &size, &spans)) return NULL;
    const int32_t *span = spans.buf;
    Py_ssize_t count = spans.len / (2 * sizeof *span);
    PyObject *texts = PyList_New(count);
    for (Py_ssize_t i = 0; texts && i < count; i++, span += 2) {
        PyObject *one = 0 <= span[0] && span[0] <= span[1] && span[1] <= size
                            ? field_text(text + span[0], text + span[1])
                            : PyErr_Format(PyExc_ValueError, "a span lies outside the text");
        if (!one || PyList_SetItem(texts, i, one)) Py_CLEAR(texts);
    }
    PyBuffer_Release(&spans);
    return texts;
}
