#include "tests/support/report.h"

json_t *report_parse(char *text) {
    json_error_t error;
    json_t *report = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    REQUIRE(report, "the report is not JSON: %s", error.text);
    free(text);
    return report;
}

json_t *report_at(json_t *report, const char *path) {
    for (const char *key = path; *key; key += *key == '.') {
        size_t length = strcspn(key, ".");
        report = json_is_array(report) ? json_array_get(report, strtoul(key, NULL, 10))
                                       : json_object_getn(report, key, length);
        REQUIRE(report, "the report lacks %s", path);
        key += length;
    }
    return report;
}

int64_t report_number(json_t *report, const char *path) {
    json_t *value = report_at(report, path);
    REQUIRE(json_is_integer(value), "%s is not an integer", path);
    return json_integer_value(value);
}

const char *report_text(json_t *report, const char *path) {
    const char *text = json_string_value(report_at(report, path));
    REQUIRE(text, "%s is not a string", path);
    return text;
}

json_t *daemon_report(gpuc_client *session) {
    char *text;
    ASSERT_OK(gpuc_daemon_status(session, &text));
    return report_parse(text);
}

json_t *device_report(gpuc_client *session, const char *device) {
    AUTO(json_decref) json_t *report = daemon_report(session);
    json_t *devices = report_at(report, "devices");
    for (size_t i = 0;; i++) {
        json_t *entry = json_array_get(devices, i);
        REQUIRE(entry, "the report lacks device %s", device);
        if (strcmp(report_text(entry, "name"), device) == 0)
            return json_incref(entry);
    }
}

int64_t counter(gpuc_client *session, const char *path) {
    AUTO(json_decref) json_t *report = daemon_report(session);
    return report_number(report, path);
}

int64_t device_counter(gpuc_client *session, const char *device, const char *path) {
    AUTO(json_decref) json_t *report = device_report(session, device);
    return report_number(report, path);
}
