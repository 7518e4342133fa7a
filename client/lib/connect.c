/* Chooses the daemon to connect to, in the order that docs/daemon.md gives. */
#include "client/lib/autostart.h"
#include "client/lib/client.h"
#include "client/lib/interrupt.h"

#include <string.h>

/* Opening the devices takes a new daemon seconds for each cold GPU. */
#define START_TIME (60 * SECOND)
#define FIRST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (250 * MILLISECOND)

static bool may_autostart(void) {
    const char *setting = secure_getenv("GPUC_AUTOSTART");
    return !setting || strcmp(setting, "0") != 0;
}

/* Whoever holds the endpoint's lock may be a daemon that is still starting, or one on its way out,
 * after which a new one is needed. So this keeps both connecting and starting. */
static gpuc_status start_and_connect(const struct address *address, gpuc_client **client) {
    int64_t deadline = now_ns() + START_TIME;
    for (int64_t pause = FIRST_PAUSE;; pause = min64(2 * pause, LONGEST_PAUSE)) {
        struct error doubt = {0};
        TRY(autostart(address->endpoint, deadline, &doubt));
        bool absent;
        gpuc_status status = client_open(address, &absent, client);
        if (absent)
            TRY(error_raise(&doubt));
        if (!absent || now_ns() + pause >= deadline)
            return status;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        TRY(interrupt_check());
    }
}

gpuc_status connect_to(const struct address *address, gpuc_client **client) {
    bool absent;
    gpuc_status status = client_open(address, &absent, client);
    if (!absent || !address->may_start)
        return status;
    if (!may_autostart())
        return FAIL(status, "%s, and GPUC_AUTOSTART=0 forbids starting one", error_message());
    return start_and_connect(address, client);
}

gpuc_status gpuc_connect(const char *endpoint, gpuc_client **client) {
    const char *from_environment = secure_getenv("GPUC_ENDPOINT");
    if (!endpoint && from_environment && *from_environment)
        endpoint = from_environment;
    struct address address;
    TRY(address_parse(endpoint ?: ENDPOINT_SYSTEM, &address));
    bool absent;
    gpuc_status status = client_open(&address, &absent, client);
    if (endpoint || !absent)
        return status;

    char own[ENDPOINT_SIZE];
    TRY(endpoint_of_user(own));
    TRY(address_parse(own, &address));
    address.may_start = true;
    return connect_to(&address, client);
}
