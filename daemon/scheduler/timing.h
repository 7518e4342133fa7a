/* How long a plan takes on its device: a guess from its sizes, corrected as it runs. All times are
 * nanoseconds of the device. They decide order and slices, and never a result. */
#pragma once

#include "daemon/compiler/plan.h"
#include "daemon/device/device.h"

struct timing {
    double *steps;   /* for one job, before `scale` */
    double total;    /* of those */
    double scale;    /* learnt from whole runs, which do not tell the steps apart */
    double marginal; /* what each further job of a batch adds, as a fraction of one job */
    double ceiling;  /* on what whole runs can teach, for one job */
    double quickest; /* of its whole runs, with any number of jobs; at first infinite */

    /* What runs do not change. */
    double guess;        /* of the whole plan, from its sizes */
    double longest_part; /* the same, of the most that cannot be interrupted */
    /* What the worst data could add to one job, for each step and for all. */
    double *risks, risk;
};

/* Takes memory from the plan's arena. `parts` says into how many each step can be cut. */
MUST_CHECK gpuc_status timing_init(struct timing *timing, struct plan *plan, const int64_t *parts,
                                   const struct device_info *device);

static inline double timing_factor(const struct timing *timing, int jobs) {
    return timing->scale * (1 + (jobs - 1) * timing->marginal);
}

static inline double timing_of_plan(const struct timing *timing, int jobs) {
    return timing->total * timing_factor(timing, jobs);
}

static inline double timing_of_step(const struct timing *timing, int step, int jobs) {
    return timing->steps[step] * timing_factor(timing, jobs);
}

/* The whole plan, or some steps, took `ratio` times as long as expected. */
void timing_correct_plan(struct timing *timing, int jobs, double ratio);
void timing_correct_steps(struct timing *timing, int first, int end, double ratio);

/* What is usual for a class of device. */
struct pace {
    int64_t slice;     /* long work is cut into pieces of about this long */
    int64_t latency;   /* from a launch to the news of its end, beyond the work itself */
    int parts_to_fill; /* groups or tasks that keep one unit busy */
    double operations; /* on one element, for each unit and nanosecond */
    double least_step;
    int64_t most_risk; /* that one slice may take */
    double scatter;    /* at worst, for each element: all at one place, so units do not help */
};

const struct pace *pace_of(const struct device_info *device);
/* The fewest parts of a step that keep the device busy. */
int64_t timing_grain(const struct step *step, const struct device_info *device);
