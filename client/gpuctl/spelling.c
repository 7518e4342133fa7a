#include "client/gpuctl/spelling.h"

#include "client/gpuctl/memory.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST_WORD = 80 };

/* How many characters must be added, dropped, changed or swapped. Letter case is free. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int64_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] =
                min64(cost[i - 1][j - 1] + differ, min64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = min64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return (int)cost[a_length][b_length];
}

void spelling_consider(struct spelling *spelling, const char *candidate) {
    size_t typed_length = strlen(spelling->typed), length = strlen(candidate);
    if (typed_length > LONGEST_WORD || length > LONGEST_WORD)
        return;
    int distance = edit_distance(spelling->typed, (int)typed_length, candidate, (int)length);
    int tolerated = ((int)typed_length + 1) / 3;
    if (distance <= tolerated && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}

const char *spelling_advice(const struct spelling *spelling, const char *otherwise) {
    return spelling->nearest ? format_text("; did you mean '%s'?", spelling->nearest) : otherwise;
}
