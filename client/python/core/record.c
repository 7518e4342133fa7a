/* Making the values of a call: lazy ones where possible, traced ones under `compile`, and computed
 * ones if the function must see its data. */
#include "array.h"

/* What a result takes over from its operands. */
struct heritage {
    PyObject *device;
    Policy *policy;
    unsigned depth;
    size_t burden;
    bool is_traced, is_weak, has_foreign_recipe;
};

static void inherit(Value *operand, void *context) {
    struct heritage *heritage = context;
    if (!heritage->device)
        heritage->device = operand->device;
    if (value_is_lazy(operand)) {
        heritage->has_foreign_recipe |= operand->device && operand->device != heritage->device;
        heritage->policy = heritage->policy ? heritage->policy : operand->policy;
    }
    heritage->depth = (unsigned)max64(heritage->depth, operand->depth);
    heritage->burden += operand->burden;
    heritage->is_traced |= operand->is_traced;
    heritage->is_weak &= operand->is_weak;
}

static bool draws(const struct call *call) {
    return call->count > 0 && PyCapsule_CheckExact(call->arguments[call->count - 1].object);
}

static void list_operand(Value *operand, void *list) {
    walk_add(list, operand);
}

static bool list_operands(const struct call *call, struct walk *list) {
    visit_operands(call->arguments, call->count, list_operand, list);
    return !list->is_short || PyErr_NoMemory();
}

/* ---- Results ---- */

struct making {
    const struct call *call;
    const struct heritage *heritage;
    struct graph *graph;
    Value *(*make)(struct making *making, gpuc_node node, int item);
    Value *last;                /* borrowed */
    Job *job;                   /* that computes them, or NULL */
    const struct memo_key *key; /* to remember a lazy one by */
};

static PyObject *make_results(struct making *making, const gpuc_value *result, int item) {
    switch (result->kind) {
    case GPUC_VALUE_NODE:
        return OBJECT(making->last = making->make(making, result->node, item));
    case GPUC_VALUE_BOOL:
        return PyBool_FromLong(result->boolean);
    case GPUC_VALUE_INT:
        return PyLong_FromLongLong(result->integer);
    case GPUC_VALUE_DTYPE:
        return dtype_object(result->dtype);
    default:
        break;
    }
    OWNED PyObject *tuple = PyTuple_New((Py_ssize_t)result->tuple.count);
    for (int i = 0; tuple && i < (int)result->tuple.count; i++) {
        PyObject *made = make_results(making, &result->tuple.items[i], i);
        if (!made)
            return NULL;
        PyTuple_SetItem(tuple, i, made);
    }
    return TAKE(tuple);
}

/* ---- Traced ---- */

static Value *make_traced(struct making *making, gpuc_node node, UNUSED int item) {
    Value *value = trace_value(trace_current(), node, making->heritage->device);
    if (value)
        value->is_weak = making->heritage->is_weak && value->type.shape.rank == 0;
    return value;
}

static PyObject *record_traced(const struct call *call, const struct heritage *heritage) {
    struct trace *trace = trace_current();
    if (!trace)
        return fail_escaped();
    AUTO_WALK operands = {0};
    if (!list_operands(call, &operands))
        return NULL;
    /* Including one may wait, and so let a job move another that was included before it. */
    for (size_t i = 0; i < operands.count;) {
        if (operands.values[i]->built.graph == trace->graph.number)
            i++;
        else if (trace_include(trace, operands.values[i]))
            i = 0;
        else
            return NULL;
    }
    trace->draws |= draws(call);
    gpuc_value result = build_call(&trace->graph, call, false);
    if (gpuc_graph_lacked_data(trace->graph.g))
        return PyErr_Format(
            PyExc_ValueError,
            "%s: a compiled function cannot make an array whose size depends on the "
            "data of its arguments; use gpuc.where",
            call->function->name);
    if (!succeeded(gpuc_graph_status(trace->graph.g)))
        return NULL;
    return make_results(&(struct making){call, heritage, .make = make_traced}, &result, -1);
}

/* ---- Computed at once ---- */

static Value *make_computed(struct making *making, gpuc_node node, int item) {
    gpuc_type type;
    if (!succeeded(gpuc_node_type(making->graph->g, node, &type)))
        return NULL;
    OWNED Value *value = value_new(&type, making->heritage->device, 0);
    return value && job_give(making->job, (size_t)max64(item, 0), value) ? TAKE(value) : NULL;
}

static PyObject *record_computed(const struct call *call, const struct heritage *heritage) {
    AUTO_WALK operands = {0};
    AUTO_GRAPH graph = {0};
    gpuc_policy policy = policy_fields(heritage->policy, heritage->device);
    if (!list_operands(call, &operands) || !evaluate(operands.values, operands.count, GPUC_KEEP) ||
        !graph_init(&graph) || !succeeded(gpuc_graph_set_policy(graph.g, &policy)))
        return NULL;
    for (size_t i = 0; i < operands.count; i++)
        if (!build_value(&graph, operands.values[i]))
            return NULL;
    gpuc_value result = build_call(&graph, call, true);
    bool is_tuple = result.kind == GPUC_VALUE_TUPLE;
    size_t count = is_tuple ? result.tuple.count : 1;
    AUTO(free) gpuc_output *outputs = calloc(count, sizeof *outputs);
    if (!outputs)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++)
        outputs[i] = (gpuc_output){is_tuple ? result.tuple.items[i].node : result.node, GPUC_KEEP};
    OWNED Job *job = submit_graph(graph.g, outputs, count, NULL);
    struct making making = {call, heritage, &graph, make_computed, .job = job};
    return job ? make_results(&making, &result, -1) : NULL;
}

/* ---- Lazy ---- */

static void unburden(Value *operand, UNUSED void *context) {
    operand->burden = 0;
}

static Value *lazy_value(const struct call *call, const struct heritage *heritage,
                         const struct outcome *outcome) {
    if (outcome->is_first_argument &&
        ((Value *)call->arguments[0].object)->device == heritage->device) {
        Value *first = (Value *)Py_NewRef(call->arguments[0].object);
        return first;
    }
    Value *value = value_new(&outcome->type, heritage->device, call->count);
    if (!value)
        return NULL;
    visit_operands(call->arguments, call->count, unburden, NULL);
    value->function = call->function;
    value->policy = NEW_REF(heritage->policy);
    value->depth = heritage->depth + 1;
    value->burden = heritage->burden + RECIPE_BURDEN;
    for (; value->count < call->count; value->count++) {
        value->arguments[value->count] = call->arguments[value->count];
        Py_INCREF(call->arguments[value->count].object);
    }
    return value;
}

static Value *make_lazy(struct making *making, gpuc_node node, int item) {
    struct outcome outcome = {.is_first_argument =
                                  item < 0 && node.id == making->graph->first_argument.id};
    if (!succeeded(gpuc_node_type(making->graph->g, node, &outcome.type)))
        return NULL;
    Value *value = lazy_value(making->call, making->heritage, &outcome), *sibling = making->last;
    if (item < 0) {
        memo_store(making->key, &outcome);
    } else if (value) {
        value->item = item;
        if (sibling) {
            value->previous = sibling;
            value->next = sibling->next;
            value->next->previous = value;
            sibling->next = value;
        }
    }
    return value;
}

static PyObject *probe(const struct call *call, const struct heritage *heritage,
                       const struct memo_key *key) {
    AUTO_GRAPH graph = {.is_probe = true};
    if (!graph_init(&graph))
        return NULL;
    gpuc_value result = build_call(&graph, call, false);
    gpuc_status status = gpuc_graph_status(graph.g);
    if (status == GPUC_OK)
        return make_results(&(struct making){call, heritage, &graph, make_lazy, .key = key},
                            &result, -1);
    if (gpuc_graph_lacked_data(graph.g))
        return record_computed(call, heritage);
    return fail_with(status, gpuc_error());
}

static PyObject *record_lazy(const struct call *call, const struct heritage *heritage) {
    struct memo_key key;
    const struct outcome *known = memo_find(call, &key);
    return known ? OBJECT(lazy_value(call, heritage, known)) : probe(call, heritage, &key);
}

/* Probing takes the generator's draw, if the call is sound. The recipe has the state before it. */
static PyObject *record_draw(const struct call *call, const struct heritage *heritage) {
    size_t last = call->count - 1;
    OWNED PyObject *state = session_client() ? generator_state(call->arguments[last].object) : NULL;
    OWNED PyObject *value = state ? record_lazy(call, heritage) : NULL;
    if (value && value_is_lazy((Value *)value))
        SET_REF(((Value *)value)->arguments[last].object, TAKE(state));
    return TAKE(value);
}

/* ---- Any call ---- */

/* A job runs on one device, so what was asked of another is computed first. Long recipes are cut
 * here and not at the result, whose operands would look held though they are temporaries. */
static bool compute_operands(const struct call *call, const PyObject *device) {
    AUTO_WALK operands = {0};
    if (!list_operands(call, &operands))
        return false;
    for (size_t i = 0; i < operands.count; i++) {
        Value *operand = operands.values[i];
        bool is_foreign = value_is_lazy(operand) && operand->device && operand->device != device;
        if (!(is_foreign ? flush(operand) : flush_if_due(operand)))
            return false;
    }
    return true;
}

static struct heritage heritage_of(const struct call *call) {
    Policy *policy = policy_current();
    struct heritage heritage = {.device = call->device, .policy = policy, .is_weak = true};
    if (!heritage.device && policy)
        heritage.device = policy->device;
    visit_operands(call->arguments, call->count, inherit, &heritage);
    return heritage;
}

PyObject *record(const struct call *call) {
    struct heritage heritage = heritage_of(call);
    if (heritage.is_traced || (draws(call) && trace_current()))
        return record_traced(call, &heritage);
    if (heritage.has_foreign_recipe || flush_may_be_due(heritage.depth, heritage.burden)) {
        if (!compute_operands(call, heritage.device))
            return NULL;
        heritage = heritage_of(call);
    }
    OWNED Policy *held = NEW_REF(heritage.policy);
    return draws(call) ? record_draw(call, &heritage) : record_lazy(call, &heritage);
}

Value *record_positional(const struct function *function, PyObject *const *objects, size_t count) {
    struct argument arguments[MOST_PARAMETERS];
    AUTO_CALL call = {function, arguments, 0, NULL};
    for (; call.count < count; call.count++)
        arguments[call.count] = (struct argument){NULL, NEW_REF(objects[call.count])};
    return call_widen_integers(&call) ? (Value *)record(&call) : NULL;
}
