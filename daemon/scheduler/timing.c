#include "daemon/scheduler/timing.h"

#include <math.h>

/* Where a batch reads its largest operand once, a further job is guessed to add this much. */
#define MARGINAL_IF_COMMON (1.0 / 64)

/* No plan is believed to be so many times slower than its sizes, or its launches, suggest. What
 * looks so has waited for another process that has the same GPU, and needs its batches all the
 * more. */
#define WORST_WORK 1000
#define WORST_LAUNCH 16

/* How many plain operations these can take, with large arguments or a miss of every cache. */
#define WORST_FUNCTION 256
#define WORST_COMPLEX_FUNCTION 1024
#define WORST_GATHER 128

const struct pace *pace_of(const struct device_info *device) {
    static const struct pace cpu = {10 * MILLISECOND, 0, 4, 2, 500, SECOND, 25};
    static const struct pace gpu = {MILLISECOND, 8 * MICROSECOND, 16, 12, 1500, SECOND / 4, 2};
    return device->device_class == GPUC_CPU ? &cpu : &gpu;
}

static int units_at_work(const struct step *step, const struct device_info *device) {
    bool scatters = step->kind == STEP_KERNEL && kernel_has(&step->kernel, INSTR_SCATTER);
    return scatters && scatters_in_order(&device->target) ? 1 : device->target.units;
}

/* Each part of a sort is itself shared among the units. */
int64_t timing_grain(const struct step *step, const struct device_info *device) {
    if (step->kind == STEP_SORT)
        return 1;
    return (int64_t)units_at_work(step, device) *
           (step->kind == STEP_KERNEL ? pace_of(device)->parts_to_fill : 1);
}

static double risk_of_instruction(const struct instruction *instruction, const struct pace *pace,
                                  int units) {
    double operation = 1 / (pace->operations * units);
    if (instruction->kind == INSTR_SCATTER)
        return pace->scatter;
    if (instruction->kind == INSTR_GATHER)
        return WORST_GATHER * operation;
    if (instruction->kind != INSTR_APPLY || !op_is_slow(instruction->op, instruction->dtype))
        return 0;
    bool is_complex = dtypes[instruction->dtype].kind == KIND_COMPLEX;
    return (is_complex ? WORST_COMPLEX_FUNCTION : WORST_FUNCTION) * operation;
}

static double risk_of_step(const struct step *step, const struct device_info *device) {
    const struct kernel *kernel = &step->kernel;
    int units = units_at_work(step, device);
    double risk = 0;
    for (int i = 0; step->kind == STEP_KERNEL && i < kernel->instruction_count; i++)
        risk += risk_of_instruction(&kernel->instructions[i], pace_of(device), units) *
                (double)kernel->rows * (kernel->instructions[i].inner ? (double)kernel->length : 1);
    return risk;
}

gpuc_status timing_init(struct timing *timing, struct plan *plan, const int64_t *parts,
                        const struct device_info *device) {
    *timing = (struct timing){ARENA_NEW(&plan->arena, double, plan->step_count), .scale = 1,
                              .risks = ARENA_NEW(&plan->arena, double, plan->step_count)};
    if (!timing->steps || !timing->risks)
        return FAIL_NO_MEMORY();
    const struct pace *pace = pace_of(device);
    double further = 0, work = 0;
    for (int i = 0; i < plan->step_count; i++) {
        double time = step_operations(&plan->steps[i]) /
                      (pace->operations * units_at_work(&plan->steps[i], device));
        further += plan->steps[i].kind == STEP_KERNEL && plan->steps[i].kernel.jobs_per_group > 1
                       ? time * MARGINAL_IF_COMMON
                       : time;
        work += time;
        timing->total += timing->steps[i] = pace->least_step + time;
        timing->risk += timing->risks[i] = risk_of_step(&plan->steps[i], device);
        double share = (double)timing_grain(&plan->steps[i], device) / (double)parts[i];
        timing->longest_part = fmax(timing->longest_part, time * fmin(share, 1));
    }
    timing->guess = timing->total;
    timing->quickest = INFINITY;
    timing->ceiling = WORST_WORK * work + WORST_LAUNCH * (timing->total - work);
    timing->marginal = plan->step_count ? further / timing->total : 0;
    return GPUC_OK;
}

/* A batch tells what a further job adds, unless no such fraction could explain its time. */
void timing_correct_plan(struct timing *timing, int jobs, double ratio) {
    double factor = timing_factor(timing, jobs) * ratio;
    if (jobs > 1)
        timing->marginal = fmin(fmax((factor / timing->scale - 1) / (jobs - 1), 0), 1);
    timing->scale *= factor / timing_factor(timing, jobs);
    timing->scale = fmin(timing->scale, timing->ceiling / timing->total);
}

void timing_correct_steps(struct timing *timing, int first, int end, double ratio) {
    for (int i = first; i < end; i++) {
        timing->total += timing->steps[i] * (ratio - 1);
        timing->steps[i] *= ratio;
    }
}
