/*
 * open_transactions.h
 *		The transactions that are open in this database, prepared ones included.
 *
 * They are looked up with the extension owner's rights, since a job's role need
 * not see other sessions.  The caller's own transaction is left out.
 */
#ifndef STRIDE_REPOSITORY_OPEN_TRANSACTIONS_H
#define STRIDE_REPOSITORY_OPEN_TRANSACTIONS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct OpenTransaction
{
	char	   *virtual_id;		/* NULL in the result of transactions_by_start() */
	int			pid;			/* 0 if it is prepared */
	char	   *prepared_xid;
	TimestampTz start;			/* DT_NOBEGIN if the server does not tell */
} OpenTransaction;

/* Those that have written one of these tables, or drawn from one of these sequences; the oldest first. */
extern List *transactions_writing(List *relations);

/* Those of unknown start that have written one of the tables, or still can. */
extern List *transactions_of_unknown_start(List *tables);

/* Those of an earlier result that have not ended since; the oldest first. */
extern List *transactions_still_open(List *transactions);

/*
 * The others, the oldest first.  Every transaction whose now() is before the
 * call has ended, is in the result, or is of unknown start.
 */
extern List *transactions_by_start(void);

#endif							/* STRIDE_REPOSITORY_OPEN_TRANSACTIONS_H */
