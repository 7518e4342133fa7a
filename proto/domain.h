/* The index arithmetic of views.
 *
 * A domain is a loop nest, and an access says which element of some array each of its points
 * touches. Reading that array through a view gives another access, into the view's source, provided
 * that no loop wraps around an axis of the view. A loop that does is split in two at that axis. So
 * a domain can start as one flat loop, and ends with only the axes that its accesses need.
 */
#pragma once

#include "proto/shape.h"

#define DOMAIN_MAX_RANK 24

/* Which element each point of a domain touches: offset + i0 * strides[0] + ... */
struct access {
    int64_t offset;
    int64_t strides[DOMAIN_MAX_RANK];
};

struct domain {
    int rank;
    int64_t extents[DOMAIN_MAX_RANK]; /* all above 1 */
    bool inner[DOMAIN_MAX_RANK];      /* which axes a reduction runs over */
    bool rigid_rows;                  /* those may not be split */
    /* Every access in use, so that splitting an axis can update them. The caller's storage. */
    struct access *accesses;
    int access_count, access_capacity;
};

/* Starts a domain over `shape`, which is not empty, and returns the access that walks it in order.
 */
struct access *domain_init(struct domain *domain, const gpuc_shape *shape, struct access *storage,
                           int capacity);

/* A new access, all zero. There must be room. */
struct access *domain_add_access(struct domain *domain);

/* Given an access to a view, the access to its source; NULL if that is not affine or there is no
 * room. May split axes either way. */
struct access *domain_through(struct domain *domain, const struct access *access,
                              const struct layout *view);

/* How many points touch each element, counting only axes along which the access stands still. */
int64_t domain_repeats(const struct domain *domain, const struct access *access);

/* If the access touches each of the first elements of its array once, and forwards, puts the axes
 * in the order of that array. */
bool domain_follow(struct domain *domain, const struct access *access);

/* The same mapping with the fewest axes, and zeros in the unused ones. `layout` is not empty. */
struct layout layout_simplify(const struct layout *layout);
/* The one view that reads as `outer` does over `inner`, if there is one. */
bool layout_compose(const struct layout *outer, const struct layout *inner, struct layout *both);
/* The same mapping over another shape of the same size, if one stride for each axis can give it. */
bool layout_reshape(const struct layout *layout, const gpuc_shape *shape, struct layout *reshaped);
/* For a view that reads each of the first elements of its source once, and forwards: the view of
 * its result that gives those back. */
bool layout_invert(const struct layout *layout, struct layout *inverse);
/* True only if no two positions read one element. It is false, too, for some strides that
 * interleave without meeting. */
bool layout_is_distinct(const struct layout *layout);
