/* The index of the functions that gpuctl and the language bindings offer. To add one, add a row to
 * a table in functions_*.c, and an adapter from its arguments to a builder if none fits. */
#include "client/lib/call.h"

#include <pthread.h>
#include <string.h>

static const struct function_table *const tables[] = {&array_functions, &math_functions};

static const struct function *by_name[COUNT_OF(tables) * MOST_TABLE_ROWS];
static size_t function_count;
static pthread_once_t by_name_once = PTHREAD_ONCE_INIT;

static int compare_name_to_row(const void *name, const void *row) {
    return strcmp(name, (*(const struct function *const *)row)->listed.name);
}

static int compare_rows(const void *a, const void *b) {
    return compare_name_to_row((*(const struct function *const *)a)->listed.name, b);
}

static void sort_by_name(void) {
    for (size_t table = 0; table < COUNT_OF(tables); table++)
        for (size_t row = 0; row < tables[table]->count; row++)
            by_name[function_count++] = &tables[table]->rows[row];
    qsort(by_name, function_count, sizeof *by_name, compare_rows);
}

const struct function *function_find(const char *name) {
    pthread_once(&by_name_once, sort_by_name);
    const struct function **row =
        bsearch(name, by_name, function_count, sizeof *by_name, compare_name_to_row);
    return row ? *row : NULL;
}

const gpuc_function *gpuc_function_at(size_t position) {
    pthread_once(&by_name_once, sort_by_name);
    return position < function_count ? &by_name[position]->listed : NULL;
}
