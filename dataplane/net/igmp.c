#include "dataplane/net/igmp.h"

#include <glib.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "base/clock.h"

#define FRAMES_PER_STEP 16
#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define REFRESH_NS (60 * NS_PER_SECOND)
#define ANSWER_WITHIN_NS (100 * NS_PER_MS)
#define OLDER_QUERIER_NS (260 * NS_PER_SECOND)
#define ROBUSTNESS 2 /* How often a change is sent. */

#define ALL_ROUTERS 0xe0000002
#define ALL_V3_ROUTERS 0xe0000016
#define IP_HEADER 24 /* With Router Alert. */
#define MESSAGE 8    /* All of a v2 message, or what precedes a v3 report's records. */
#define RECORD_MAX 12

enum { QUERY = 0x11, V1_REPORT = 0x12, V2_REPORT = 0x16, V2_LEAVE = 0x17, V3_REPORT = 0x22 };
enum { IS_INCLUDE = 1, IS_EXCLUDE, TO_INCLUDE, TO_EXCLUDE, ALLOW, BLOCK };

/* Each source has its own, and so its own record in a report: routers add them up. */
struct entry {
    struct membership membership;
    bool leaving;
    int changes_left;
    int64_t due_ns, pause_ns;
};

struct older_querier {
    int version;
    int64_t until_ns;
};

struct igmp {
    const struct station *station;
    int version;
    GArray *entries;                  /* In the order of memberships. */
    int64_t due_ns;                   /* None is due earlier. */
    struct older_querier older[4096]; /* By VLAN. */
};

struct report {
    uint16_t vlan, records;
    size_t size;
    uint8_t bytes[SAID_MAX - 18 - IP_HEADER];
};

static int compare_groups(const void *left, const void *right)
{
    const struct membership *a = left, *b = right;
    return a->vlan != b->vlan ? a->vlan - b->vlan : (a->group > b->group) - (a->group < b->group);
}

static int compare(const void *left, const void *right)
{
    const struct membership *a = left, *b = right;
    return compare_groups(a, b) ?: (a->sender > b->sender) - (a->sender < b->sender);
}

size_t memberships_reduce(struct membership *list, size_t count)
{
    if (count)
        qsort(list, count, sizeof *list, compare);
    size_t kept = 0;
    for (size_t m = 0; m < count; m++)
        if (!kept || compare_groups(&list[kept - 1], &list[m]) ||
            (list[kept - 1].sender && list[kept - 1].sender != list[m].sender))
            list[kept++] = list[m];
    return kept;
}

struct igmp *igmp_new(const struct station *station, int version)
{
    struct igmp *igmp = g_new0(struct igmp, 1);
    igmp->station = station;
    igmp->version = version;
    igmp->entries = g_array_new(false, false, sizeof(struct entry));
    return igmp;
}

void igmp_free(struct igmp *igmp)
{
    if (igmp)
        g_array_unref(igmp->entries);
    g_free(igmp);
}

#define FOR_EACH_ENTRY(each, igmp)                                                           \
    for (struct entry *each = (void *)(igmp)->entries->data;                                 \
         each && each < &g_array_index((igmp)->entries, struct entry, (igmp)->entries->len); \
         each++)

static struct entry change(struct membership membership, bool leaving, int64_t now_ns)
{
    return (struct entry){membership, leaving, ROBUSTNESS, now_ns, FIRST_PAUSE_NS};
}

static int version_on(const struct igmp *igmp, uint16_t vlan, int64_t now_ns)
{
    const struct older_querier *older = &igmp->older[vlan];
    return now_ns < older->until_ns ? MIN(older->version, igmp->version) : igmp->version;
}

void igmp_set(struct igmp *igmp, const struct membership *list, size_t count, int64_t now_ns)
{
    GArray *next = g_array_new(false, false, sizeof(struct entry));
    for (size_t m = 0; m < count; m++) {
        struct entry entry = change(list[m], false, now_ns);
        g_array_append_val(next, entry);
    }
    FOR_EACH_ENTRY (old, igmp) {
        const struct membership *was = &old->membership;
        const struct membership *same =
            count ? bsearch(was, list, count, sizeof *list, compare) : NULL;
        const struct membership *kin =
            count ? bsearch(was, list, count, sizeof *list, compare_groups) : NULL;
        if (same && !old->leaving)
            g_array_index(next, struct entry, same - list) = *old;
        /* A leave must not take away what is still wanted. */
        if (same || (kin && (!kin->sender || version_on(igmp, was->vlan, now_ns) < 3)))
            continue;
        struct entry entry = old->leaving ? *old : change(*was, true, now_ns);
        g_array_append_val(next, entry);
    }
    g_array_sort(next, compare);
    g_array_unref(igmp->entries);
    igmp->entries = next;
    igmp->due_ns = now_ns;
}

void igmp_rejoin(struct igmp *igmp, int64_t now_ns)
{
    FOR_EACH_ENTRY (entry, igmp)
        *entry = change(entry->membership, entry->leaving, now_ns);
    igmp->due_ns = now_ns;
}

static size_t header_size(const uint8_t *ip)
{
    return (size_t)(ip[0] & 0xf) * 4;
}

bool igmp_is_query(const uint8_t frame[HEARD_SIZE])
{
    uint16_t vlan;
    const uint8_t *ip = heard_payload(frame, ETHERTYPE_IPV4, &vlan);
    return ip && ip[9] == IPPROTO_IGMP && header_size(ip) >= 20 && ip[header_size(ip)] == QUERY;
}

/* A v3 code from 128 on is a float, for a time that is longer still than its face value. */
static int64_t answer_delay(uint8_t tenths)
{
    return g_random_double() * MIN(tenths * (NS_PER_SECOND / 10) / 4, ANSWER_WITHIN_NS);
}

bool igmp_hear(struct igmp *igmp, const uint8_t frame[HEARD_SIZE], int64_t now_ns)
{
    uint16_t vlan;
    const uint8_t *ip = heard_payload(frame, ETHERTYPE_IPV4, &vlan);
    if (!ip || !igmp_is_query(frame))
        return false;
    const uint8_t *query = ip + header_size(ip);
    ptrdiff_t size = load_be16(ip + 2) - (query - ip);
    bool whole = size <= frame + HEARD_SIZE - query;
    if ((size != MESSAGE && size < MESSAGE + 4) || (whole && internet_checksum(query, size)))
        return false;
    if (size == MESSAGE)
        igmp->older[vlan] = (struct older_querier){query[1] ? 2 : 1, now_ns + OLDER_QUERIER_NS};

    /* A query about some sources is answered with all of ours, which tells no lie. */
    uint32_t group = load_be32(query + 4);
    int64_t due_ns = now_ns + answer_delay(query[1]);
    FOR_EACH_ENTRY (entry, igmp) {
        if (entry->leaving || entry->membership.vlan != vlan ||
            (group && entry->membership.group != group))
            continue;
        entry->due_ns = MIN(entry->due_ns, due_ns);
        entry->pause_ns = REFRESH_NS;
    }
    igmp->due_ns = MIN(igmp->due_ns, due_ns);
    return true;
}

static void send_message(const struct igmp *igmp, uint16_t vlan, uint32_t to,
                         const uint8_t *message, size_t size)
{
    uint8_t frame[SAID_MAX] = {0}, mac[6];
    group_mac_address(to, mac);
    uint8_t *ip = station_header(igmp->station, frame, mac, vlan, ETHERTYPE_IPV4);
    ip[0] = 0x40 | IP_HEADER / 4;
    ip[1] = 0xc0; /* Internetwork control. */
    store_be16(ip + 2, IP_HEADER + size);
    store_be16(ip + 6, 0x4000);
    ip[8] = 1;
    ip[9] = IPPROTO_IGMP;
    store_be32(ip + 12, igmp->station->address);
    store_be32(ip + 16, to);
    store_be32(ip + 20, 0x94040000);
    store_be16(ip + 10, internet_checksum(ip, IP_HEADER));
    memcpy(ip + IP_HEADER, message, size);
    store_be16(ip + IP_HEADER + 2, internet_checksum(message, size));
    station_send(igmp->station, frame, ip + IP_HEADER + size);
}

/* These three give the number of frames sent. */
static size_t send_older(const struct igmp *igmp, const struct entry *entry, int version)
{
    if (entry->leaving && version == 1)
        return 0;
    uint8_t message[MESSAGE] = {entry->leaving ? V2_LEAVE : version == 1 ? V1_REPORT : V2_REPORT};
    store_be32(message + 4, entry->membership.group);
    send_message(igmp, entry->membership.vlan,
                 entry->leaving ? ALL_ROUTERS : entry->membership.group, message, sizeof message);
    return 1;
}

static size_t send_report(const struct igmp *igmp, struct report *report)
{
    if (!report->records)
        return 0;
    report->bytes[0] = V3_REPORT;
    store_be16(report->bytes + 6, report->records);
    send_message(igmp, report->vlan, ALL_V3_ROUTERS, report->bytes, MESSAGE + report->size);
    report->size = report->records = 0;
    return 1;
}

static size_t add_record(const struct igmp *igmp, struct report *report, const struct entry *entry)
{
    const struct membership *membership = &entry->membership;
    bool full = MESSAGE + report->size + RECORD_MAX > sizeof report->bytes;
    size_t sent = full || report->vlan != membership->vlan ? send_report(igmp, report) : 0;
    bool any = !membership->sender;
    uint8_t *record = report->bytes + MESSAGE + report->size;
    record[0] = entry->leaving        ? (any ? TO_INCLUDE : BLOCK)
                : entry->changes_left ? (any ? TO_EXCLUDE : ALLOW)
                                      : (any ? IS_EXCLUDE : IS_INCLUDE);
    record[1] = 0;
    store_be16(record + 2, !any);
    store_be32(record + 4, membership->group);
    store_be32(record + 8, membership->sender);
    report->size += any ? RECORD_MAX - 4 : RECORD_MAX;
    report->records++;
    report->vlan = membership->vlan;
    return sent;
}

size_t igmp_step(struct igmp *igmp, int64_t now_ns)
{
    if (now_ns < igmp->due_ns)
        return 0;
    igmp->due_ns = INT64_MAX;
    struct report report = {0};
    size_t sent = 0, kept = 0;
    FOR_EACH_ENTRY (entry, igmp) {
        if (entry->due_ns <= now_ns && sent < FRAMES_PER_STEP) {
            int version = version_on(igmp, entry->membership.vlan, now_ns);
            sent +=
                version < 3 ? send_older(igmp, entry, version) : add_record(igmp, &report, entry);
            entry->changes_left -= entry->changes_left > 0;
            entry->due_ns = now_ns + (entry->changes_left ? FIRST_PAUSE_NS : entry->pause_ns);
            entry->pause_ns = MIN(2 * entry->pause_ns, REFRESH_NS);
        }
        if (entry->leaving && !entry->changes_left)
            continue;
        igmp->due_ns = MIN(igmp->due_ns, entry->due_ns);
        g_array_index(igmp->entries, struct entry, kept++) = *entry;
    }
    g_array_set_size(igmp->entries, kept);
    return sent + send_report(igmp, &report);
}
