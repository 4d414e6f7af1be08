#include <stddef.h>
#include <stdio.h>
#include <string.h>

typedef enum {
    GPUTOOL_ARRAY,   /* One of the problem's arrays, which the caller passes. */
    GPUTOOL_SCALAR,  /* Passed by value. `value` is the first that kernel.yaml lists. */
    GPUTOOL_SCRATCH, /* Device memory that the launches share by name. Each element starts as `value`. */
    GPUTOOL_LOCAL    /* An OpenCL __local pointer. */
} gputool_kind;

typedef struct {
    gputool_kind kind;
    /* `type` is as in kernel.yaml, such as float32, and is empty for a vector or a struct. */
    const char *name, *type;
    size_t bytes;
    double value;
    /* For an integer type, `value` with all 64 bits. Cast it to that type. */
    long long whole;
} gputool_argument;

typedef struct {
    char entry[GPUTOOL_TEXT_BYTES];
    /* The build options: each macro as -D, and the compiler's flags. */
    char options[GPUTOOL_TEXT_BYTES];
    /* The same as gputool builds it: `defines` before the source, and `flags` as the options.
       Unlike -D, that cannot rewrite a name in the compiler's own headers. */
    char defines[GPUTOOL_TEXT_BYTES];
    const char *flags;
    /* `grid` counts work-groups, and `global` work-items. */
    unsigned dimensions;
    size_t block[3], grid[3], global[3], shared_memory;
    int argument_count;
    gputool_argument arguments[GPUTOOL_MAX_ARGUMENTS];
    /* 1 if kernel.yaml says `cooperative: true`. */
    int cooperative;
} gputool_run;

typedef struct {
    /* Why no entry fits. Else null, and the rest is filled. */
    const char *reason;
    const char *backend, *variant, *parameters;
    /* The source that was verified, in pieces, with its includes pasted in. */
    const char *const *source;
    unsigned source_count;
    /* To be launched in this order. */
    int launch_count;
    gputool_run launches[GPUTOOL_MAX_LAUNCHES];
    /* 1 if no entry fits, and this is the default configuration. */
    int is_default;
} gputool_choice;

/* The rest, down to the first kernel, is only for this header's own use. */
typedef struct {
    const char *name, *backend, *driver, *dtype;
    long long compute_units;
} gputool_key;

typedef struct {
    gputool_key key;
    /* For each size, the least and the greatest that it serves, and 1 if it is a factor. Then the
       same for the product of the factors. */
    const long long (*region)[3];
    /* 1 if it fits, 0 if not at these sizes, and -1 if it is for other options. */
    int (*fill)(const void *problem, gputool_choice *choice);
} gputool_tuned;

/* Doubles are exact up to here, so a larger number is refused. */
#define GPUTOOL_EXACT 9007199254740992.0

static inline double gputool_floor(double x)
{
    double whole = x > -GPUTOOL_EXACT && x < GPUTOOL_EXACT ? (double)(long long)x : x;
    return whole > x ? whole - 1 : whole;
}

static inline double gputool_exact(int *bad, double x)
{
    *bad |= !(x > -GPUTOOL_EXACT && x < GPUTOOL_EXACT);
    return x;
}

static inline double gputool_floor_div(double a, double b)
{
    double quotient = gputool_floor(a / b), rest = a - quotient * b;
    return rest * b < 0 ? quotient - 1 : quotient;
}

static inline double gputool_ceil_div(double a, double b) { return -gputool_floor_div(-a, b); }
static inline double gputool_mod(double a, double b) { return a - b * gputool_floor_div(a, b); }
static inline double gputool_div(double a, double b) { return a / b; }
static inline double gputool_min(double a, double b) { return b < a ? b : a; }
static inline double gputool_max(double a, double b) { return b > a ? b : a; }

static inline double gputool_next_pow2(double x)
{
    double power = 1;
    while (power < x) power *= 2;
    return power;
}

static inline double gputool_whole_pow(double base, int exponent)
{
    double power = 1;
    while (exponent-- > 0) power *= base;
    return power;
}

/* A count from `least` to `most`. */
static inline double gputool_count(int *bad, double x, double least, double most)
{
    int is_right = x >= least && x <= most && x < GPUTOOL_EXACT && gputool_floor(x) == x;
    *bad |= !is_right;
    return is_right ? x : 1;
}

static inline void gputool_append(char *text, const char *more)
{
    size_t used = strlen(text);
    snprintf(text + used, GPUTOOL_TEXT_BYTES - used, "%s", more);
}

static inline void gputool_append_number(char *text, double x, int is_float)
{
    char digits[40], *mark;
    snprintf(digits, sizeof digits, is_float ? "%#.17g" : "%.0f", x + 0);
    /* The program's locale may write a comma. */
    if ((mark = strchr(digits, ',')) != NULL) *mark = '.';
    gputool_append(text, digits);
}

static inline void gputool_pass(gputool_run *run, gputool_kind kind, const char *name,
                                const char *type, double bytes, double value, long long whole)
{
    gputool_argument *one = &run->arguments[run->argument_count++];
    one->kind = kind, one->name = name, one->type = type;
    one->bytes = (size_t)bytes, one->value = value, one->whole = whole;
}

static inline int gputool_is(const char *given, const char *wanted)
{
    return given && !strcmp(given, wanted);
}

/* Drivers pad their devices' names with spaces. */
static inline int gputool_is_named(const char *given, const char *name)
{
    if (!given) return 0;
    given += strspn(given, " ");
    if (strncmp(given, name, strlen(name))) return 0;
    given += strlen(name);
    return !given[strspn(given, " ")];
}

static inline int gputool_refuse(gputool_choice *choice, const char *reason)
{
    memset(choice, 0, sizeof *choice);
    choice->reason = reason;
    return 0;
}

static inline int gputool_is_of_backend(gputool_key key, gputool_key entry)
{
    return (!key.backend || gputool_is(key.backend, entry.backend))
           && (!key.compute_units || !entry.name || key.compute_units == entry.compute_units);
}

/* Entries from the driver in use come first, and then the nearest in ratio. */
static inline int gputool_nearest(const gputool_tuned *entries, int count, gputool_key key,
                                  const long long *sizes, int size_count, const void *problem,
                                  gputool_choice *choice)
{
    /* By how far the likest entry got. */
    static const char *const reasons[] = {
        "no entry is for a device of this name, which may differ from driver to driver",
        "no entry for this device has this backend and compute_units",
        "no entry for this device has this dtype",
        "no entry for this device and dtype has these options",
        "at these sizes, each entry breaks a constraint or does not fit the device",
    };
    const gputool_tuned *one, *best = NULL;
    double least = 0, reached = 0;
    int i, fits, best_is_foreign = 0;
    for (one = entries; one < entries + count; ++one) {
        int is_foreign = key.driver && !gputool_is(key.driver, one->key.driver);
        double distance = 1, product = 1;
        if (!gputool_is_named(key.name, one->key.name)) continue;
        reached = gputool_max(reached, 1);
        if (!gputool_is_of_backend(key, one->key)) continue;
        reached = gputool_max(reached, 2);
        if (!gputool_is(key.dtype, one->key.dtype)) continue;
        for (i = 0; i <= size_count; ++i) {
            double asked = (i < size_count ? (double)sizes[i] : product) + 1;
            double tuned = gputool_min(gputool_max(asked, (double)one->region[i][0] + 1),
                                       (double)one->region[i][1] + 1);
            distance *= gputool_max(tuned, asked) / gputool_min(tuned, asked);
            if (one->region[i][2]) product *= tuned - 1;
        }
        if (best && (is_foreign == best_is_foreign ? distance >= least : is_foreign)) continue;
        gputool_refuse(choice, NULL);
        fits = one->fill(problem, choice);
        reached = gputool_max(reached, fits < 0 ? 3 : 4);
        if (fits > 0) best = one, least = distance, best_is_foreign = is_foreign;
    }
    gputool_refuse(choice, best ? NULL : reasons[(int)reached]);
    return best && best->fill(problem, choice);
}

/* The first that fits. Those with no name are for a device that has none of its own. */
static inline int gputool_default(const gputool_tuned *one, gputool_key key, const void *problem,
                                  gputool_choice *choice)
{
    int fits, has_own = 0;
    for (; one->fill && (one->key.name || !has_own); ++one) {
        if (one->key.name && !gputool_is_named(key.name, one->key.name)) continue;
        if (!gputool_is_of_backend(key, one->key) || !gputool_is(key.dtype, one->key.dtype)) continue;
        gputool_refuse(choice, NULL);
        if ((fits = one->fill(problem, choice)) > 0) return choice->is_default = 1;
        has_own |= one->key.name && !fits;
    }
    return gputool_refuse(choice, "no entry fits, and no default configuration in this header does");
}
