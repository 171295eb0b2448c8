/*
 * census_blocks.c
 *		The entries that a census has for each page of a heap.
 *
 * They are stored in blocks of neighbouring pages.  A cursor copies one block at a
 * time, and writes the copy back only if it has changed.
 *
 * Numbers are packed seven bits to a byte.  A page is its distance from the one
 * before, its length in bytes, and its entries.  An entry is its distance from the
 * one before, and its hash with a flag.  If the flag is set, a third number says how
 * many more follow with the next places and the same hash.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "compat.h"
#include "pg_stride.h"
#include "reader/mark/census_blocks.h"

/* Two blocks fit in a page. */
#define BLOCK_BYTES (BLCKSZ / 2 - 128)

struct CensusCursor
{
	const Census *census;
	Oid			heap;
	MemoryContext context;		/* of the stored block */

	/* The stored block, with the pages that have not been passed.  The next block begins at "end". */
	CensusBlock stored;
	StringInfoData rest;
	BlockNumber page;			/* the first of those, or InvalidBlockNumber */
	StringInfoData page_bytes;
	bool		is_deleted;

	StringInfoData copy;
	BlockNumber first_copied;
	BlockNumber last_copied;

	StringInfoData new_bytes;
};

static inline void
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
pack_entries(const PageEntries *entries, StringInfo packed)
{
	const RowEntry *end = entries->items + entries->count;
	uint64		place = 0;

	resetStringInfo(packed);
	for (const RowEntry *first = entries->items, *last; first < end; first = last + 1)
	{
		for (last = first; last + 1 < end && (uint64) last[1].place == (uint64) last->place + 1 && last[1].hash == first->hash;)
			last++;
		pack_number(packed, (uint64) first->place - place);
		pack_number(packed, (uint64) first->hash << 1 | (last > first));
		if (last > first)
			pack_number(packed, last - first);
		place = last->place;
	}
}

static void
unpack_entries(StringInfoData packed, PageEntries *entries)
{
	uint64		place = 0;

	entries->count = 0;
	while (packed.cursor < packed.len)
	{
		uint64		first = place + unpack_number(&packed);
		uint64		flagged_hash = unpack_number(&packed);
		uint64		more = flagged_hash & 1 ? unpack_number(&packed) : 0;

		if (more >= (uint64) (MaxHeapTuplesPerPage - entries->count))
			report_damage();
		for (uint64 i = 0; i <= more; i++)
			entries->items[entries->count++] = (RowEntry) {(int64) (place = first + i), (uint32) (flagged_hash >> 1)};
	}
}

/* Before the first change to the block, which is written again when the cursor leaves it. */
static void
delete_stored(CensusCursor *cursor)
{
	if (!cursor->is_deleted && cursor->stored.entries != NULL)
		census_block_delete(cursor->census, cursor->heap, cursor->stored.first_page);
	cursor->is_deleted = true;
}

static void
write_copy(CensusCursor *cursor)
{
	delete_stored(cursor);
	if (cursor->copy.len > 0)
		census_block_add(cursor->census, cursor->heap, cursor->first_copied, &cursor->copy);
	resetStringInfo(&cursor->copy);
}

static void
copy_page(CensusCursor *cursor, BlockNumber page, const StringInfoData *bytes)
{
	if (bytes->len == 0)
		return;
	if (cursor->copy.len > 0 && cursor->copy.len + bytes->len > BLOCK_BYTES)
		write_copy(cursor);
	if (cursor->copy.len == 0)
		cursor->first_copied = cursor->last_copied = page;
	pack_number(&cursor->copy, page - cursor->last_copied);
	pack_number(&cursor->copy, bytes->len);
	appendBinaryStringInfo(&cursor->copy, bytes->data, bytes->len);
	cursor->last_copied = page;
}

static void
read_next_page(CensusCursor *cursor)
{
	StringInfo	rest = &cursor->rest;
	uint64		length;

	if (rest->cursor == rest->len)
	{
		cursor->page = InvalidBlockNumber;
		return;
	}
	cursor->page += (BlockNumber) unpack_number(rest);
	if ((length = unpack_number(rest)) > (uint64) (rest->len - rest->cursor))
		report_damage();
	cursor->page_bytes = (StringInfoData) {rest->data + rest->cursor, (int) length};
	rest->cursor += (int) length;
}

static void
copy_pages_before(CensusCursor *cursor, BlockNumber end)
{
	for (; cursor->page < end; read_next_page(cursor))
		copy_page(cursor, cursor->page, &cursor->page_bytes);
}

static void
leave_block(CensusCursor *cursor)
{
	if (cursor->is_deleted)
	{
		copy_pages_before(cursor, InvalidBlockNumber);
		write_copy(cursor);
	}
	resetStringInfo(&cursor->copy);
}

static void
enter_block(CensusCursor *cursor, BlockNumber page)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	bytea	   *entries;

	MemoryContextReset(cursor->context);
	cursor->stored = census_block_at(cursor->census, cursor->heap, page);
	MemoryContextSwitchTo(caller);
	entries = cursor->stored.entries;
	cursor->rest = entries != NULL ? (StringInfoData) {VARDATA_ANY(entries), (int) VARSIZE_ANY_EXHDR(entries)} : (StringInfoData) {0};
	cursor->page = cursor->stored.first_page;
	cursor->is_deleted = false;
	read_next_page(cursor);
}

/* Returns what is stored for the page. */
static StringInfoData
go_to_page(CensusCursor *cursor, BlockNumber page)
{
	if (page >= cursor->stored.end)
	{
		leave_block(cursor);
		enter_block(cursor, page);
	}
	copy_pages_before(cursor, page);
	return cursor->page == page ? cursor->page_bytes : (StringInfoData) {""};
}

CensusCursor *
census_cursor_open(const Census *census, Oid heap)
{
	CensusCursor *cursor = palloc(sizeof(CensusCursor));

	*cursor = (CensusCursor) {census, heap, AllocSetContextCreate(CurrentMemoryContext, "pg_stride census block", ALLOCSET_DEFAULT_SIZES)};
	initStringInfo(&cursor->copy);
	initStringInfo(&cursor->new_bytes);
	return cursor;
}

void
census_cursor_read(CensusCursor *cursor, BlockNumber page, PageEntries *entries)
{
	unpack_entries(go_to_page(cursor, page), entries);
}

bool
census_cursor_replace(CensusCursor *cursor, BlockNumber page, const PageEntries *entries, PageEntries *former)
{
	StringInfoData stored = go_to_page(cursor, page);

	pack_entries(entries, &cursor->new_bytes);
	if (stored.len == cursor->new_bytes.len && memcmp(stored.data, cursor->new_bytes.data, stored.len) == 0)
		return false;
	unpack_entries(stored, former);
	delete_stored(cursor);
	copy_page(cursor, page, &cursor->new_bytes);
	if (cursor->page == page)
		read_next_page(cursor);
	return true;
}

void
census_cursor_close(CensusCursor *cursor)
{
	leave_block(cursor);
	MemoryContextDelete(cursor->context);
	pfree(cursor->copy.data);
	pfree(cursor->new_bytes.data);
	pfree(cursor);
}
