#include "daemon/config.h"

#include "daemon/engine/log.h"
#include "daemon/setting.h"

#include <ini.h>
#include <inttypes.h>
#include <string.h>

#define YEAR ((int64_t)365 * 24 * 3600)
#define LONGEST_LINE (4 * CONFIG_TEXT_SIZE)

/* The section of everyone's limits, and what begins that of one user's. */
#define USERS "users"
#define ONE_USER "user "
#define CLIENT_KEY "key"
#define EVERYONE (-1)
#define BAD_SYNTAX "expected [section] or key = value"

DEFINE_AUTO(FILE *, fclose)

struct key {
    const char *section, *name, *preset;
    size_t offset, size;
    gpuc_status (*parse)(const char *text, void *value);
    int64_t least, most; /* unless `most` is 0 */
    bool needs_restart;
};

/* A limit that the file gives. */
struct rule {
    int64_t user;
    size_t offset; /* in struct limits */
    int64_t value;
};

#define FIELD(name) .offset = offsetof(struct config, name), sizeof((struct config *)0)->name
#define LIMIT(name) FIELD(default_limits.name)
#define AT_START .needs_restart = true

static const struct key keys[] = {
    {"daemon", "listen", "", FIELD(listen), parse_endpoints, AT_START},
    {"daemon", "group", "", FIELD(group), parse_group, AT_START},
    {"daemon", "admin_group", "", FIELD(admin_group), parse_group},
    {"daemon", "drain", "30", FIELD(drain), parse_count, 0, YEAR},
    {"daemon", "idle_exit", "300", FIELD(idle_exit), parse_count, 0, YEAR},
    {"remote", "key_file", "", FIELD(key_file), parse_path, AT_START},
    {"remote", "lease", "60", FIELD(lease), parse_count, 3, 3600},
    {"devices", "backends", "cuda opencl", FIELD(backends), parse_backends, AT_START},
    {"devices", "streams", "4", FIELD(streams), parse_count, 1, 64, AT_START},
    {"devices", "batch", "64", FIELD(batch), parse_count, 1, MAX_BATCH, AT_START},
    {"devices", "slices", "1", FIELD(slices), parse_count, 0, 1, AT_START},
    {"devices", "opencl_float64", "1", FIELD(opencl_float64), parse_count, 0, 1, AT_START},
    {"memory", "device_limit", "auto", FIELD(device_limit), parse_device_limit, AT_START},
    {"memory", "host_limit", "auto", FIELD(host_limit), parse_device_limit, AT_START},
    {"memory", "slab", "16M", FIELD(slab), parse_size, AT_START},
    {"memory", "shared_limit", "25%", FIELD(shared_limit), parse_amount},
    {"memory", "idle_release", "30", FIELD(idle_release), parse_count, 0, YEAR},
    {"placement", "host", "1", FIELD(place_on_host), parse_count, 0, 1},
    {"placement", "gpu_threshold", "16K", FIELD(gpu_threshold), parse_size},
    {"placement", "accelerator_threshold", "1G", FIELD(accelerator_threshold), parse_size},
    {"cache", "programs", "1024", FIELD(cached_programs), parse_count, 0, INT32_MAX, AT_START},
    {"cache", "kernels", "1024", FIELD(cached_kernels), parse_count, 0, INT32_MAX, AT_START},
    {"cache", "memory", "256M", FIELD(cache_memory), parse_size, AT_START},
    {"cache", "disk", "1G", FIELD(disk_cache), parse_size, AT_START},
    {USERS, "device_memory", "75%", LIMIT(device_memory), parse_amount},
    {USERS, "shared_memory", "25%", LIMIT(shared_memory), parse_amount},
    {USERS, "message_memory", "10%", LIMIT(message_memory), parse_amount},
    {USERS, "program_memory", "10%", LIMIT(program_memory), parse_amount},
    {USERS, "disk", "50%", LIMIT(disk), parse_amount},
    {USERS, "jobs", "65536", LIMIT(jobs), parse_count_limit},
    {USERS, "sessions", "4096", LIMIT(sessions), parse_count_limit},
    {USERS, "job_time", "3600", LIMIT(job_time), parse_count_limit},
    {USERS, "weight", "1", LIMIT(weight), parse_count, 1, 100},
    {USERS, "priority", "normal", LIMIT(priority), parse_priority},
};

static void *field_of(struct config *config, const struct key *key) {
    return (char *)config + key->offset;
}

/* ---- Reading ---- */

static gpuc_status find_key(const char *section, const char *name, const struct key **found) {
    error_set("unknown key");
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (strcasecmp(name, key->name) != 0)
            continue;
        *found = key;
        if (strcasecmp(section, key->section) == 0)
            return GPUC_OK;
        error_set("belongs under [%s]", key->section);
    }
    return GPUC_INVALID;
}

static gpuc_status parse(const struct key *key, const char *text, void *value) {
    TRY(key->parse(text, value));
    const int64_t *number = value;
    if (key->most && (*number < key->least || *number > key->most))
        return FAIL(GPUC_INVALID, "%s is not from %" PRId64 " to %" PRId64, text, key->least,
                    key->most);
    return GPUC_OK;
}

static gpuc_status add_rule(struct config *config, const struct key *key, int64_t user,
                            const char *text) {
    struct rule rule = {user, .offset = key->offset - offsetof(struct config, default_limits)};
    TRY(parse(key, text, &rule.value));
    struct rule *rules = reallocarray(config->rules, config->rule_count + 1, sizeof rule);
    if (!rules)
        return FAIL_NO_MEMORY();
    config->rules = rules;
    rules[config->rule_count++] = rule;
    return GPUC_OK;
}

static gpuc_status add_grant(struct config *config, int64_t user, const char *text) {
    struct grant grant = {.user = (uid_t)user};
    if (user == EVERYONE)
        return FAIL(GPUC_INVALID, "belongs under [" ONE_USER "NAME]");
    if (!key_parse(text, strlen(text), &grant.key))
        return FAIL(GPUC_INVALID,
                    "\"%s\" is not a public key, the %zu hexadecimal digits from 'gpuctl keygen'",
                    text, KEY_DIGITS);
    const struct grant *earlier = config_find_grant(config, &grant.key);
    if (earlier)
        return FAIL(GPUC_INVALID, "it is listed already, for user %u", earlier->user);
    struct grant *grants = reallocarray(config->grants, config->grant_count + 1, sizeof grant);
    if (!grants)
        return FAIL_NO_MEMORY();
    config->grants = grants;
    TRY(find_groups(grant.user, &grant.groups, &grant.group_count));
    grants[config->grant_count++] = grant;
    return GPUC_OK;
}

static gpuc_status set_key(struct config *config, const char *section, const char *name,
                           const char *text) {
    int64_t user = EVERYONE;
    if (strncasecmp(section, ONE_USER, strlen(ONE_USER)) == 0) {
        section += strlen(ONE_USER);
        TRY(parse_user(section + strspn(section, " "), &user));
        section = USERS;
    }
    if (strcasecmp(name, CLIENT_KEY) == 0)
        return add_grant(config, user, text);
    const struct key *key;
    TRY(find_key(section, name, &key));
    return strcmp(key->section, USERS) == 0 ? add_rule(config, key, user, text)
                                            : parse(key, text, field_of(config, key));
}

static int on_key(void *config, const char *section, const char *name, const char *text) {
    bool is_set = set_key(config, section, name, text) == GPUC_OK;
    if (is_set)
        error_set(BAD_SYNTAX); /* if inih finds the next mistake */
    return is_set || FAIL_WITHIN(false, "%s", name);
}

static gpuc_status read_file(const char *path, struct config *config) {
    ini_allow_multiline = false; /* so that keys may be indented */
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = ";#";
    ini_max_line = LONGEST_LINE;
    error_set(BAD_SYNTAX);
    AUTO(fclose) FILE *file = fopen(path, "re");
    int line = file ? ini_parse_file(file, on_key, config) : -1;
    if (line < 0 || ferror(file))
        return FAIL_ERRNO(GPUC_INVALID, "%s", path);
    return line > 0 ? FAIL_WITHIN(GPUC_INVALID, "%s:%d", path, line) : GPUC_OK;
}

gpuc_status config_read(const char *path, struct config *config) {
    __attribute__((cleanup(config_done))) struct config read = {0};
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        TRY(parse(key, key->preset, field_of(&read, key)));
    if (*path)
        TRY(read_file(path, &read));
    *config = read;
    read = (struct config){0};
    return GPUC_OK;
}

void config_done(struct config *config) {
    free(TAKE(config->rules));
    config->rule_count = 0;
    while (config->grant_count > 0)
        free(config->grants[--config->grant_count].groups);
    free(TAKE(config->grants));
}

/* ---- Using ---- */

void config_replace(struct config *config, struct config *fresh) {
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        void *old = field_of(config, key), *new = field_of(fresh, key);
        if (!key->needs_restart || memcmp(old, new, key->size) == 0)
            continue;
        log_warning("[%s] %s changes only when the daemon is restarted", key->section, key->name);
        memcpy(new, old, key->size);
    }
    config_done(config);
    *config = *fresh;
    *fresh = (struct config){0};
}

void config_print_defaults(FILE *file) {
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (key == keys || strcmp(key->section, key[-1].section) != 0)
            fprintf(file, "%s[%s]\n", key == keys ? "" : "\n", key->section);
        fprintf(file, "%s =%s%s\n", key->name, *key->preset ? " " : "", key->preset);
    }
}

static void apply_rules(const struct config *config, int64_t user, struct limits *limits) {
    for (size_t i = 0; i < config->rule_count; i++)
        if (config->rules[i].user == user)
            *(int64_t *)((char *)limits + config->rules[i].offset) = config->rules[i].value;
}

const struct grant *config_find_grant(const struct config *config, const struct curve_key *key) {
    for (size_t i = 0; i < config->grant_count; i++)
        if (memcmp(&config->grants[i].key, key, sizeof *key) == 0)
            return &config->grants[i];
    return NULL;
}

struct limits config_limits(const struct config *config, uid_t user) {
    struct limits limits = config->default_limits;
    if (user == geteuid())
        limits.device_memory = limits.shared_memory = limits.message_memory =
            limits.program_memory = limits.disk = limits.jobs = limits.sessions = UNLIMITED;
    apply_rules(config, EVERYONE, &limits);
    apply_rules(config, user, &limits);
    return limits;
}
