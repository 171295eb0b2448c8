/*
 * kinds.h
 *		The readers and writers of files, and the step that a load makes of them.
 */
#ifndef STRIDE_FILE_KINDS_H
#define STRIDE_FILE_KINDS_H

#include "writer/writer.h"

extern const ReaderMethods csv_reader_methods;
extern const ReaderMethods fixed_width_reader_methods;
extern const ReaderMethods jsonl_reader_methods;

extern const WriterMethods csv_writer_methods;
extern const WriterMethods jsonl_writer_methods;

/* A chunk step's definition, from the arguments of start_load().  It reads the start of the first file. */
extern Jsonb *load_step(Jsonb *arguments);

#endif							/* STRIDE_FILE_KINDS_H */
