/*
 * writer.h
 *		What the chunk loop asks of a writer.
 *
 * Transactions and memory contexts are as for readers.
 */
#ifndef STRIDE_WRITER_WRITER_H
#define STRIDE_WRITER_WRITER_H

#include "reader/reader.h"

typedef struct Writer Writer;

typedef struct WriterMethods
{
	const char *kind;

	/* Checks the definition against the items' columns.  Writes nothing. */
	Writer	   *(*open) (Jsonb *definition, const ItemEnvironment *environment, TupleDesc items);

	/*
	 * Returns the number of rows affected.  A transaction may bring several
	 * calls, and a list may be empty.
	 */
	uint64		(*write) (Writer *writer, ItemList *items);

	/* Optional: writes as write() does, and passes on the rows written. */
	void		(*preview) (Writer *writer, ItemList *items, RowCallback callback, void *arg);

	/* The rest are for writers of files, whose output does not roll back by itself. */

	/* Goes back to a checkpoint (NULL for the start): at first, and after a rollback. */
	void		(*seek) (Writer *writer, Jsonb *position);

	/* Keeps or undoes what write() has done since the previous call. */
	void		(*settle) (Writer *writer, bool keep);

	/* Makes what was kept durable, and returns the position after it. */
	Jsonb	   *(*checkpoint) (Writer *writer);

	/* The last checkpoint is durable.  A crash may bring a second call. */
	void		(*finish) (Writer *writer);

	/*
	 * Nothing will go on from this checkpoint.  The writer is not
	 * opened, since the step's tables may be gone.  The caller's transaction
	 * may yet roll back, and a restart or a second call follow.
	 */
	void		(*abandon) (Jsonb *definition, const ItemEnvironment *environment, Jsonb *position);
} WriterMethods;

struct Writer
{
	const WriterMethods *methods;
	List	   *parts;			/* the Writers it passes items to */
	List	   *statements;		/* the Statements it runs, as far as they can be known */
	bool		is_opaque;		/* it runs more than those */

	/* If it rejects an item, it has written nothing for that item that must be undone. */
	bool		rejects_cleanly;

	/* The rows that it affects count as written, and its other items as filtered. */
	bool		filters_items;
};

/* These reach a writer and all its parts. */
extern List *writer_and_parts(Writer *writer);
extern List *writer_statements(Writer *writer);
extern bool writer_has_position(Writer *writer);
extern void writer_seek(Writer *writer, Jsonb *position);
extern void writer_settle(Writer *writer, bool keep);
extern Jsonb *writer_checkpoint(Writer *writer);
extern void writer_finish(Writer *writer);

#endif							/* STRIDE_WRITER_WRITER_H */
