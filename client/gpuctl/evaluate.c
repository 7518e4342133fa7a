/* The stack machine that turns a program into a graph. */
#include "client/gpuctl/calls.h"
#include "client/gpuctl/members.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/program.h"
#include "client/gpuctl/scope.h"
#include "client/gpuctl/storage.h"

struct machine {
    const struct workspace *space;
    struct scope *scope;
    struct named_value *top; /* the first free place on the stack */
};

static struct value collect(enum value_kind kind, const struct named_value *operands,
                            size_t count) {
    struct value *items = allocate(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = value_kept(operands[i].value);
    return (struct value){kind, .items = items, .count = count};
}

static outcome compute(const struct machine *machine, const struct instruction *instruction,
                       const struct named_value *operands, struct value *result) {
    const struct workspace *space = machine->space;
    size_t count = instruction->count;
    switch (instruction->opcode) {
    case DO_CONSTANT:
        *result = *instruction->constant;
        return DONE;
    case DO_LOAD:
        return scope_get(machine->scope, instruction->name, result);
    case DO_OPERATOR:
        return operator_apply(space, instruction->operation, values_of(operands, count), result);
    case DO_UPDATE:
        return array_update(space, instruction->operation, values_of(operands, count), result);
    case DO_TUPLE:
        *result = collect(VALUE_TUPLE, operands, count);
        return DONE;
    case DO_LIST:
        if (list_new(values_of(operands, count), count, result) != DONE)
            *result = collect(VALUE_SEQUENCE, operands, count);
        return DONE;
    case DO_SLICE:
        *result = collect(VALUE_SLICE, operands, count);
        return DONE;
    case DO_SUBSCRIPT:
        return subscript_get(space, &operands[0].value, &operands[1].value, result);
    case DO_ATTRIBUTE:
        return attribute_get(space, &operands[0].value, instruction->name, result);
    default:
        return call_function(space, instruction->name, instruction->opcode == DO_METHOD, operands,
                             count, result);
    }
}

static void push(struct machine *machine, struct value value) {
    *machine->top++ = (struct named_value){.value = value_now(value)};
}

static struct value pop(struct machine *machine) {
    return (--machine->top)->value;
}

static outcome unpack(struct machine *machine, struct value tuple, size_t count) {
    if (!value_has_items(&tuple))
        return FAIL(MISUSED, "several targets need a tuple or a list, not %s",
                    value_description(&tuple));
    if (tuple.count != count)
        return FAIL(MISUSED, "%s of %zu cannot be assigned to %zu targets",
                    value_description(&tuple), tuple.count, count);
    while (count-- > 0)
        push(machine, tuple.items[count]);
    return DONE;
}

static outcome execute(struct machine *machine, const struct instruction *instruction) {
    struct value result;
    switch (instruction->opcode) {
    case DO_KEYWORD:
        machine->top[-1].name = instruction->name;
        return DONE;
    case DO_UNPACK:
        return instruction->count ? unpack(machine, pop(machine), instruction->count) : DONE;
    case DO_STORE:
        return scope_set(machine->scope, instruction->name, pop(machine));
    case DO_STORE_ITEM:
        machine->top -= 3;
        return subscript_set(machine->space, &machine->top[1].value, &machine->top[2].value,
                             &machine->top[0].value);
    case DO_UPDATE_ITEM:
        machine->top -= 2;
        return array_update(machine->space, instruction->operation, values_of(machine->top, 2),
                            NULL);
    case DO_DISCARD:
        machine->top--;
        return DONE;
    default:
        machine->top -= instruction->count;
        TRY(compute(machine, instruction, machine->top, &result));
        push(machine, result);
        return DONE;
    }
}

outcome program_evaluate(const struct program *program, const struct workspace *space,
                         const struct named_value *arguments, size_t count, struct value *result) {
    __attribute__((cleanup(scope_done))) struct scope scope = {0};
    for (size_t i = 0; i < count; i++)
        TRY(scope_set(&scope, arguments[i].name, arguments[i].value));

    /* Deep enough: only DO_UNPACK pushes more than one value, and a store follows for each. */
    struct named_value *stack = allocate(program->length, sizeof *stack);
    struct machine machine = {space, &scope, stack};
    for (size_t i = 0; i < program->length; i++)
        TRY(source_blame(&program->source, program->code[i].at,
                         execute(&machine, &program->code[i])));
    *result = stack->value;
    return DONE;
}
