#include "proto/wire.h"

#include "proto/endpoint.h"
#include "proto/shape.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* The densest honest message, a list of empty submessages, unpacks to about 50 times its size. */
#define UNPACKED_PER_BYTE 96
#define UNPACKED_AT_MOST (512 * MIB)

gpuc_status wire_side_address(const char *endpoint, struct sockaddr_un *address) {
    if (strncmp(endpoint, IPC_SCHEME, strlen(IPC_SCHEME)) != 0 || !endpoint[strlen(IPC_SCHEME)])
        return FAIL(GPUC_INVALID,
                    "endpoint \"%s\" is not of the form ipc:///some/path or tcp://...", endpoint);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = (size_t)snprintf(address->sun_path, sizeof address->sun_path, "%s" SIDE_SUFFIX,
                                     endpoint + strlen(IPC_SCHEME));
    if (length >= sizeof address->sun_path)
        return FAIL(GPUC_INVALID, "the path of endpoint \"%s\" is longer than %zu bytes", endpoint,
                    sizeof address->sun_path - sizeof SIDE_SUFFIX);
    return GPUC_OK;
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool wire_send_descriptor(int socket, const void *bytes, size_t size, int fd) {
    union control control = {.bytes = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)bytes, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

ssize_t wire_receive(int socket, void *bytes, size_t size, int *fd) {
    union control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof *fd), /* Its padding would have room for a second. */
    };
    ssize_t whole = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_TRUNC);
    const struct cmsghdr *rights = whole >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    *fd = -1;
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    return whole;
}

bool wire_may_keep_descriptor(size_t segments) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && segments < limit.rlim_cur / 4;
}

struct unpacking {
    struct arena *arena;
    size_t refused; /* if not 0, about the size of a piece that there was no room for */
};

static void *allocate(void *context, size_t size) {
    struct unpacking *unpacking = context;
    void *piece = arena_alloc(unpacking->arena, size, 1);
    unpacking->refused = piece ? unpacking->refused : size + 1;
    return piece;
}

static void leave_to_arena(UNUSED void *context, UNUSED void *piece) {
}

gpuc_status wire_unpack(const ProtobufCMessageDescriptor *descriptor, const void *bytes,
                        size_t size, struct arena *arena, void **message) {
    arena->limit = (size_t)min64((int64_t)(64 * KIB + UNPACKED_PER_BYTE * size), UNPACKED_AT_MOST);
    struct unpacking unpacking = {arena, 0};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &unpacking};
    *message = protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
    if (*message)
        return GPUC_OK;
    if (!unpacking.refused)
        return FAIL(GPUC_INVALID, "a %s message of %zu bytes is truncated or malformed",
                    descriptor->short_name, size);
    /* An arena grows by less than its size, unless by the piece itself. */
    if (2 * (arena->size + unpacking.refused) < arena->limit)
        return FAIL_NO_MEMORY();
    return FAIL(GPUC_OVER_LIMIT,
                "a %s message of %zu bytes has too many parts: it would unpack to over %zu bytes",
                descriptor->short_name, size, arena->limit);
}

gpuc_status wire_check_count(size_t count, const char *whole, const char *items) {
    if (count > WIRE_MAX_NODES)
        return FAIL(GPUC_OVER_LIMIT, "%s has at most %d %s, not %zu", whole, WIRE_MAX_NODES, items,
                    count);
    return GPUC_OK;
}

gpuc_status wire_check_graph(const Gpuc__Graph *graph) {
    TRY(wire_check_count(graph->n_nodes, "a graph", "nodes"));
    TRY(wire_check_count(graph->n_outputs, "a graph", "outputs"));
    size_t operands = 0;
    for (size_t i = 0; i < graph->n_nodes; i++)
        operands += graph->nodes[i]->n_operands;
    if (operands > WIRE_MAX_OPERANDS)
        return FAIL(GPUC_OVER_LIMIT, "the nodes of a graph have at most %d operands, not %zu",
                    WIRE_MAX_OPERANDS, operands);
    return GPUC_OK;
}

Gpuc__Type wire_type(const gpuc_type *type) {
    Gpuc__Type message = GPUC__TYPE__INIT;
    message.dtype = type->dtype;
    message.shape = (int64_t *)type->shape.dims;
    message.n_shape = (size_t)type->shape.rank;
    return message;
}

gpuc_status wire_read_shape(const int64_t *dims, size_t rank, gpuc_shape *shape) {
    if (rank > GPUC_MAX_RANK)
        return FAIL(GPUC_INVALID, "an array has at most %d axes, not %zu", GPUC_MAX_RANK, rank);
    *shape = (gpuc_shape){.rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++)
        shape->dims[axis] = dims[axis];
    return shape_check(shape);
}

gpuc_status wire_read_type(const Gpuc__Type *message, gpuc_type *type) {
    if (!message || message->dtype >= GPUC_DTYPE_COUNT)
        return FAIL(GPUC_BAD_TYPE, "a type is missing, or of no known element");
    type->dtype = message->dtype;
    return wire_read_shape(message->shape, message->n_shape, &type->shape);
}
