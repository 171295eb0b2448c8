/*
 * file_plan.h
 *		Dividing a reader's files into parts.
 */
#ifndef STRIDE_FILE_FILE_PLAN_H
#define STRIDE_FILE_FILE_PLAN_H

#include "file/file_reader.h"

extern List *file_plan_divide(Reader *base, int workers);

/* The Segments in one of the bounds that it returned. */
extern List *file_plan_segments(const FileReader *reader, Jsonb *bounds);

#endif							/* STRIDE_FILE_FILE_PLAN_H */
