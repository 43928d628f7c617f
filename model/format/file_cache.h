/*
 * The per-user cache of stored files: hard links to the copies in earlier recordings. It only saves
 * time and disk, so nothing here is an error, and nothing in it is trusted.
 */
#pragma once

#include "model/mapping.h"

/* The cache's directory, or -1. The others accept -1. */
int file_cache_open(void);
/* Links the entry into a recording. False if there is none with the right content. */
bool file_cache_fetch(int cache, struct file_id id, uint64_t size, int recording);
bool file_cache_add(int cache, struct file_id id, int recording);
/* Bounds the entries that no recording shares any more. */
void file_cache_trim(int cache);
