/* What libgpuc said of recent calls. Asking it again would take longer than all else in recording
 * one. A call's key has all that its type, or its failure, can depend on. */
#include "value.h"

#define MEMO_BITS 10

enum tag { TAG_ARRAY, TAG_FLOAT, TAG_INT, TAG_TUPLE, TAG_CONSTANT };

static struct entry {
    struct memo_key key;
    struct outcome outcome;
} entries[1 << MEMO_BITS];

static void add_word(struct memo_key *key, uint64_t word) {
    if (key->length < COUNT_OF(key->words))
        key->words[key->length] = word;
    key->length++;
    key->hash = (key->hash ^ word) * 0x9e3779b97f4a7c15; /* 2^64 over the golden ratio */
}

static void add_tag(struct memo_key *key, enum tag tag, uint64_t detail) {
    add_word(key, detail << CHAR_BIT | tag);
}

/* The value of a float that stands for an array is given at run time. An int's may not fit. */
static bool add_object(struct memo_key *key, PyObject *object, bool is_operand) {
    if (is_value(object)) {
        const gpuc_type *type = &((Value *)object)->type;
        add_tag(key, TAG_ARRAY, (uint64_t)type->shape.rank << CHAR_BIT | type->dtype);
        for (int axis = 0; axis < type->shape.rank; axis++)
            add_word(key, (uint64_t)type->shape.dims[axis]);
    } else if (PyFloat_CheckExact(object)) {
        add_tag(key, TAG_FLOAT, 0);
        return is_operand;
    } else if (PyLong_CheckExact(object)) {
        add_tag(key, TAG_INT, 0);
        add_word(key, (uint64_t)PyLong_AsLongLong(object));
    } else if (PyTuple_CheckExact(object)) {
        Py_ssize_t count = PyTuple_Size(object);
        add_tag(key, TAG_TUPLE, (uint64_t)count);
        for (Py_ssize_t i = 0; i < count; i++)
            if (!add_object(key, PyTuple_GetItem(object, i), false))
                return false;
    } else {
        add_tag(key, TAG_CONSTANT, (uintptr_t)object);
        return object == Py_None || PyBool_Check(object);
    }
    return true;
}

const struct outcome *memo_find(const struct call *call, struct memo_key *key) {
    key->length = key->hash = 0;
    add_word(key, (uintptr_t)call->function);
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < call->count; i++) {
        const struct argument *argument = &call->arguments[i];
        if (argument->keyword)
            add_tag(key, TAG_CONSTANT, (uintptr_t)argument->keyword);
        is_whole = add_object(key, argument->object,
                              !argument->keyword && i < call->function->count &&
                                  call->function->parameters[i].role == ROLE_OPERAND);
    }
    if (!is_whole || key->length > COUNT_OF(key->words)) {
        key->length = 0;
        return NULL;
    }
    const struct entry *entry = &entries[key->hash >> (64 - MEMO_BITS)];
    bool is_known = entry->key.length == key->length;
    for (size_t i = 0; is_known && i < key->length; i++)
        is_known = entry->key.words[i] == key->words[i];
    return is_known ? &entry->outcome : NULL;
}

void memo_store(const struct memo_key *key, const struct outcome *outcome) {
    if (key->length > 0)
        entries[key->hash >> (64 - MEMO_BITS)] = (struct entry){*key, *outcome};
}
