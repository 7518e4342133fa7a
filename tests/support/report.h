/* Reading the daemon's JSON reports. A path is keys and positions joined by dots: "steps.0.kind".
 */
#pragma once

#include "tests/support/assert.h"

#include <jansson.h>

DEFINE_AUTO(json_t *, json_decref)

/* Takes `text`. */
json_t *report_parse(char *text);
/* Each fails the test if the path leads nowhere. */
json_t *report_at(json_t *report, const char *path);
int64_t report_number(json_t *report, const char *path);
const char *report_text(json_t *report, const char *path);

json_t *daemon_report(gpuc_client *session);
/* The part of that report about one device. */
json_t *device_report(gpuc_client *session, const char *device);
int64_t counter(gpuc_client *session, const char *path);
int64_t device_counter(gpuc_client *session, const char *device, const char *path);
