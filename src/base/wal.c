/*
 * wal.c
 *		Reading back this server's WAL.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogutils.h"
#include "miscadmin.h"

#include "base/wal.h"

static void
visit_records(XLogReaderState *reader, XLogRecPtr end, WalVisitor visit, void *arg)
{
	char	   *problem;

	while (reader->EndRecPtr < end)
	{
		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &problem) == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_DATA_CORRUPTED),
					 errmsg("could not read WAL at %X/%X: %s", LSN_FORMAT_ARGS(reader->EndRecPtr),
							problem ? problem : "no record")));
		visit(reader, arg);
	}
}

void
wal_read(XLogRecPtr start, XLogRecPtr end, WalVisitor visit, void *arg)
{
	XLogReaderState *reader = XLogReaderAllocate(wal_segment_size, NULL,
												 XL_ROUTINE(.page_read = read_local_xlog_page,
															.segment_open = wal_segment_open,
															.segment_close = wal_segment_close), NULL);

	if (reader == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	XLogFlush(end);
	XLogBeginRead(reader, start);

	/* No resource owner would close its file. */
	PG_TRY();
	{
		visit_records(reader, end, visit, arg);
	}
	PG_FINALLY();
	{
		XLogReaderFree(reader);
	}
	PG_END_TRY();
}
