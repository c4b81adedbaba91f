#include "ctl/tickctl/sending.h"

#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "ctl/option.h"

enum { KEY_PCAP = 0x3000 + SEND_TO_PCAP, KEY_MEMIF, KEY_IFACE, KEY_CONNECT, KEY_TO };

static const struct argp_option options[] = {
    {"memif", KEY_MEMIF, "SOCKET", 0, "Send to a plant's memif socket", 0},
    {"iface", KEY_IFACE, "IF", 0, "Send on a network interface", 0},
    {"connect", KEY_CONNECT, "HOST:PORT", 0, "Publish with .u.upd, to tickd or kdb+", 0},
    {"pcap", KEY_PCAP, "FILE", 0, "Write a capture file, with no pacing", 0},
    {"to", KEY_TO, "GROUP:PORT", 0, "Address the packets to this group", 0},
    {"group", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    struct outlet_flags *flags = state->input;
    if (key < KEY_PCAP || key > KEY_TO)
        return ARGP_ERR_UNKNOWN;
    if (key == KEY_TO) {
        flags->to = option_endpoint(state, "--to", text);
        return 0;
    }
    if (flags->target)
        argp_error(state, "give only one of --memif, --iface, --connect and --pcap");
    flags->is_ipc = key == KEY_CONNECT;
    flags->kind = flags->is_ipc ? SEND_TO_INTERFACE : key - KEY_PCAP;
    flags->target = text;
    return 0;
}

const struct argp outlet_argp = {.options = options, .parser = parse_flag};

static volatile sig_atomic_t stopping;

/* The first signal ends the work in good order; a second gives up on waiting. */
static void note_signal(int number)
{
    (void)number;
    if (stopping)
        sender_interrupt();
    stopping = true;
}

void stop_on_signals(void)
{
    struct sigaction action = {.sa_handler = note_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool stop_requested(void)
{
    return stopping;
}

struct pace pace_begin(void)
{
    prctl(PR_SET_TIMERSLACK, NS_PER_US);
    int64_t now = clock_steady_ns();
    return (struct pace){now, now};
}

bool pace_is_early(struct pace *pace, int64_t offset_ns)
{
    if (offset_ns <= pace->now_ns - pace->began_ns)
        return false;
    pace->now_ns = clock_steady_ns();
    return offset_ns > pace->now_ns - pace->began_ns;
}

void pace_wait(struct pace *pace, int64_t offset_ns)
{
    /* What falls due during the shortest sleep goes out together. */
    while (!stopping && pace_is_early(pace, offset_ns))
        clock_sleep_ns(MAX(offset_ns - (pace->now_ns - pace->began_ns), 20 * NS_PER_US));
}
