/* What the search of packed centers works on, and its steps that need no vector instructions.
 * ../numpy_loops.py states what it computes. */

/* Scaled offsets below these are lost to underflow, and squares above the last may overflow. */
#define LEAST_STEP 1e-17f
#define LEAST_DOUBT 1e-30f
#define MOST_NORM 1e30f
/* Rounding errors mostly cancel. A search that need not be exact allows for so many standard
 * deviations of their sum, in place of the worst case. */
#define DEVIATIONS 4
#define FLOOR_MARGIN 1e-5f /* covers the rounding of a floor, and of the radius in it */
enum { PROBING_ROWS = 2040 }; /* sorted by list at once: more fill the tiles, and leave the cache */

typedef float Word __attribute__((may_alias));
typedef int32_t Bits __attribute__((may_alias));

/* A vector's squared length, the value of one unit of its words, its length, and the length of
 * its rounding error. */
typedef struct {
    float norm, step, length, error;
} Terms;

/* Slot s holds center members[s], or none if that is `count`. Heads are numbered on from there. */
typedef struct {
    Points centers, heads;
    int64_t count, slots, words;
    const int64_t *members;
    int32_t *panels;
    float *norms, *steps, *lengths, *errors; /* each slot's Terms */
} Packed;

/* Where offsets are taken from, and room for those of a tile's rows. */
typedef struct {
    const double *origin;
    double scale;
    float *high, *low; /* the origin rounded to float32, and the rest of it, scaled */
    float *offsets;
    int32_t *words;
} Frame;

typedef struct {
    int64_t first, width; /* slots */
} Span;

/* One row's search. */
typedef struct {
    int64_t row, places; /* how many centers are wanted */
    int64_t *labels;
    double *distances;
    Terms terms;
    float base, per_norm, per_length, per_error; /* see DOUBT */
    float bar;     /* the scaled distance that a center must beat, rounded up */
    int doubtful;  /* estimates above the bar must be looked at too */
    int overflows; /* float32 cannot hold the row, so every center is measured */
} Query;

/* How far an estimate may be out, given a center's Terms. For one center, or a register of them. */
#define DOUBT(query, norm, length, error)                                                          \
    ((query)->base + (query)->per_norm * (norm) + (query)->per_length * (length) +                 \
     (query)->per_error * (error))

typedef struct {
    Points points;
    Packed packed;
    int64_t size, places; /* rows, and centers wanted for each */
    int64_t lists, probes_each; /* after these comes a list of their heads, or the only list */
    const int64_t *starts;
    const double *radii; /* of the lists about their heads, or NULL */
    float tolerance;
    double unit; /* the squared distance that is 1 when scaled */
    int64_t *labels, measured;
    double *distances;
    void (*byte_dots)(Tile *);
    float rounding, error_factor; /* see begin_query */
    double to_bar;                /* from a distance */
    /* Room for a block of rows, which is searched together. */
    int64_t block, *visits, *probes;
    double *probe_distances;
    Query *queries;
    int32_t *words;
    float *dots;
    float *floors; /* with radii: by list and row, a scaled distance that no member is within */
} Rank;

static inline int64_t lesser(int64_t one, int64_t other) { return one < other ? one : other; }

static inline int is_narrow(const Packed *packed) { return packed->words < packed->centers.dim; }

static inline int64_t row_words(const Packed *packed) {
    return round_up(packed->centers.dim, ROW_UNIT) / (is_narrow(packed) ? 4 : 1);
}

static inline const double *member_at(const Packed *packed, int64_t member) {
    return (const double *)(member < packed->count
                                ? row_at(packed->centers, member)
                                : row_at(packed->heads, member - packed->count - 1));
}

static inline Span list_at(const Rank *job, int64_t list) {
    return (Span){job->starts[list], job->starts[list + 1] - job->starts[list]};
}

/* A mask for the bits that any place in a list takes. */
static inline int32_t place_bits(Span span) {
    return (int32_t)(UINT32_MAX >> __builtin_clz((uint32_t)span.width - 1));
}

static inline void *lines(int64_t bytes) {
    return aligned_alloc(CACHE_LINE, round_up(bytes + 1, CACHE_LINE));
}

/* `terms` is four rows of `slots` values. */
static inline void place_terms(Packed *packed, float *terms) {
    packed->norms = terms, packed->steps = terms + packed->slots;
    packed->lengths = terms + 2 * packed->slots, packed->errors = terms + 3 * packed->slots;
}

static inline void set_origin(Frame *frame, const double *origin, int64_t dim) {
    frame->origin = origin;
    for (int64_t j = 0; j < dim; j++) {
        frame->high[j] = (float)origin[j];
        frame->low[j] = (float)((origin[j] - frame->high[j]) * frame->scale);
    }
}

/* The origin may be NULL, to be set later. The caller frees frame.high: NULL if memory ran out. */
static Frame make_frame(const double *origin, double scale, int64_t dim) {
    int64_t padded = round_up(dim, ROW_UNIT);
    float *room = lines((3 + TILE_ROWS) * padded * sizeof *room);
    if (!room) return (Frame){0};
    memset(room, 0, (3 + TILE_ROWS) * padded * sizeof *room);
    Frame frame = {origin, scale, room, room + padded, room + 3 * padded,
                   (int32_t *)(room + 2 * padded)};
    if (origin) set_origin(&frame, origin, dim);
    return frame;
}

/* Whether there was memory. Either way, the caller calls end_job. */
static int begin_job(Rank *job, int64_t widest) {
    float dim = (float)job->points.dim;
    float share = job->tolerance > 0 ? DEVIATIONS / sqrtf(2 * dim) : 1;
    job->to_bar = (1 + FLT_EPSILON) / job->unit;
    job->rounding = (dim + 32) * FLT_EPSILON;
    job->error_factor = 2 * (1 + job->rounding) * (share < 1 ? share : 1);
    job->block = job->probes_each ? lesser(PROBING_ROWS, job->size + 1) : TILE_ROWS;
    int64_t probes = job->block * job->probes_each;
    job->visits = lines((job->lists + 2 + probes) * sizeof(int64_t));
    job->probes = lines(probes * sizeof(int64_t));
    job->probe_distances = lines(probes * sizeof(double));
    job->queries = lines(job->block * sizeof(Query));
    job->words = lines(job->block * row_words(&job->packed) * sizeof(int32_t));
    job->dots = lines(TILE_ROWS * widest * sizeof(float));
    job->floors = lines(job->radii ? job->lists * job->block * sizeof(float) : 0);
    return job->visits && job->probes && job->probe_distances && job->queries && job->words &&
           job->dots && job->floors;
}

static void end_job(Rank *job) {
    free(job->visits), free(job->probes), free(job->probe_distances);
    free(job->queries), free(job->words), free(job->dots), free(job->floors);
}

/* For each list, the rows of the block that have its head among their nearest. */
static inline Groups plan_visits(const Rank *job, int64_t size) {
    Groups visits = {job->lists, job->visits, job->visits + job->lists + 2};
    int64_t *probes = job->probes, first_head = job->packed.count + 1;
    int64_t *starts = memset(visits.starts, 0, (job->lists + 2) * sizeof(int64_t));
    for (int64_t i = 0; i < size * job->probes_each; i++) {
        probes[i] = probes[i] < first_head ? 0 : probes[i] - first_head;
        starts[probes[i] + 2]++;
    }
    for (int64_t list = 0; list < job->lists; list++) starts[list + 2] += starts[list + 1];
    for (int64_t row = 0; row < size; row++)
        for (int64_t i = 0; i < job->probes_each; i++) visits.rows[starts[*probes++ + 1]++] = row;
    return visits;
}

/* By the triangle inequality, from a row's estimates for the heads. An infinite one was offered. */
static inline void note_floors(Rank *job, int64_t at, const float *estimates, double scale) {
    const Packed *packed = &job->packed;
    const Query *query = job->queries + at;
    for (int64_t list = 0, slot = job->starts[job->lists]; list < job->lists; list++, slot++) {
        float doubt = DOUBT(query, packed->norms[slot], packed->lengths[slot], packed->errors[slot]);
        float least = estimates[list] - doubt, radius = (float)(job->radii[list] * scale);
        int known = least > 0 && least < INFINITY && !query->overflows;
        float gap = known ? sqrtf(least) * (1 - FLOOR_MARGIN) - radius : 0;
        job->floors[list * job->block + at] = gap > 0 ? gap * gap : 0;
    }
}

/* The rows of the block that have yet to search this list, and might find a nearer center on it. */
static inline int64_t plan_late_visits(const Rank *job, int64_t list, int64_t size) {
    const float *floors = job->floors + list * job->block;
    int64_t count = 0;
    for (int64_t at = 0; at < size; at++) {
        job->visits[count] = at;
        count += (floors[at] <= job->queries[at].bar) & (job->probes[at * job->probes_each] != list);
    }
    return count;
}

/* With x and c rounded by e and f, x·c is out by at most |e||c| + (|x| + |e|)|f|. */
static inline void begin_query(const Rank *job, Query *query, int64_t row, Terms terms) {
    query->row = row, query->terms = terms;
    query->base = job->rounding * terms.norm + LEAST_DOUBT * (float)job->points.dim;
    query->per_norm = job->rounding;
    query->per_length = job->error_factor * terms.error;
    query->per_error = job->error_factor * (terms.length + terms.error);
    query->overflows = !(terms.norm < MOST_NORM);
}

/* Start a search whose answers go to row `at` of these tables. */
static inline void aim_query(const Rank *job, Query *query, int64_t *labels, double *distances,
                             int64_t at, int64_t places) {
    query->labels = labels + at * places, query->distances = distances + at * places;
    query->places = places, query->bar = FLT_MAX, query->doubtful = !(job->tolerance > 0);
    query->labels[0] = 0, query->distances[0] = INFINITY;
    for (int64_t i = 1; i < places; i++) query->labels[i] = 0, query->distances[i] = INFINITY;
}

/* Keep the row's nearest in order, with ties to the lower label. `few` is 0, or the number of
 * places as a constant, which leaves no loop. */
static inline __attribute__((always_inline)) void place(const Rank *job, Query *query, int64_t label,
                                                        double distance, const int few) {
    int64_t *labels = query->labels, places = few ? few : query->places, at = places;
    double *distances = query->distances;
    for (; at > 0; at--) {
        double other = distances[at - 1];
        if (!(distance < other || (distance == other && label < labels[at - 1]))) break;
        if (at < places) labels[at] = labels[at - 1], distances[at] = other;
    }
    if (at == places) return;
    labels[at] = label, distances[at] = distance;
    double bar = distances[places - 1] * job->to_bar;
    query->bar = bar < FLT_MAX ? (float)bar : FLT_MAX;
}
