/*
 * census_rows.c
 *		A table's rows, as the entries of a census.
 *
 * An entry's place is the row's key, so that new rows go to the last block, and
 * its hash is that of the rest of the primary key.  Where an integer key is all
 * that a row is known by, 64 numbers share an entry and have a bit each.  Without a
 * primary key, the rows that have one key are numbered, and that number is the hash.
 *
 * Entries outlast a dump, which gives the values of an enum other OIDs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "reader/mark/census_rows.h"
#include "reader/mark/key_pages.h"

#define BITS_SHIFT 6
#define BITS_MASK ((1 << BITS_SHIFT) - 1)

/* Writers that run side by side leave their numbers in the pages slightly out of order. */
#define OPEN_ENTRIES 256

enum
{
	SORTED_PLACE, SORTED_HASH, SORTED_PARTITION, SORTED_BITS, SORTED_KEY, SORTED_COLUMNS
};

typedef struct Column
{
	AttrNumber	number;
	int16		length;
	bool		is_number;		/* it fits in 64 bits, and means the same in any database */
	bool		is_enum;
} Column;

struct CensusRows
{
	RowListing *listing;
	bool		shares_entries;
	bool		counts_copies;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;

	/* Those that later rows may add bits to. */
	CensusEntry open[OPEN_ENTRIES];

	/* The entry that was last returned.  If copies are counted, the output is past it, and each bit has so many left. */
	CensusEntry last;
	uint64		copies[BITS_MASK + 1];
	uint64		has_copies;

	/* In the heap that is being read. */
	TupleDesc	desc;
	Column	   *key;
	List	   *columns;
	List	   *partition_columns;
};

static bool
has_only_key(const RowListing *listing)
{
	return listing->naming.columns == NIL && listing->naming.partition_columns == NIL;
}

/* A place has two to the power of so many keys. */
static int
place_shift(const RowListing *listing)
{
	return has_only_key(listing) && rising_key_is_integer(listing->key) ? BITS_SHIFT : 0;
}

static Column *
find_column(Relation relation, AttrNumber number)
{
	Column	   *column = palloc(sizeof(Column));
	Form_pg_attribute form = TupleDescAttr(RelationGetDescr(relation), number - 1);

	*column = (Column) {form->attnum, form->attlen, .is_enum = type_is_enum(getBaseType(form->atttypid))};
	column->is_number = form->attbyval ? !column->is_enum :
		!FLOAT8PASSBYVAL && form->attlen == sizeof(int64) && form->attalign == TYPALIGN_DOUBLE;
	return column;
}

static List *
find_columns(Relation relation, List *names)
{
	List	   *columns = NIL;

	foreach_ptr(char, name, names)
		columns = lappend(columns, find_column(relation, get_attnum(RelationGetRelid(relation), name)));
	return columns;
}

/* The same for an integer of any width. */
static inline int64
as_number(int16 length, Datum value)
{
	return length == sizeof(int64) ? DatumGetInt64(value) : DatumGetInt32(value);
}

static Datum
as_datum(int16 length, int64 number)
{
	return length == sizeof(int64) ? Int64GetDatum(number) : Int32GetDatum((int32) number);
}

static void
get_key_range(int number, Datum *bounds, void *arg)
{
	const RowListing *listing = arg;
	int16		length = get_typlen(listing->key->type);
	int64		keys = INT64CONST(1) << place_shift(listing);

	bounds[0] = as_datum(length, listing->places.items[number].first * keys);
	bounds[1] = as_datum(length, listing->places.items[number].last * keys + (keys - 1));
}

void
census_rows_locate(RowListing *listing)
{
	foreach_ptr(ChangedHeap, heap, listing->heaps)
		key_pages_find(heap, listing->key, listing->places.count, get_key_range, listing);
}

/* Those of a value that is no number. */
static const unsigned char *
bytes_of(const Column *column, Datum value, int *length)
{
	if (column->is_enum)
	{
		const char *label = DatumGetCString(DirectFunctionCall1(enum_out, value));

		*length = (int) strlen(label);
		return (const unsigned char *) label;
	}
	if (column->length == -1)
	{
		struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		*length = (int) VARSIZE_ANY_EXHDR(plain);
		return (const unsigned char *) VARDATA_ANY(plain);
	}
	*length = column->length;
	return (const unsigned char *) DatumGetPointer(value);
}

static uint64
hash_value(const Column *column, Datum value, uint64 seed)
{
	int64		number = column->is_number ? as_number(column->length, value) : 0;
	int			length = sizeof(number);
	const unsigned char *bytes = column->is_number ? (const unsigned char *) &number : bytes_of(column, value, &length);

	return hash_bytes_extended(bytes, length, seed);
}

static uint64
hash_columns(List *columns, HeapTuple row, TupleDesc desc, uint64 hash)
{
	foreach_ptr(Column, column, columns)
	{
		bool		isnull;
		Datum		value = heap_getattr(row, column->number, desc, &isnull);

		if (!isnull)
			hash = hash_value(column, value, hash);
	}
	return hash;
}

/* Fewer bits take less room.  But where rows can move, two with one key and one hash would be taken for twins. */
static void
hash_naming(const CensusRows *rows, HeapTuple row, uint64 seed, CensusPosition *position)
{
	int			bits = rows->partition_columns == NIL ? 32 : 56;

	position->hash = (int64) (hash_columns(rows->columns, row, rows->desc, seed) & ((UINT64CONST(1) << bits) - 1));
	position->partition = (uint32) hash_columns(rows->partition_columns, row, rows->desc, 0);
}

/* Its first four bytes keep the newest keys together, unless all keys share them.  Half of its hash tells them apart. */
static int64
place_of_bytes(const Column *column, Datum value, uint64 hash)
{
	int			length;
	const unsigned char *bytes = bytes_of(column, value, &length);
	uint64		place = 0;

	for (int i = 0; i < (int) sizeof(uint32); i++)
		place = place << BITS_PER_BYTE | (i < length ? bytes[i] : 0);
	return (int64) (place << 32 | hash >> 32);
}

/* "key" is only for one that the place does not give. */
static void
sort_entry(CensusRows *rows, const CensusEntry *entry, const Datum *key)
{
	TupleTableSlot *slot = ExecClearTuple(rows->input);

	slot->tts_values[SORTED_PLACE] = Int64GetDatum(entry->position.place);
	slot->tts_values[SORTED_HASH] = Int64GetDatum(entry->position.hash);
	slot->tts_values[SORTED_PARTITION] = Int64GetDatum(entry->position.partition);
	slot->tts_values[SORTED_BITS] = UInt64GetDatum(entry->bits);
	slot->tts_values[SORTED_KEY] = key != NULL ? *key : (Datum) 0;
	memset(slot->tts_isnull, false, SORTED_COLUMNS * sizeof(bool));
	slot->tts_isnull[SORTED_KEY] = key == NULL;
	tuplesort_puttupleslot(rows->sort, ExecStoreVirtualTuple(slot));
}

static inline bool
is_wanted(const CensusRows *rows, int64 place)
{
	return rows->listing->scope != LIST_PLACES || place_ranges_contain(&rows->listing->places, place);
}

static inline void
add_number(CensusRows *rows, int64 number)
{
	int64		place = number >> BITS_SHIFT;
	uint64		bit = UINT64CONST(1) << (number & BITS_MASK);
	CensusEntry *open = &rows->open[(uint64) place % OPEN_ENTRIES];

	if (open->bits == 0 || open->position.place != place || (open->bits & bit) != 0)
	{
		if (!is_wanted(rows, place))
			return;
		if (open->bits != 0)
			sort_entry(rows, open, NULL);
		*open = (CensusEntry) {{place}};
	}
	open->bits |= bit;
}

static inline void
add_row(CensusRows *rows, HeapTuple row, Datum key)
{
	CensusEntry entry = {.bits = 1};
	uint64		seed;

	if (rows->shares_entries)
	{
		add_number(rows, as_number(rows->key->length, key));
		return;
	}
	seed = rows->key->is_number ? 0 : hash_value(rows->key, key, 0);
	entry.position.place = rows->key->is_number ? as_number(rows->key->length, key) : place_of_bytes(rows->key, key, seed);
	if (!is_wanted(rows, entry.position.place))
		return;
	hash_naming(rows, row, seed, &entry.position);
	sort_entry(rows, &entry, rows->key->is_number ? NULL : &key);
}

static void
add_page(HeapTuple listed, const Datum *keys, int count, void *rows)
{
	for (int i = 0; i < count; i++)
		add_row(rows, &listed[i], keys[i]);
}

static void
add_heap(CensusRows *rows, const ChangedHeap *heap)
{
	RowListing *listing = rows->listing;

	rows->desc = RelationGetDescr(heap->relation);
	rows->key = find_column(heap->relation, rising_key_column_in(listing->key, heap->relation));
	rows->columns = find_columns(heap->relation, listing->naming.columns);
	rows->partition_columns = find_columns(heap->relation, listing->naming.partition_columns);
	row_listing_read(listing, heap, add_page, rows);
}

static void
begin_sort(CensusRows *rows)
{
	TupleDesc	desc = CreateTemplateTupleDesc(SORTED_COLUMNS);
	AttrNumber	columns[] = {SORTED_PLACE + 1, SORTED_HASH + 1, SORTED_PARTITION + 1};
	Oid			operators[] = {Int8LessOperator, Int8LessOperator, Int8LessOperator};
	Oid			collations[] = {InvalidOid, InvalidOid, InvalidOid};
	bool		nulls_first[] = {false, false, false};

	for (int i = 0; i < SORTED_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, i == SORTED_KEY ? rows->listing->key->type : INT8OID, -1, 0);
	rows->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	rows->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	rows->sort = tuplesort_begin_heap(desc, lengthof(columns), columns, operators, collations, nulls_first,
									  maintenance_work_mem, NULL, TUPLESORT_NONE);
}

static bool
fetch_sorted(CensusRows *rows)
{
	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(rows->sort, true, false, rows->output, NULL))
		return false;
	slot_getallattrs(rows->output);
	return true;
}

static CensusEntry
sorted_entry(const CensusRows *rows)
{
	const Datum *values = rows->output->tts_values;

	return (CensusEntry) {
		{DatumGetInt64(values[SORTED_PLACE]), DatumGetInt64(values[SORTED_HASH]), DatumGetInt64(values[SORTED_PARTITION])},
		DatumGetUInt64(values[SORTED_BITS])
	};
}

CensusRows *
census_rows_list(RowListing *listing)
{
	CensusRows *rows = palloc0(sizeof(CensusRows));

	rows->listing = listing;
	rows->shares_entries = place_shift(listing) > 0;
	rows->counts_copies = has_only_key(listing) && row_naming_is_ambiguous(listing->key);
	begin_sort(rows);
	foreach_ptr(ChangedHeap, heap, listing->heaps)
	{
		if (heap->changed != NULL)
			add_heap(rows, heap);
	}
	for (int i = 0; i < OPEN_ENTRIES; i++)
	{
		if (rows->open[i].bits != 0)
			sort_entry(rows, &rows->open[i], NULL);
	}
	tuplesort_performsort(rows->sort);
	if (rows->counts_copies)
		(void) fetch_sorted(rows);
	return rows;
}

bool
census_rows_are_counted(const CensusRows *rows)
{
	return rows->counts_copies;
}

/* Those of the output's place. */
static void
count_copies(CensusRows *rows)
{
	rows->last.position = (CensusPosition) {sorted_entry(rows).position.place};
	do
	{
		rows->has_copies |= sorted_entry(rows).bits;
		for (uint64 bits = sorted_entry(rows).bits; bits != 0; bits &= bits - 1)
			rows->copies[pg_rightmost_one_pos64(bits)]++;
	} while (fetch_sorted(rows) && sorted_entry(rows).position.place == rows->last.position.place);
}

static bool
take_copy(CensusRows *rows)
{
	if (rows->has_copies != 0)
		rows->last.position.hash++;
	else if (!TupIsNull(rows->output))
		count_copies(rows);
	rows->last.bits = rows->has_copies;
	for (uint64 bits = rows->has_copies; bits != 0; bits &= bits - 1)
	{
		if (--rows->copies[pg_rightmost_one_pos64(bits)] == 0)
			rows->has_copies &= ~(UINT64CONST(1) << pg_rightmost_one_pos64(bits));
	}
	return rows->last.bits != 0;
}

bool
census_rows_next(CensusRows *rows, CensusEntry *entry)
{
	if (!(rows->counts_copies ? take_copy(rows) : fetch_sorted(rows)))
		return false;
	if (!rows->counts_copies)
		rows->last = sorted_entry(rows);
	*entry = rows->last;
	return true;
}

Datum
census_rows_key(const CensusRows *rows, int bit)
{
	int64		number = rows->last.position.place;

	if (!rows->key->is_number)
		return rows->output->tts_values[SORTED_KEY];
	if (rows->shares_entries)
		number = number * (BITS_MASK + 1) + bit;
	return as_datum(rows->key->length, number);
}

void
census_rows_end(CensusRows *rows)
{
	ExecDropSingleTupleTableSlot(rows->input);
	ExecDropSingleTupleTableSlot(rows->output);
	tuplesort_end(rows->sort);
	pfree(rows);
}
