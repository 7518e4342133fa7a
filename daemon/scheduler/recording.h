/* The launches of an express batch as one command. For the engine thread only. */
#pragma once

#include "base/table.h"
#include "daemon/device/device.h"

/* All that the launches of one plan depend on. It has no padding. */
struct recording_key {
    uint32_t stream, jobs;
    uint32_t inbound, outbound; /* the shuttle's pieces */
    uint64_t operands;          /* a hash of the addresses that library calls hold */
};

struct recording {
    struct recording_key key;
    /* Recording takes as long as many launches, so it waits until a batch has come twice. */
    enum { RECORDING_SEEN, RECORDING_WANTED, RECORDING_TRIED } state;
    void *routine; /* the key's stream sets it when it is wanted; NULL if that failed */
    size_t bytes;  /* estimated; 0 until it is wanted */
    struct table_entry entry;
};

/* `recordings` are an executable's. NULL if the batch is new, or there is no room. */
struct recording *recording_find(struct table *recordings, const struct recording_key *key);
/* Any thread may call it, once nothing uses the table. */
void recordings_done(struct table *recordings, struct device *device);
