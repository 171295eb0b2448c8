/*
 * options.h
 *		The arguments that readers and writers of files share.
 */
#ifndef STRIDE_FILE_OPTIONS_H
#define STRIDE_FILE_OPTIONS_H

#include "utils/jsonb.h"

#include "compat.h"
#include "file/splitter.h"

extern void read_dialect_options(Dialect *dialect, Jsonb *definition);

/* "requirement" completes the sentence, as in "must be positive". */
pg_noreturn extern void report_invalid_option(const char *name, const char *requirement);

#endif							/* STRIDE_FILE_OPTIONS_H */
