/* Hands batches of bytes to a background thread, reusing a bounded number of buffers. */
#pragma once

#include "model/bytes.h"
#include "model/error.h"

struct queue;

/* Runs on the background thread, and never again after it fails. */
typedef bool queue_consumer(void *context, struct span batch, struct error *err);

MUST_CHECK bool queue_create(queue_consumer *consume, void *context, struct queue **out,
                             struct error *err);
/* Consumes what is left, and frees the queue. False if anything failed. */
MUST_CHECK bool queue_finish(struct queue *queue, struct error *err);
MUST_CHECK bool queue_ok(struct queue *queue, struct error *err);
/* Stops the queue, as if its consumer had failed. */
void queue_fail(struct queue *queue, const struct error *err);

/* Adds both parts to one batch. Waits if the consumer is too far behind. */
void queue_put(struct queue *queue, struct span head, struct span body);
/* Sends the open batch off without waiting for it to fill. */
void queue_submit(struct queue *queue);
