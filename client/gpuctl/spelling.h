/* Finds the word that the user probably meant. */
#pragma once

struct spelling {
    const char *typed;
    const char *nearest; /* NULL until a candidate is near enough */
    int distance;
};

void spelling_consider(struct spelling *spelling, const char *candidate);
/* "; did you mean 'sum'?", or `otherwise`. */
const char *spelling_advice(const struct spelling *spelling, const char *otherwise);
