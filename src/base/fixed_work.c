/*
 * fixed_work.c
 *		Timing the work of a chunk that a smaller chunk would do just the same.
 *
 * Such work is no reason to give a chunk up, and a reason to make the next larger.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/fixed_work.h"

static volatile TimestampTz running_since;	/* 0 unless it is running */
static int64 total_us;

void
fixed_work_reset(void)
{
	running_since = 0;
	total_us = 0;
}

void
fixed_work_begin(void)
{
	running_since = GetCurrentTimestamp();
}

void
fixed_work_end(void)
{
	total_us += GetCurrentTimestamp() - running_since;
	running_since = 0;
}

bool
fixed_work_is_running(void)
{
	return running_since != 0;
}

double
fixed_work_ms(void)
{
	return (double) total_us / 1000;
}
