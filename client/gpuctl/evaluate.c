/* The stack machine that turns a program into a graph. */
#include "client/gpuctl/calls.h"
#include "client/gpuctl/members.h"
#include "client/gpuctl/memory.h"
#include "client/gpuctl/program.h"
#include "client/gpuctl/scope.h"

struct machine {
    const struct workspace *space;
    struct scope *scope;
    struct named_value *top; /* the first free place on the stack */
};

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
    case DO_TUPLE:
        *result = TUPLE_VALUE(values_of(operands, count), count);
        return DONE;
    case DO_LIST:
        return list_new(values_of(operands, count), count, result);
    case DO_SLICE:
        *result = (struct value){VALUE_SLICE, .items = values_of(operands, count), .count = count};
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
    *machine->top++ = (struct named_value){.value = value};
}

static outcome unpack(struct machine *machine, struct value tuple, size_t count) {
    if (tuple.kind != VALUE_TUPLE)
        return FAIL(MISUSED, "several names need a tuple, not %s", value_description(&tuple));
    if (tuple.count != count)
        return FAIL(MISUSED, "a tuple of %zu cannot be assigned to %zu names", tuple.count, count);
    for (size_t i = 0; i < count; i++)
        push(machine, tuple.items[i]);
    return DONE;
}

static outcome execute(struct machine *machine, const struct instruction *instruction) {
    struct value result;
    switch (instruction->opcode) {
    case DO_KEYWORD:
        machine->top[-1].name = instruction->name;
        return DONE;
    case DO_UNPACK:
        return unpack(machine, (--machine->top)->value, instruction->count);
    case DO_STORE:
        return scope_set(machine->scope, instruction->name, (--machine->top)->value);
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
