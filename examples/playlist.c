/*
 * A memory corruption whose crash is far from its cause: one long title overflows into the link
 * beside it, and the program dies much later, in code that is correct.
 *
 *     gcc -g -o playlist playlist.c
 *     yore record -o run ./playlist < playlist.txt
 *     yore replay run
 */
#include <stdio.h>
#include <stdlib.h>

struct song {
    char title[24];
    struct song *next;
    int seconds;
};

static struct song *add_song(struct song *list, int seconds)
{
    struct song *song = calloc(1, sizeof *song);
    song->next = list;
    song->seconds = seconds;
    return song;
}

static void set_title(struct song *song, const char *title)
{
    for (int i = 0; title[i]; i++)
        song->title[i] = title[i];
}

static int total_seconds(const struct song *song)
{
    int total = song->seconds;
    while (song->next) {
        total += song->next->seconds;
        song = song->next;
    }
    return total;
}

int main(void)
{
    struct song *list = NULL;
    int seconds;
    char title[100];
    while (scanf("%d %99[^\n]", &seconds, title) == 2) {
        list = add_song(list, seconds);
        set_title(list, title);
    }
    printf("%d seconds in all\n", list ? total_seconds(list) : 0);
    return 0;
}
