/*
 * census_blocks.h
 *		The entries of a census, as a sorted set that is stored in packed blocks.
 */
#ifndef STRIDE_READER_MARK_CENSUS_BLOCKS_H
#define STRIDE_READER_MARK_CENSUS_BLOCKS_H

#include "reader/mark/place_ranges.h"
#include "repository/censuses.h"

/* It stands for a row for each of its bits; see census_rows.c. */
typedef struct CensusEntry
{
	CensusPosition position;
	uint64		bits;
} CensusEntry;

/* Twins differ only in the columns that the table is partitioned by. */
static inline bool
census_are_twins(CensusPosition a, CensusPosition b)
{
	return a.place == b.place && a.hash == b.hash && a.partition != b.partition;
}

typedef struct CensusCursor CensusCursor;

/* In the "replaced" places, the census forgets all entries but those that are added. */
extern CensusCursor *census_cursor_open(Census *census, const PlaceRanges *replaced);

/* Positions must not descend.  Returns the bits that the census had there when the cursor was opened. */
extern uint64 census_cursor_seek(CensusCursor *cursor, CensusPosition position);

/* These are about the position that was last sought. */
extern bool census_cursor_has_twin(const CensusCursor *cursor);
extern void census_cursor_add(CensusCursor *cursor, uint64 bits);

/* Brings the census's count of entries up to date. */
extern void census_cursor_close(CensusCursor *cursor);

#endif							/* STRIDE_READER_MARK_CENSUS_BLOCKS_H */
