/* dataplane/intake/lanes.c - how far each of a feed's lines has got, and how far it lags. */
#include "dataplane/intake/arbiter_parts.h"

#define STRAYS_MAX 4

struct lane *arbiter_find_lane(struct arbiter *arbiter, uint8_t line, struct endpoint to)
{
    if (line == LINE_RECOVERY)
        return &arbiter->lanes[REPLIES];
    uint64_t key = (uint64_t)line << 48 | (uint64_t)to.port << 32 | to.address;
    size_t l = REPLIES + 1;
    while (l < arbiter->lane_count && arbiter->lane_keys[l] != key)
        l++;
    if (l == LANES_MAX)
        return &arbiter->lanes[LANES_MAX - 1];
    if (l == arbiter->lane_count) {
        arbiter->lane_keys[arbiter->lane_count++] = key;
        arbiter->lanes[l].figures = &arbiter->setup.figures->lines[line % LINES_MAX];
    }
    return &arbiter->lanes[l];
}

void lane_time_lag(struct lane *lane, const struct offer *offer)
{
    const struct numbering *numbering = lane->numbering;
    uint64_t top = top_of(numbering);
    if (offer->end == top)
        lane->figures->lag_ns = offer->packet->time - numbering->advanced;
    else if (first_of(offer) < lane->probe)
        lane->figures->lag_ns = offer->packet->time - lane->probe_time;
    lane->probe = offer->end == top ? 0 : top;
    lane->probe_time = numbering->advanced;
}

static void move_lane(struct lane *lane, struct numbering *numbering, const struct offer *offer)
{
    const struct numbering *left = lane->numbering;
    bool is_reset = left && left->ordinal < numbering->ordinal;
    if (is_reset && lane->next < top_of(left))
        line_skipped(lane->figures, lane->next, top_of(left), offer->packet->time);
    bool from_start = (is_reset || !lane->figures->next) && first_of(offer) <= LEAP;
    lane->numbering = numbering;
    lane->next = from_start ? 1 : first_of(offer);
    lane->probe = lane->figures->ended_at = 0;
    lane->figures->numbering = numbering->ordinal;
}

void lane_follow(struct arbiter *arbiter, struct lane *lane, struct numbering *numbering,
                 const struct offer *offer)
{
    if (lane == &arbiter->lanes[REPLIES])
        return;
    if (lane->numbering != numbering) {
        if (lane->numbering && lane->numbering->ordinal > numbering->ordinal &&
            ++lane->strays < STRAYS_MAX)
            return;
        move_lane(lane, numbering, offer);
    }
    lane->strays = 0;
    struct line_figures *figures = lane->figures;
    if (first_of(offer) > lane->next && !offer->envelope.resets)
        line_skipped(figures, lane->next, first_of(offer), offer->packet->time);
    else if (first_of(offer) < lane->next && !is_heartbeat(offer))
        line_caught_up(figures, first_of(offer), offer->end);
    figures->next = lane->next = MAX(lane->next, offer->end);
    if (offer->envelope.ends)
        figures->ended_at = offer->end;
    if (offer->end > top_of(numbering)) {
        numbering->advanced = offer->packet->time;
        figures->lag_ns = 0;
    } else if (!is_heartbeat(offer) && offer->end >= lane->probe) {
        lane_time_lag(lane, offer);
    }
}
