/* Lloyd's steps with Hartigan's rule, made of the kernels `reassign` and `pool`. A small problem
 * would otherwise spend its time in Python. ../numpy_loops.py gives the reasons. Part of module.c. */

#define LOPSIDED 1e3
#define CAUTION 0.3

#define DESCEND(ARG)                                                                               \
    ARG(points, IN, FLOATS, N, DIM)                                                                \
    ARG(weights, IN, FLOAT64, N)                                                                   \
    ARG(on_sphere, IN, INT64)                                                                      \
    ARG(starts, IN, INT64, STARTS)                                                                 \
    ARG(candidates, IN, INT64, CANDIDATES)                                                         \
    ARG(tolerance, IN, FLOAT64)                                                                    \
    ARG(steps, IN, INT64)                                                                          \
    ARG(enough, IN, FLOAT64)                                                                       \
    ARG(totals, OUT, FLOAT64, K)                                                                   \
    ARG(means, OUT, FLOAT64, K, DIM)                                                               \
    ARG(centers, OUT, FLOAT64, K, DIM)                                                             \
    ARG(labels, OUT, INT64, N)                                                                     \
    ARG(distances, OUT, FLOAT64, N)                                                                \
    ARG(rivals, OUT, INT64, N)                                                                     \
    ARG(rival_distances, OUT, FLOAT64, N)

typedef struct {
    double *totals, *means, *errors;
} Cells;

typedef struct {
    struct { DESCEND(AS_MEMBER) } a;
    int64_t size[SIZES]; /* PICKED is the number of `rows` */
    int64_t *rows, *before, *has_moved;
    double *leads, *strides, *center;
    Cells came, went;
} Descent;

static Argument picked_rows(const Descent *d) { return (Argument){d->rows, d->size[PICKED]}; }

static Fault reassign_picked(const Descent *d) {
    return reassign_body(
        (reassign_arguments){d->a.points, picked_rows(d), d->a.centers, d->a.starts, d->a.candidates,
                             d->a.tolerance, d->a.labels, d->a.distances, d->a.rivals,
                             d->a.rival_distances},
        d->size, NULL);
}

static Fault pool_picked(const Descent *d, int64_t *labels, Cells cells) {
    return pool_body((pool_arguments){d->a.points, picked_rows(d), d->a.weights, {labels, d->size[N]},
                                      {cells.totals}, {cells.means}, {cells.errors}},
                     d->size, NULL);
}

static void pick_all(Descent *d) {
    for (d->size[PICKED] = 0; d->size[PICKED] < d->size[N]; d->size[PICKED]++)
        d->rows[d->size[PICKED]] = d->size[PICKED];
}

static inline double price(double weight, double total, int at_home, double distance) {
    double part = total * LOPSIDED > weight ? weight / total : LOPSIDED;
    double ratio = at_home ? 1 - part : 1 + part;
    return sqrt(distance / (ratio > 1 / LOPSIDED ? ratio : 1 / LOPSIDED));
}

/* Apply Hartigan's rule to the picked rows, and leave picked those that have moved. */
static void weigh_rivals(Descent *d) {
    int64_t *labels = d->a.labels.data, *rivals = d->a.rivals.data, moved = 0;
    const double *weights = d->a.weights.data, *totals = d->a.totals.data;
    const double *distances = d->a.distances.data, *rival_distances = d->a.rival_distances.data;
    for (int64_t i = 0; i < d->size[PICKED]; i++) {
        int64_t row = d->rows[i], own = labels[row], rival = rivals[row], home = d->before[row];
        double lead = price(weights[row], totals[rival], rival == home, rival_distances[row]) -
                      price(weights[row], totals[own], own == home, distances[row]);
        if (lead < 0 && !d->has_moved[row])
            d->has_moved[row] = 1, labels[row] = rival, rivals[row] = own;
        d->leads[row] = fabs(lead);
        d->rows[moved] = row;
        moved += labels[row] != home;
    }
    d->size[PICKED] = moved;
}

/* The picked rows have moved. */
static Fault update_means(Descent *d) {
    int64_t *labels = d->a.labels.data, dim = d->size[DIM], lopsided = 0;
    double *totals = d->a.totals.data, *means = d->a.means.data;
    Fault fault = pool_picked(d, labels, d->came);
    if (fault || (fault = pool_picked(d, d->before, d->went))) return fault;
    memset(totals, 0, d->size[K] * sizeof *totals);
    for (int64_t row = 0; row < d->size[N]; row++)
        totals[labels[row]] += ((const double *)d->a.weights.data)[row];
    for (int64_t c = 0; c < d->size[K]; c++) lopsided |= d->went.totals[c] > LOPSIDED * totals[c];
    if (lopsided && (pick_all(d), fault = pool_picked(d, labels, d->came))) return fault;
    for (int64_t c = 0; c < d->size[K]; c++) {
        double *restrict mean = means + c * dim;
        const double *came = d->came.means + c * dim, *went = d->went.means + c * dim;
        if (!(totals[c] > 0)) continue;
        double in = d->came.totals[c] / totals[c], out = d->went.totals[c] / totals[c];
        if (lopsided) memcpy(mean, came, dim * sizeof *mean);
        else if (in || out)
            for (int64_t j = 0; j < dim; j++)
                mean[j] += (came[j] - mean[j]) * in - (went[j] - mean[j]) * out;
    }
    return NULL;
}

/* Move the centers to their means. Returns what that saves. */
static double move_centers(Descent *d) {
    int64_t dim = d->size[DIM], first = 0;
    double saved = 0;
    for (int64_t c = 0; c < d->size[K]; c++) {
        double *mean = (double *)d->a.means.data + c * dim, shift;
        double *center = (double *)d->a.centers.data + c * dim;
        Points next = {(char *)mean, dim, 1};
        if (d->a.on_sphere.number) {
            int64_t zeros = 0;
            while (zeros < dim && !mean[zeros]) d->center[zeros++] = 1 / sqrt((double)dim);
            if (zeros < dim) build.loops->unit(next, 1, (char *)d->center);
            next.data = (char *)d->center;
        }
        build.loops->measure(&(Measure){next, 1, &first, &first, center, &shift});
        memcpy(center, next.data, dim * sizeof *center);
        d->strides[c] = CAUTION * sqrt(shift);
        saved += ((const double *)d->a.totals.data)[c] * shift;
    }
    return saved;
}

static Fault take_steps(Descent *d) {
    const int64_t *labels = d->a.labels.data, *rivals = d->a.rivals.data;
    Fault fault;
    pick_all(d);
    for (int64_t step = 0; step < d->a.steps.number; step++) {
        memcpy(d->before, labels, d->size[N] * sizeof *labels);
        if ((fault = reassign_picked(d))) return fault;
        weigh_rivals(d);
        if (!d->size[PICKED]) break;
        if ((fault = update_means(d))) return fault;
        if (move_centers(d) <= d->a.enough.number) break;
        d->size[PICKED] = 0;
        for (int64_t row = 0; row < d->size[N]; row++) {
            d->leads[row] -= d->strides[labels[row]] + d->strides[rivals[row]];
            d->rows[d->size[PICKED]] = row;
            d->size[PICKED] += d->leads[row] <= 0;
        }
    }
    pick_all(d);
    return reassign_picked(d);
}

KERNEL(descend, DESCEND) {
    int64_t n = size[N], k = size[K], cells = k * (size[DIM] + 2);
    if (!all_below(a.rivals, k)) return "rivals";
    int64_t *indices = calloc(3 * n + 1, sizeof *indices);
    double *numbers = malloc((n + k + size[DIM] + 2 * cells + 1) * sizeof *numbers);
    Fault fault = NO_MEMORY;
    if (indices && numbers) {
        double *came = numbers + n + k + size[DIM], *went = came + cells;
        Descent d = {.rows = indices, .before = indices + n, .has_moved = indices + 2 * n,
                     .leads = numbers, .strides = numbers + n, .center = numbers + n + k,
                     .came = {came, came + 2 * k, came + k}, .went = {went, went + 2 * k, went + k}};
        memcpy(&d.a, &a, sizeof a), memcpy(d.size, size, sizeof d.size);
        d.size[RIVALS] = n;
        fault = take_steps(&d);
    }
    free(indices), free(numbers);
    return fault;
}
