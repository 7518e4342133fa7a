/* Part of gpuc.h, which is the file to include: calling functions by name, for interpreters and
 * language bindings. */

typedef struct gpuc_value {
    enum {
        GPUC_VALUE_NONE,
        GPUC_VALUE_BOOL,
        GPUC_VALUE_INT,
        GPUC_VALUE_FLOAT,
        GPUC_VALUE_DTYPE,
        GPUC_VALUE_NODE,
        GPUC_VALUE_TUPLE,
    } kind;
    union {
        bool boolean;
        int64_t integer;
        double real;
        gpuc_dtype dtype;
        gpuc_node node;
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

typedef struct gpuc_function {
    const char *name;
    const char *signature; /* "x, axis=None, keepdims=False" */
    const char *summary;
} gpuc_function;

/* The functions that gpuc_call knows, in alphabetical order; NULL past the last. */
const gpuc_function *gpuc_function_at(size_t position);
/* Binds the arguments as Python would. A number may stand for an array. */
gpuc_node gpuc_call(gpuc_graph *g, const char *name, const gpuc_argument *arguments, size_t count);
