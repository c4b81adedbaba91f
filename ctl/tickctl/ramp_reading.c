#include "ctl/tickctl/ramp_reading.h"

#include <sys/socket.h>
#include <unistd.h>

#include "ctl/metrics/figures.h"
#include "dataplane/net/memif_relay.h"

#define LOCK_FILE "/run/lock"

static int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void add_lag(struct reading *reading, const json_t *lag)
{
    const json_t *buckets = json_object_get(lag, "buckets");
    reading->batches += number_at(lag, "count");
    reading->lag_sum_ns += number_at(lag, "sumNs");
    for (size_t k = 0; k < STATUS_BUCKETS; k++)
        reading->lag_buckets[k] += k < json_array_size(buckets)
                                       ? json_integer_value(json_array_get(buckets, k))
                                       : number_at(lag, "count");
}

bool reading_take(const char *directory, struct reading *reading, struct error *err)
{
    json_auto_t *status = status_fetch(directory, STATUS_NO_TRENDS, err);
    if (!status)
        return false;
    *reading = (struct reading){
        .feed_packets = status_sum(status, "feeds", "packets"),
        .missed = status_sum(status, "ports", "missed"),
        .messages = status_sum(status, "feeds", "received"),
        .duplicates = status_sum(status, "feeds", "duplicate"),
        .position = number_at(status, "position"),
        .durable = number_at(status, "durablePosition"),
        .shard_lag_bytes = status_sum(status, "shards", "lagBytes"),
        .ring_bytes =
            number_at(json_object_get(json_object_get(status, "memory"), "ring"), "bytes"),
    };
    reading->packets = reading->feed_packets;
    const json_t *ports = json_object_get(status, "ports"),
                 *shards = json_object_get(status, "shards");
    for (size_t p = 0; p < json_array_size(ports); p++) {
        const json_t *foreign = json_object_get(json_array_get(ports, p), "foreign");
        reading->packets += number_at(foreign, foreign_names[FOREIGN_NO_FEED]) +
                            number_at(foreign, foreign_names[FOREIGN_SENDER]);
    }
    for (size_t s = 0; s < json_array_size(shards); s++) {
        const json_t *tables = json_object_get(json_array_get(shards, s), "tables");
        for (size_t t = 0; t < json_array_size(tables); t++)
            add_lag(reading, json_object_get(json_array_get(tables, t), "lag"));
    }
    return true;
}

static json_int_t lag_bound(const struct reading *before, const struct reading *after, double share)
{
    size_t k = 0;
    while (k + 1 < STATUS_BUCKETS && after->lag_buckets[k] - before->lag_buckets[k] <
                                         share * (after->batches - before->batches))
        k++;
    return STATUS_BUCKET_LEAST_NS << k;
}

json_t *reading_lag(const struct reading *before, const struct reading *after)
{
    int64_t batches = after->batches - before->batches;
    if (batches <= 0)
        return json_null();
    return json_pack("{sI sI sI}", "meanNs",
                     (json_int_t)((after->lag_sum_ns - before->lag_sum_ns) / batches), "p95UnderNs",
                     lag_bound(before, after, 0.95), "worstUnderNs", lag_bound(before, after, 1));
}

/* The process that listens there holds its directory's lock open. */
char *plant_behind_socket(const char *path, struct error *err)
{
    int fd = memif_socket(path, false, err);
    if (fd < 0)
        return NULL;
    struct ucred server = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){sizeof server});
    close(fd);
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", server.pid);
    g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);
    for (const char *name; files && (name = g_dir_read_name(files));) {
        g_autofree char *link = g_build_filename(folder, name, NULL),
                        *file = g_file_read_link(link, NULL);
        if (file && g_str_has_suffix(file, LOCK_FILE))
            return g_strndup(file, strlen(file) - strlen(LOCK_FILE));
    }
    error_set(err, "cannot tell which plant serves %s; give its directory with --db", path);
    return NULL;
}
