#include "daemon/memory/allocator.h"
#include "tests/unit/unit.h"

#define SLAB (4 * MIB)
#define LIMIT (64 * MIB)

/* A driver with a fixed amount of memory, whose slabs are never touched. */
static size_t driver_free;

static gpuc_status fake_allocate(UNUSED struct device *device, size_t size, void **slab) {
    if (size > driver_free)
        return FAIL(GPUC_OUT_OF_MEMORY, "the driver is full");
    driver_free -= size;
    *slab = malloc(1);
    return GPUC_OK;
}

static void fake_release(UNUSED struct device *device, void *slab, size_t size) {
    driver_free += size;
    free(slab);
}

static const struct device_ops fake_ops = {.allocate = fake_allocate, .release = fake_release};
static struct device fake = {.ops = &fake_ops, .info = {"fake", .max_allocation = LIMIT}};
static struct allocator allocator;

static void ignore(UNUSED struct allocator *changed) {
}

static void settle(void) {
    while (!loop_is_quiet())
        loop_turn(true);
}

static void set_up(void) {
    driver_free = LIMIT;
    allocator = (struct allocator){&fake, NULL, ignore, SLAB, .statistics.limit = LIMIT};
    ASSERT_OK(loop_init());
    ASSERT_OK(workers_new("driver", 1, &allocator.workers));
}

static void tear_down(void) {
    allocator_trim(&allocator, INT64_MAX);
    settle();
    ck_assert_uint_eq(allocator.statistics.used, 0);
    ck_assert_uint_eq(allocator.statistics.reserved, 0);
    workers_free(allocator.workers);
    loop_done();
}

/* NULL if there is no memory. */
static struct block *take(size_t size) {
    struct block *block = NULL;
    while (allocator_take(&allocator, size, &block) == PENDING)
        settle();
    return block;
}

static bool overlap(const struct block *a, const struct block *b) {
    return a->region.slab == b->region.slab && a->region.offset < b->region.offset + b->size &&
           b->region.offset < a->region.offset + a->size;
}

START_TEST(blocks_never_overlap_and_always_rejoin) {
    struct block *held[64] = {0};
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        struct block **slot = &held[(size_t)rand_r(&seed) % COUNT_OF(held)];
        size_t size = (size_t)rand_r(&seed) % ((size_t)1 << rand_r(&seed) % 20);
        block_unref(TAKE(*slot));
        struct block *block = take(size);
        bool sound = block && block->size >= size && block->region.offset % DEVICE_ALIGNMENT == 0;
        for (size_t i = 0; sound && i < COUNT_OF(held); i++)
            sound = !held[i] || !overlap(block, held[i]);
        ck_assert(sound);
        *slot = block;
    }
    for (size_t i = 0; i < COUNT_OF(held); i++)
        block_unref(held[i]);
}

START_TEST(cached_slabs_make_way_for_a_larger_one) {
    if (_i)
        driver_free = LIMIT / 2; /* as if another process held the rest */
    size_t all = driver_free;
    block_unref(take(all / 2));
    block_unref(take(1));
    struct block *whole = take(all);
    ck_assert_ptr_nonnull(whole);
    ck_assert_uint_eq(allocator.statistics.driver_releases, 2);
    ck_assert_ptr_null(take(1));
    block_unref(whole);
}

START_TEST(a_small_block_does_not_pin_a_large_slab) {
    block_unref(take(LIMIT / 2));
    struct block *small = take(1);
    allocator_trim(&allocator, INT64_MAX);
    settle();
    ck_assert_uint_eq(allocator.statistics.reserved, SLAB);
    block_unref(small);
}

TCase *allocator_tests(void) {
    TCase *tests = tcase_create("allocator");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, blocks_never_overlap_and_always_rejoin);
    tcase_add_loop_test(tests, cached_slabs_make_way_for_a_larger_one, 0, 2);
    tcase_add_test(tests, a_small_block_does_not_pin_a_large_slab);
    return tests;
}
