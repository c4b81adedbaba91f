/* The ring's hand-over (tp/journal/ring.c, tp/journal/cursor.c, tp/journal/journal.c), for spin: two RX cores append, the
 * journal's thread makes frames durable, and a reader that nobody waits for copies them out.
 * Each statement is one load or store, in program order, as the acquires and releases ensure. */

#define SLOTS 2
#define FRAMES 5
#define slot(position) ((position) % SLOTS)

/* Each holds its frame's position plus one. A frame's body is written in two halves. */
byte stamp[SLOTS], first[SLOTS], second[SLOTS];
byte reserved, durable;

active [2] proctype append()
{
    byte limit, position;
    do
    :: reserved == FRAMES -> break
    :: else ->
        limit = durable + SLOTS;
#ifdef WITHOUT_WAITING_FOR_THE_DISK
        limit = FRAMES;
#endif
        if
        :: atomic { reserved < limit && reserved < FRAMES -> position = reserved; reserved++ };
            first[slot(position)] = position + 1;
            second[slot(position)] = position + 1;
            stamp[slot(position)] = position + 1
        :: else -> durable + SLOTS > reserved || reserved == FRAMES
        fi
    od
}

/* It must end, with every frame whole on the disk and in order. */
active proctype flush()
{
    do
    :: durable == FRAMES -> break
    :: durable < reserved && stamp[slot(durable)] == durable + 1 ->
        assert(first[slot(durable)] == durable + 1);
        assert(second[slot(durable)] == durable + 1);
        durable++
    od
}

active proctype follow()
{
    byte position, one, other;
    do
    :: position == FRAMES -> break
    :: position < reserved && stamp[slot(position)] == position + 1 ->
        one = first[slot(position)];
        other = second[slot(position)];
        if
#ifndef WITHOUT_LOOKING_AGAIN
        :: reserved > position + SLOTS -> skip
#endif
        :: else ->
            assert(one == position + 1 && other == position + 1);
            position++
        fi
    :: reserved > position + SLOTS -> /* Lapped, so the files must have it. */
        assert(durable > position);
        position++
    od
}
