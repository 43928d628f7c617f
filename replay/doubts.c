#include "replay/doubts.h"

#include <stdlib.h>

#define POISON_BYTES 4

struct doubtful_word {
    uint8_t mask;
    uint8_t values[8];
};

uint8_t doubts_poison_at(vaddr address)
{
    static const uint8_t poison[POISON_BYTES] = {0xd7, 0x9b, 0xe5, 0xa3};
    return poison[address % POISON_BYTES];
}

bool doubts_add(struct doubts *doubts, vaddr address, uint8_t value)
{
    struct doubtful_word *word = map_get(&doubts->words, address / 8);
    if (!word) {
        word = calloc(1, sizeof *word);
        if (!word || !map_put(&doubts->words, address / 8, word)) {
            free(word);
            return false;
        }
    }
    word->mask |= 1U << address % 8;
    word->values[address % 8] = value;
    return true;
}

void doubts_clear(struct doubts *doubts)
{
    map_deinit_values(&doubts->words);
}

bool doubts_copied(const struct doubts *doubts, struct span bytes, size_t index)
{
    if (!doubts_exist(doubts))
        return false;
    size_t phase = 0;
    while (phase < POISON_BYTES && doubts_poison_at(index + phase) != bytes.data[index])
        phase++;
    if (phase == POISON_BYTES)
        return false;

    size_t start = index;
    size_t end = index;
    while (start > 0 && index - start < POISON_BYTES &&
           bytes.data[start - 1] == doubts_poison_at(start - 1 + phase))
        start--;
    while (end < bytes.size && end - index < POISON_BYTES &&
           bytes.data[end] == doubts_poison_at(end + phase))
        end++;
    return end - start >= POISON_BYTES;
}

bool doubts_cover(const struct doubts *doubts, vaddr address, struct span bytes, size_t index)
{
    vaddr at = address + index;
    const struct doubtful_word *word = map_get(&doubts->words, at / 8);
    if (word && word->mask >> at % 8 & 1 && word->values[at % 8] == bytes.data[index])
        return true;
    return doubts_copied(doubts, bytes, index);
}
