/*
 * census_blocks.c
 *		The entries of a census, as a sorted set that is stored in packed blocks.
 *
 * Blocks do not overlap.  A cursor merges its entries into one block at a time,
 * and writes that back only if it has changed.
 *
 * An entry is packed as four numbers of seven bits to a byte: how far its place
 * is from the one before, its two hashes, and its bits plus one, so that
 * 64 consecutive keys take a single byte there.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "pg_stride.h"
#include "reader/mark/census_blocks.h"

/* Two blocks of hashes fit in a page. */
#define BLOCK_ENTRIES 350

struct CensusCursor
{
	Census	   *census;
	const PlaceRanges *replaced;
	MemoryContext context;		/* for one read or write */
	CensusPosition sought;

	/* The block that is being merged.  The next begins at "end". */
	CensusEntry known[BLOCK_ENTRIES];
	int			known_count;
	int			known_passed;
	CensusPosition end;
	bool		is_deleted;

	CensusEntry merged[2 * BLOCK_ENTRIES];
	int			merged_count;
};

static int
compare_positions(CensusPosition a, CensusPosition b)
{
	if (a.place != b.place)
		return a.place > b.place ? 1 : -1;
	if (a.hash != b.hash)
		return a.hash > b.hash ? 1 : -1;
	return (a.partition > b.partition) - (a.partition < b.partition);
}

static void
pack_number(StringInfo packed, uint64 number)
{
	for (; number >= 0x80; number >>= 7)
		appendStringInfoCharMacro(packed, (char) (number | 0x80));
	appendStringInfoCharMacro(packed, (char) number);
}

pg_noreturn static void
report_damage(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("block in table \"stride.census_block\" is damaged"),
			 errhint("Clear the step's marks with stride.set_mark(), and then set them again.")));
}

static uint64
unpack_number(StringInfo packed)
{
	uint64		number = 0;

	for (int shift = 0; shift < 64 && packed->cursor < packed->len; shift += 7)
	{
		uint8		byte = packed->data[packed->cursor++];

		number |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return number;
	}
	report_damage();
}

static void
unpack_block(CensusCursor *cursor, bytea *block)
{
	StringInfoData packed = {VARDATA_ANY(block), (int) VARSIZE_ANY_EXHDR(block)};
	uint64		place = 0;

	while (packed.cursor < packed.len)
	{
		CensusEntry *entry;

		if (cursor->known_count == BLOCK_ENTRIES)
			report_damage();
		entry = &cursor->known[cursor->known_count++];
		entry->position.place = (int64) (place += unpack_number(&packed));
		entry->position.hash = (int64) unpack_number(&packed);
		entry->position.partition = (int64) unpack_number(&packed);
		entry->bits = unpack_number(&packed) - 1;
	}
}

/* Stores the first so many of the merged entries. */
static void
write_block(CensusCursor *cursor, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	StringInfoData packed;
	uint64		place = 0;

	initStringInfo(&packed);
	appendStringInfoSpaces(&packed, VARHDRSZ);
	for (const CensusEntry *entry = cursor->merged; entry < cursor->merged + count; entry++)
	{
		pack_number(&packed, (uint64) entry->position.place - place);
		pack_number(&packed, (uint64) entry->position.hash);
		pack_number(&packed, (uint64) entry->position.partition);
		pack_number(&packed, entry->bits + 1);
		place = entry->position.place;
	}
	SET_VARSIZE(packed.data, packed.len);
	census_block_add(cursor->census, cursor->merged[0].position, (bytea *) packed.data);
	cursor->census->entries += count;
	cursor->merged_count -= count;
	memmove(cursor->merged, cursor->merged + count, cursor->merged_count * sizeof(CensusEntry));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(cursor->context);
}

static void
write_merged(CensusCursor *cursor)
{
	if (cursor->merged_count > BLOCK_ENTRIES)
		write_block(cursor, cursor->merged_count / 2);
	if (cursor->merged_count > 0)
		write_block(cursor, cursor->merged_count);
}

static void
merge_entry(CensusCursor *cursor, CensusEntry entry)
{
	if (cursor->merged_count > 0 && compare_positions(cursor->merged[cursor->merged_count - 1].position, entry.position) == 0)
	{
		cursor->merged[cursor->merged_count - 1].bits |= entry.bits;
		return;
	}
	if (cursor->merged_count == lengthof(cursor->merged))
		write_block(cursor, BLOCK_ENTRIES);
	cursor->merged[cursor->merged_count++] = entry;
}

/* Before the first change to the block, which is written again when the cursor leaves it. */
static void
delete_block(CensusCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);

	if (!cursor->is_deleted && cursor->known_count > 0)
	{
		census_block_delete(cursor->census, cursor->known[0].position);
		cursor->census->entries -= cursor->known_count;
	}
	cursor->is_deleted = true;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(cursor->context);
}

static void
pass_known(CensusCursor *cursor, CensusPosition end)
{
	for (; cursor->known_passed < cursor->known_count &&
		 compare_positions(cursor->known[cursor->known_passed].position, end) < 0; cursor->known_passed++)
	{
		const CensusEntry *known = &cursor->known[cursor->known_passed];

		if (!place_ranges_contain(cursor->replaced, known->position.place))
			merge_entry(cursor, *known);
		else if (cursor->merged_count == 0 || memcmp(&cursor->merged[cursor->merged_count - 1], known, sizeof(CensusEntry)) != 0)
			delete_block(cursor);
	}
}

/* A block that has lost most of its entries is joined to the next, if the cursor goes on to that. */
static void
leave_block(CensusCursor *cursor, CensusPosition next)
{
	pass_known(cursor, LAST_CENSUS_POSITION);
	if (!cursor->is_deleted)
		cursor->merged_count = 0;
	else if (cursor->merged_count >= BLOCK_ENTRIES / 2 || compare_positions(next, cursor->end) != 0)
		write_merged(cursor);
}

static void
enter_block(CensusCursor *cursor, CensusPosition position)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	bytea	   *block = census_block_at(cursor->census, position);

	cursor->known_count = cursor->known_passed = 0;
	if (block != NULL)
		unpack_block(cursor, block);
	cursor->end = census_block_after(cursor->census, position);
	cursor->is_deleted = false;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(cursor->context);
	if (cursor->merged_count > 0)
		delete_block(cursor);
}

/* Goes to the block of the position, by way of those that have entries to forget. */
static void
go_to_block(CensusCursor *cursor, CensusPosition position)
{
	while (compare_positions(position, cursor->end) >= 0 && compare_positions(cursor->end, LAST_CENSUS_POSITION) != 0)
	{
		const PlaceRange *range = place_ranges_from(cursor->replaced, cursor->end.place);
		CensusPosition next = position;

		CHECK_FOR_INTERRUPTS();
		if (range != NULL && range->first <= position.place)
			next = range->first <= cursor->end.place ? cursor->end : (CensusPosition) {range->first};
		else if (compare_positions(position, LAST_CENSUS_POSITION) == 0)
			return;
		leave_block(cursor, next);
		enter_block(cursor, next);
	}
}

CensusCursor *
census_cursor_open(Census *census, const PlaceRanges *replaced)
{
	CensusCursor *cursor = palloc0(sizeof(CensusCursor));

	cursor->census = census;
	cursor->replaced = replaced;
	cursor->context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride census block", ALLOCSET_DEFAULT_SIZES);
	cursor->end = FIRST_CENSUS_POSITION;
	return cursor;
}

/* The known entry at the sought position, or the next after it; NULL at the end of the block. */
static const CensusEntry *
next_known(const CensusCursor *cursor)
{
	return cursor->known_passed < cursor->known_count ? &cursor->known[cursor->known_passed] : NULL;
}

static uint64
known_bits(const CensusCursor *cursor)
{
	const CensusEntry *known = next_known(cursor);

	return known != NULL && compare_positions(known->position, cursor->sought) == 0 ? known->bits : 0;
}

uint64
census_cursor_seek(CensusCursor *cursor, CensusPosition position)
{
	go_to_block(cursor, position);
	pass_known(cursor, cursor->sought = position);
	return known_bits(cursor);
}

bool
census_cursor_has_twin(const CensusCursor *cursor)
{
	const CensusEntry *next = next_known(cursor);

	return census_are_twins(cursor->sought, next != NULL ? next->position : cursor->end) ||
		(cursor->known_passed > 0 && census_are_twins(cursor->sought, cursor->known[cursor->known_passed - 1].position));
}

void
census_cursor_add(CensusCursor *cursor, uint64 bits)
{
	if (!cursor->is_deleted && (bits & ~known_bits(cursor)) != 0)
		delete_block(cursor);
	merge_entry(cursor, (CensusEntry) {cursor->sought, bits});
}

void
census_cursor_close(CensusCursor *cursor)
{
	go_to_block(cursor, LAST_CENSUS_POSITION);
	leave_block(cursor, LAST_CENSUS_POSITION);
	write_merged(cursor);
	MemoryContextDelete(cursor->context);
	pfree(cursor);
}
