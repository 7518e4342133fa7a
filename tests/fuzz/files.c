/* gpuctl's readers of files. The first byte of an input is a row of `kinds`, the second has the
 * options, and the rest is the file. */
#include "client/gpuctl/memory.h"
#include "tests/fuzz/support/workspace.h"

#include <fcntl.h>
#include <zip.h>

/* Mutations would seldom get a length or a checksum right, so these supply them. A header ends at
 * the first zero byte. */
typedef const struct memory_file *framer(struct bytes contents);

static const struct memory_file *as_it_is(struct bytes contents) {
    return file_of_parts(&contents, 1);
}

static const struct memory_file *frame_npy(struct bytes contents) {
    struct bytes header = take_text(&contents);
    uint16_t length = (uint16_t)header.size;
    struct bytes parts[] = {{(const uint8_t *)"\x93NUMPY\1\0", 8},
                            {(uint8_t *)&length, sizeof length},
                            header,
                            contents};
    return file_of_parts(parts, COUNT_OF(parts));
}

static const struct memory_file *frame_safetensors(struct bytes contents) {
    struct bytes header = take_text(&contents);
    uint64_t length = header.size;
    struct bytes parts[] = {{(uint8_t *)&length, sizeof length}, header, contents};
    return file_of_parts(parts, COUNT_OF(parts));
}

static struct bytes contents_of(const struct memory_file *file) {
    size_t size = (size_t)lseek(file->fd, 0, SEEK_END);
    uint8_t *data = allocate(size, 1);
    ck_assert_int_eq(pread(file->fd, data, size, 0), size);
    return (struct bytes){data, size};
}

static const struct memory_file *frame_npz(struct bytes contents) {
    struct bytes member = contents_of(frame_npy(contents));
    zip_source_t *whole = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *archive = zip_open_from_source(whole, ZIP_TRUNCATE, NULL);
    zip_source_keep(whole);
    zip_source_t *source = zip_source_buffer(archive, member.data, member.size, 0);
    ck_assert(zip_file_add(archive, "a.npy", source, 0) == 0 &&
              zip_set_file_compression(archive, 0, ZIP_CM_STORE, 0) == 0 &&
              zip_close(archive) == 0 && zip_source_open(whole) == 0);
    size_t room = member.size + KIB;
    uint8_t *data = allocate(room, 1);
    struct bytes zipped = {data, (size_t)zip_source_read(whole, data, room)};
    zip_source_free(whole);
    return as_it_is(zipped);
}

/* tests/fuzz/seeds.py has the same order. */
static const struct kind {
    const struct format *format; /* NULL if the content must tell */
    framer *frame;
} kinds[] = {
    {NULL, as_it_is},
    {&npy_format, as_it_is},
    {&npy_format, frame_npy},
    {&npz_format, as_it_is},
    {&npz_format, frame_npz},
    {&safetensors_format, as_it_is},
    {&safetensors_format, frame_safetensors},
    {&json_format, as_it_is},
    {&csv_format, as_it_is},
    {&tsv_format, as_it_is},
    {&txt_format, as_it_is},
};

enum { BY_PIPE = 1, AS_GROUP = 2, ONE_TENSOR = 4, SEMICOLONS = 8, COMMA_MARK = 16, SKIP_ONE = 32 };
enum { OVER_A_BLOCK = 64, OVER_A_MIB = 128 };

/* Long files are read in pieces, or by several threads. With one of those options, the text between
 * two zero bytes is repeated until the file is long. */
static struct bytes stretched(struct bytes contents, int64_t options) {
    struct bytes tail = contents, head = take_text(&tail), middle = take_text(&tail);
    if (!(options & (OVER_A_BLOCK | OVER_A_MIB)) || middle.size == 0 || tail.size == 0)
        return contents;
    size_t repeats = (options & OVER_A_BLOCK ? BLOCK_BYTES : MIB) / middle.size + 2;
    uint8_t *data = allocate(contents.size + repeats * middle.size, 1);
    uint8_t *end = mempcpy(data, head.data, head.size);
    while (repeats-- > 0)
        end = mempcpy(end, middle.data, middle.size);
    end = mempcpy(end, tail.data, tail.size);
    return (struct bytes){data, (size_t)(end - data)};
}

/* The end to read. Whatever does not fit is cut off. */
static int pipe_of(struct bytes contents) {
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
    ck_assert_int_ge(write(ends[1], contents.data, contents.size), 0);
    close(ends[1]);
    return ends[0];
}

static outcome read_file(const struct workspace *space) {
    const struct kind *kind = &DRAW_ITEM(kinds);
    int64_t options = draw(256);
    struct bytes contents = draw_bytes(SIZE_MAX);
    if (kind->format && !kind->format->is_binary)
        contents = stretched(contents, options);
    const struct memory_file *file = kind->frame(contents);
    AUTO(close) int stream = options & BY_PIPE ? pipe_of(contents_of(file)) : -1;
    struct input input = {
        .path = stream < 0 ? file->path : format_text("/proc/self/fd/%d", stream),
        .format = kind->format,
        .tensor = options & ONE_TENSOR && (!kind->format || kind->format->archive) ? "a" : NULL,
        .hints = {.delimiter = options & SEMICOLONS ? ';' : 0,
                  .mark = options & COMMA_MARK ? ',' : 0,
                  .has_skip = options & SKIP_ONE,
                  .skip = options & SKIP_ONE ? 1 : 0},
    };
    struct named_values values;
    TRY(input_read_file(&input, space, options & AS_GROUP, &values));
    ck_assert_uint_gt(values.count, 0);
    for (size_t i = 0; i < values.count; i++)
        TRY(value_to_node(space, &values.items[i].value, &(gpuc_node){0}));
    return DONE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    draw_from(data, size);
    try_in_workspace(read_file);
    return 0;
}
