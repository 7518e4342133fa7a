/* Part of gpuc.h, which is the file to include: calling functions by name, for interpreters and
 * language bindings. */

struct gpuc_generator;

typedef struct gpuc_value {
    enum {
        GPUC_VALUE_NONE,
        GPUC_VALUE_BOOL,
        GPUC_VALUE_INT,
        GPUC_VALUE_FLOAT,
        GPUC_VALUE_DTYPE,
        GPUC_VALUE_NODE,
        GPUC_VALUE_TUPLE,
        GPUC_VALUE_TEXT,
        GPUC_VALUE_GENERATOR,
    } kind;
    union {
        bool boolean;
        int64_t integer;
        double real;
        gpuc_dtype dtype;
        gpuc_node node;
        const char *text;
        struct gpuc_generator *generator;
        struct {
            const struct gpuc_value *items;
            size_t count;
        } tuple;
    };
} gpuc_value;

typedef struct gpuc_argument {
    const char *keyword; /* NULL if positional */
    gpuc_value value;
} gpuc_argument;

/* How a function's result relates to its first argument, for a language with mutable arrays. */
typedef enum gpuc_aliasing {
    GPUC_NEW_ARRAY,
    GPUC_VIEW,        /* as in NumPy */
    GPUC_COPIED_VIEW, /* one that gpuc_assign can write through, where NumPy makes a copy */
} gpuc_aliasing;

typedef struct gpuc_function {
    const char *name;
    /* "x, axis=None, keepdims=False". A random function's last parameter is "generator". */
    const char *signature;
    const char *summary;
    gpuc_aliasing aliasing;
} gpuc_function;

/* The functions that can be called, in alphabetical order; NULL past the last. */
const gpuc_function *gpuc_function_at(size_t position);
/* Binds the arguments as Python would. A number may stand for an array. The items of a tuple that
 * is returned are valid as long as the graph. A call that fails returns an invalid node. */
gpuc_value gpuc_call_value(gpuc_graph *g, const char *name, const gpuc_argument *arguments,
                           size_t count);
/* The same, for a function that gives one array. */
gpuc_node gpuc_call(gpuc_graph *g, const char *name, const gpuc_argument *arguments, size_t count);
