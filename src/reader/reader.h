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
#include "effects/footprint.h"

/* More parts than workers even out their shares. */
#define PARTS_PER_WORKER 8

/* What readers and writers are opened with. */
typedef struct ItemEnvironment
{
	Bindings   *params;
	int64		job_id;
	int64		instance_id;
	const char *step_name;
	int64		step_id;		/* of the attempt, or 0 */
	TimestampTz launched_at;	/* of the instance */
	int64		replay_id;		/* the execution, if it replays skipped items; or 0 */

	/* A definition is being checked: parameters have no values, files need not exist. */
	bool		checking;

	Footprint  *footprint;
	Jsonb	   *bounds;			/* of some part of the step, if it has been divided; they say in which way */
	struct ListTally *list_tally;	/* set in a dry run, which stores only the start of a list */

	/* These are set once the writers are open. */
	Query	   *processor;		/* rewritten; NULL if there is none */
	List	   *writers;		/* their rewritten queries; NIL unless those show all that they do with the items */
	int			workers;		/* that its rows are to be divided among */
	bool		has_workers;	/* several, whether on its rows or on partitions */
	bool		needs_order;	/* the order of the items shows in the result */
	bool		cannot_redo;	/* a chunk has effects that no rollback undoes */
} ItemEnvironment;

/* Where a chunk cannot be done again, what its code may write counts as written. */
static inline bool
assumes_unseen_writes(const ItemEnvironment *environment)
{
	return environment->cannot_redo && environment->footprint->calls_unknown_code;
}

/* Where an item came from, for the record of a skip. */
typedef struct ItemOrigin
{
	const char *file;
	int64		line_number;	/* 0 if it has none */
	const char *raw_line;
	Jsonb	   *locator;		/* the reader's means to find it again */
} ItemOrigin;

/* What holds a reader up, for the progress view. */
typedef struct ChunkWait
{
	const char *what;
	int			pid;			/* of the process, or 0 */
	int			milliseconds;	/* until it is worth asking again */
} ChunkWait;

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

	/*
	 * After a chunk that was early, in a transaction of its own: looks at what it
	 * waits for.  For a reader that has this, divide() also runs at read committed.
	 */
	ChunkWait	(*poll) (Reader *reader);

	/* For an error's context, as in "keys (1) to (1000)".  The chunk has items. */
	char	   *(*describe) (Reader *reader, Chunk *chunk);
	void		(*locate) (Reader *reader, Chunk *chunk, int ordinal, ItemOrigin *origin);

	/* Reads again the items that locate() has described; see refetch.h.  Needs no seek(). */
	void		(*refetch) (Reader *reader, Refetch *refetches, int count, Chunk *chunk);

	/*
	 * Called once the footprint has what the step writes.  Returns the reader to
	 * go on with.  A reader that has this needs only open() besides.
	 */
	Reader	   *(*arrange) (Reader *reader, const ItemEnvironment *environment);

	/* The keys of the rows that a version of its SQL selects; NULL if they cannot be named. */
	SelectStmt *(*select_row_names) (Reader *reader, const char *sql);
} ReaderMethods;

struct Reader
{
	const ReaderMethods *methods;
	TupleDesc	desc;			/* blessed; NULL if checking cannot tell */
	double		total;			/* estimated number of items; negative if unknown */
	List	   *statements;		/* Statements that show how it reads */
	const char *way;			/* a sentence that says so, or NULL */

	/* What it reads. */
	List	   *queries;		/* rewritten; once it is arranged, only those that it will run again */
	Oid			source;			/* the table that its position is in, or InvalidOid */
	bool		reads_once;		/* its items do not show what has changed since it began */
	bool		can_be_outdated;	/* and they must be checked if a function turns out to overwrite other rows */
	bool		loads_data;		/* its items are to be written as they are; set in the reader that was opened */
	Query	   *stored_query;	/* the part that it runs once and stores unasked, so that no correction applies; or NULL */
	const struct KeyedQuery *keyed; /* whose columns and key its items have; or NULL */
	struct HeldResult *held;	/* the items that remain, if seek() computes them all; or NULL */

	/* How its chunks are to be run. */
	List	   *locked_tables;	/* OIDs of those whose rows are locked, unless under repeatable read */
	Oid			inspected_table;	/* is locked with all its partitions before the snapshot; or InvalidOid */
	struct LaterRows *later_rows;	/* to be checked before each commits; or NULL */
	bool		needs_snapshot; /* repeatable read, in any case */
	bool		has_row_checks; /* it compares the rows that its items overwrite with what they were */
	bool		may_write_twice;	/* divide() calls volatile functions that the chunks call again */
	bool		lists_first;	/* divide() runs its whole query */
	bool		needs_its_process;	/* another might fail to find the position */
	bool		has_gone_items; /* it may set their "is_gone" */
	bool		is_undivided;	/* it must be one part */
	bool		ties_are_groups;	/* tied items are skipped together */
	bool		replays_groups; /* and replayed together, since one would see what another wrote */
};

/* Items are reached by column name, so no two may share one. */
extern void check_distinct_columns(TupleDesc desc, const char *what);

pg_noreturn extern void report_unfit_checkpoint(const char *detail);

/*
 * The bounds of each kind of reader have a member, the mark, that those of no
 * other kind have.  For an input that is one part, that is all they hold.
 */
extern List *undivided_bounds(const char *mark);
extern void check_bounds_mark(Jsonb *bounds, const char *mark);

#endif							/* STRIDE_READER_READER_H */
