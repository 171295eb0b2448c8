/*
 * file_writer.h
 *		The common part of writers of files.
 */
#ifndef STRIDE_FILE_FILE_WRITER_H
#define STRIDE_FILE_FILE_WRITER_H

#include "lib/stringinfo.h"

#include "file/encoding.h"
#include "file/output_files.h"
#include "writer/writer.h"

typedef struct FileWriter FileWriter;

/* These append text in the server's encoding, without a line end. */
typedef struct LineFormat
{
	void		(*append_item) (FileWriter *writer, StringInfo out, const ChunkItem *item);

	/* A header's or footer's template, with values that cannot break out of it. */
	void		(*append_template) (FileWriter *writer, StringInfo out, const char *template,
									const Bindings *values);
} LineFormat;

struct FileWriter
{
	Writer		base;
	const LineFormat *format;
	TupleDesc	desc;
	const char *column_header;	/* set by the format, or NULL */

	Encoding   *encoding;
	bool		converts;
	StringInfoData mark;		/* of byte order; may be empty */
	const char *line_end;
	const char *header_text;
	const char *footer;
	const Bindings *params;
	int64		items_per_file;
	uint32		signature;		/* of all that shapes the output */
	uint32		own_token;

	OutputFiles output;
	StringInfoData lines;		/* not yet in the files */
	int64		items;			/* in both */

	/* What an undone write goes back to. */
	OutputPosition kept_position;
	int64		kept_items;

	MemoryContext item_context;
};

/* "writer" is zeroed. */
extern void file_writer_init(FileWriter *writer, const LineFormat *format, Jsonb *definition,
							 const ItemEnvironment *environment, TupleDesc items);
extern void file_writer_abandon(Jsonb *definition, const ItemEnvironment *environment, Jsonb *position);

/*
 * Makes sure that no partition writes over another's file.  "partitions" are
 * objects (Jsonb) with values for the last columns of "params".
 */
extern void check_distinct_paths(List *templates, Bindings *params, List *partitions);

#endif							/* STRIDE_FILE_FILE_WRITER_H */
