/* A session of any requests by ZeroMQ, which the daemon decodes, checks, compiles and runs. */
#include "tests/fuzz/support/input.h"
#include "tests/fuzz/support/talk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    draw_from(data, size);
    struct talk talk;
    talk_open(&talk, draw(WITH_RINGS));
    bool is_patient = !draw_rarely(4); /* Otherwise it leaves while the daemon is at work. */
    while (can_draw() && talk_can_go_on(&talk)) {
        talk_say_anything(&talk);
        if (draw_rarely(3))
            talk_listen(&talk);
    }
    if (is_patient)
        talk_listen(&talk);
    talk_close(&talk);
    return 0;
}
