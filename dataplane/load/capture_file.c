#include "dataplane/load/capture_file.h"

#include <glib.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>

#include "base/clock.h"
#include "dataplane/feeds/itch.h"
#include "dataplane/feeds/itch_file.h"

struct capture_file {
    struct input *input;
    pcap_t *pcap; /* NULL for a bare payload or an ITCH file. */
    struct itch_file *itch;
    int32_t date;    /* Of an ITCH file, or null. */
    bool has_peeked; /* At the next packet, and this is what pcap_next_ex() gave. */
    int status;
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    enum link_type link;
    uint64_t packets;
    struct error read_failure;
    char buffer[64 * KIB];
};

static bool has_pcap_magic(const struct input *input)
{
    static const uint32_t magics[] = {0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34, 0x0a0d0d0a};
    size_t size;
    const uint8_t *head = input_head(input, &size);
    for (size_t m = 0; size >= 4 && m < COUNT_OF(magics); m++)
        if (load_u32(head) == magics[m] || load_be32(head) == magics[m])
            return true;
    return false;
}

bool is_capture(const struct input *input)
{
    size_t size;
    const uint8_t *head = input_head(input, &size);
    return has_pcap_magic(input) || is_itch_file(input) ||
           (size < INPUT_PEEK_MAX && protocol_recognise(head, size));
}

static ssize_t read_input(void *cookie, char *buffer, size_t size)
{
    struct capture_file *file = cookie;
    return input_read(file->input, buffer, size, &file->read_failure);
}

static bool open_pcap(struct capture_file *file, struct error *err)
{
    char cause[PCAP_ERRBUF_SIZE];
    FILE *stream = fopencookie(file, "r", (cookie_io_functions_t){.read = read_input});
    setvbuf(stream, file->buffer, _IOFBF, sizeof file->buffer);
    __fsetlocking(stream, FSETLOCKING_BYCALLER);
    file->pcap =
        pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO, cause);
    if (!file->pcap) {
        fclose(stream);
        return error_set(err, "%s is not a pcap or pcapng file that can be read: %s",
                         input_path(file->input), cause);
    }
    int link = pcap_datalink(file->pcap);
    file->link = link == DLT_RAW || link == DLT_IPV4 ? LINK_RAW_IP : (enum link_type)link;
    return file->link == LINK_ETHERNET || file->link == LINK_COOKED ||
           file->link == LINK_COOKED_2 || file->link == LINK_RAW_IP ||
           error_set(err, "%s holds frames of type %s; capture Ethernet or Linux cooked frames",
                     input_path(file->input), pcap_datalink_val_to_description_or_dlt(link));
}

struct capture_file *capture_file_open(struct input *input, struct error *err)
{
    struct capture_file *file = g_new0(struct capture_file, 1);
    file->input = input;
    file->date = itch_date_in_name(input_path(input));
    if (!has_pcap_magic(input) && is_itch_file(input))
        file->itch = itch_file_new(input);
    if (input_verify(input, err) &&
        ((is_capture(input) && !has_pcap_magic(input)) || open_pcap(file, err)))
        return file;
    capture_file_close(file);
    return NULL;
}

struct capture_file *capture_file_glance(struct input *input)
{
    struct capture_file *file = g_new0(struct capture_file, 1);
    file->input = input;
    if (has_pcap_magic(input) && open_pcap(file, &(struct error){0}))
        return file;
    capture_file_close(file);
    return NULL;
}

void capture_file_close(struct capture_file *file)
{
    if (file && file->pcap)
        pcap_close(file->pcap);
    if (file)
        g_free(file->itch);
    g_free(file);
}

static void peek(struct capture_file *file)
{
    if (!file->has_peeked)
        file->status = pcap_next_ex(file->pcap, &file->header, &file->bytes);
    file->has_peeked = true;
}

/* Whether it has no capture times to go by, and then whether it begins with ITCH. */
static bool is_untimed(struct capture_file *file, bool *is_itch)
{
    size_t size;
    const uint8_t *head = input_head(file->input, &size);
    *is_itch = file->itch || (!file->pcap && itch_protocol.recognise(head, size));
    if (!file->pcap)
        return true;
    peek(file);
    if (file->status != 1 || file->header->ts.tv_sec >= UNIX_SECONDS_AT_2000)
        return false;
    struct datagram datagram;
    *is_itch = packet_parse(&(struct packet){file->bytes, file->header->caplen, file->link, 0},
                            &datagram) == NOT_FOREIGN &&
               itch_protocol.recognise(datagram.payload, datagram.size);
    return true;
}

bool capture_file_date(struct capture_file *file, int32_t given, int32_t *date, struct error *err)
{
    bool is_itch = false;
    *date = file->date = given == NULL_INT && is_untimed(file, &is_itch) ? file->date : given;
    return *date != NULL_INT || !is_itch ||
           error_set(err, "%s has times of day, and no date in its name; give the date with --date",
                     input_path(file->input));
}

bool capture_file_next(struct capture_file *file, struct packet *packet, struct error *cut)
{
    *cut->text = 0;
    if (file->itch)
        return itch_file_next(file->itch, file->date, packet, cut);
    if (!file->pcap) {
        size_t size;
        const uint8_t *head = input_head(file->input, &size);
        *packet = (struct packet){head, size, LINK_NONE, clock_now()};
        return !file->packets++;
    }
    peek(file);
    file->has_peeked = false;
    const struct pcap_pkthdr *header = file->header;
    if (file->status == 1) {
        int64_t seconds = CLAMP(header->ts.tv_sec, 0, UINT32_MAX) - UNIX_SECONDS_AT_2000;
        *packet = (struct packet){file->bytes, header->caplen, file->link,
                                  seconds * NS_PER_SECOND + header->ts.tv_usec};
        file->packets++;
        return true;
    }
    if (file->status != PCAP_ERROR_BREAK)
        error_set(cut, "%s is cut short after packet %" PRIu64 ": %s", input_path(file->input),
                  file->packets,
                  *file->read_failure.text ? file->read_failure.text : pcap_geterr(file->pcap));
    return false;
}
