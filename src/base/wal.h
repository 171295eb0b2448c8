/*
 * wal.h
 *		Reading back this server's WAL.
 */
#ifndef STRIDE_BASE_WAL_H
#define STRIDE_BASE_WAL_H

#include "access/xlogreader.h"

typedef void (*WalVisitor) (XLogReaderState *record, void *arg);

/*
 * Visits each record from "start" up to "end", which must be where one ends.  If the
 * server has removed or reused a file, it raises UNDEFINED_FILE or DATA_CORRUPTED.
 */
extern void wal_read(XLogRecPtr start, XLogRecPtr end, WalVisitor visit, void *arg);

#endif							/* STRIDE_BASE_WAL_H */
