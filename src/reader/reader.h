/*
 * reader.h
 *		What the chunk loop asks of a reader.
 *
 * A reader has a committed position, set by seek() and moved only by
 * advance().  Every read() starts there, so a chunk that rolls back is simply
 * read again.
 *
 * All methods but advance() run in a transaction with a snapshot.  open() runs
 * in a memory context that lasts for the step; the others run in one that
 * lasts for a chunk.  What must be released goes in a reset callback of the
 * first.
 */
#ifndef STRIDE_READER_READER_H
#define STRIDE_READER_READER_H

#include "chunk/buffer.h"

/* More parts than workers even out their shares. */
#define PARTS_PER_WORKER 8

/* What readers and writers are opened with. */
typedef struct ItemEnvironment
{
	Bindings   *params;
	int64		job_id;
	int64		instance_id;
	const char *step_name;
	TimestampTz launched_at;	/* of the instance */
	int64		replay_id;		/* the execution, if it replays skipped items; or 0 */

	/* A definition is being checked: parameters have no values, files need not exist. */
	bool		checking;
} ItemEnvironment;

/* Where an item came from, for the record of a skip. */
typedef struct ItemOrigin
{
	const char *file;
	int64		line_number;	/* 0 if it has none */
	const char *raw_line;
	Jsonb	   *locator;		/* the reader's means to find it again */
} ItemOrigin;

/* What is known of the SQL that a step runs on its items. */
typedef struct WriteSet
{
	List	   *queries;		/* analyzed and rewritten */
	List	   *lookups;		/* OIDs of the tables and partitions that the processor reads */
	bool		is_opaque;		/* it also runs code that we cannot see into */
	bool		cannot_redo;	/* so what that code may write counts as written */
} WriteSet;

typedef struct Reader Reader;
typedef struct Refetch Refetch;

typedef struct ReaderMethods
{
	const char *kind;

	/* Checks the definition and learns the columns.  Reads no items. */
	Reader	   *(*open) (Jsonb *definition, const ItemEnvironment *environment);

	/*
	 * Fixes what the step will read, as the bounds (Jsonb) of one or more parts
	 * for so many workers to share.  They are stored once.  Sets "total".
	 */
	List	   *(*divide) (Reader *reader, int workers);

	/* "position" is a checkpoint within these bounds, or NULL for their start. */
	void		(*seek) (Reader *reader, Jsonb *bounds, Jsonb *position);

	/* Fills the chunk.  It may leave it empty without its being the last. */
	void		(*read) (Reader *reader, Chunk *chunk);

	/*
	 * The position after the first "count" items of the chunk just read.  It
	 * is also asked for after seek(), with an empty chunk that was not read.
	 */
	Jsonb	   *(*checkpoint) (Reader *reader, Chunk *chunk, int count);

	/* The latest checkpoint has committed. */
	void		(*advance) (Reader *reader);

	/* The rest are optional. */

	/* As divide(), for what remains after the committed position.  With fewer than two parts, it reads on. */
	List	   *(*divide_rest) (Reader *reader, int workers);

	/* For an error's context, as in "keys (1) to (1000)".  The chunk has items. */
	char	   *(*describe) (Reader *reader, Chunk *chunk);
	void		(*locate) (Reader *reader, Chunk *chunk, int ordinal, ItemOrigin *origin);

	/* Reads again the items that locate() has described; see refetch.h.  Needs no seek(). */
	void		(*refetch) (Reader *reader, Refetch *refetches, int count, Chunk *chunk);

	/*
	 * Called once the writers are open, and before each commit.  Returns true
	 * if the step turns out to write what this reader reads, and it will read
	 * otherwise from now on; the chunk is then undone and read again.
	 */
	bool		(*guard) (Reader *reader, const WriteSet *writes);
} ReaderMethods;

struct Reader
{
	const ReaderMethods *methods;
	TupleDesc	desc;			/* blessed; NULL if checking cannot tell */
	double		total;			/* estimated number of items; negative if unknown */
	bool		needs_repeatable_read;
	bool		can_forgo_locks;	/* it locks rows of one table, unless the chunk says not to */
	List	   *statements;		/* Statements that show how it reads */
};

extern Reader *reader_open(Jsonb *definition, const ItemEnvironment *environment);
extern bool reader_guard(Reader *reader, const WriteSet *writes);

/* The guard() of a reader that reads through another. */
extern bool reader_guard_source(Reader *reader, Reader *source, const WriteSet *writes);

/* Items are reached by column name, so no two may share one. */
extern void check_distinct_columns(TupleDesc desc, const char *what);

pg_noreturn extern void report_unfit_checkpoint(const char *detail);

/*
 * The bounds of each kind of reader have a member, the mark, that those of no
 * other kind have.  For an input that is one part, that is all they hold.
 */
extern List *undivided_bounds(const char *mark);
extern void check_bounds_mark(Jsonb *bounds, const char *mark);

/* Is it a function or procedure reader, whose SQL may be a bare call or name? */
extern bool reader_calls_routine(Jsonb *definition);

#endif							/* STRIDE_READER_READER_H */
