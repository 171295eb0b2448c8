/*
 * row_entries.c
 *		What a census records of a row.
 *
 * Entries outlast a dump, which gives the values of an enum other OIDs, and a
 * change to a wider integer.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "reader/mark/row_entries.h"

typedef struct Column
{
	AttrNumber	number;
	int16		length;
	bool		is_number;		/* it fits in 64 bits, and means the same in any database */
	bool		is_enum;
} Column;

struct EntryMaker
{
	TupleDesc	desc;
	Column	   *key;
	List	   *columns;
};

static Column *
describe_column(AttrNumber number, Oid type)
{
	Column	   *column = palloc(sizeof(Column));
	bool		is_by_value;
	char		alignment;

	*column = (Column) {number, .is_enum = type_is_enum(getBaseType(type))};
	get_typlenbyvalalign(type, &column->length, &is_by_value, &alignment);
	column->is_number = is_by_value ? !column->is_enum :
		!FLOAT8PASSBYVAL && column->length == sizeof(int64) && alignment == TYPALIGN_DOUBLE;
	return column;
}

EntryMaker *
entry_maker_create(const RisingKey *key, List *naming, Relation heap)
{
	EntryMaker *maker = palloc(sizeof(EntryMaker));

	*maker = (EntryMaker) {RelationGetDescr(heap), describe_column(rising_key_column_in(key, heap), key->type)};
	foreach_ptr(char, name, naming)
	{
		AttrNumber	number = get_attnum(RelationGetRelid(heap), name);

		maker->columns = lappend(maker->columns, describe_column(number, TupleDescAttr(maker->desc, number - 1)->atttypid));
	}
	return maker;
}

bool
key_is_place(const RisingKey *key)
{
	return describe_column(InvalidAttrNumber, key->type)->is_number;
}

Datum
key_at_place(const RisingKey *key, int64 place)
{
	return get_typlen(key->type) == sizeof(int64) ? Int64GetDatum(place) : Int32GetDatum((int32) place);
}

static inline int64
as_number(const Column *column, Datum value)
{
	return column->length == sizeof(int64) ? DatumGetInt64(value) : DatumGetInt32(value);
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
	int64		number = column->is_number ? as_number(column, value) : 0;
	int			length = sizeof(number);
	const unsigned char *bytes = column->is_number ? (const unsigned char *) &number : bytes_of(column, value, &length);

	return hash_bytes_extended(bytes, length, seed);
}

static inline uint32
hash_naming(const EntryMaker *maker, HeapTuple row)
{
	uint64		hash = 0;

	foreach_ptr(Column, column, maker->columns)
	{
		bool		isnull;
		Datum		value = heap_getattr(row, column->number, maker->desc, &isnull);

		if (!isnull)
			hash = hash_value(column, value, hash);
	}
	return (uint32) hash;
}

static inline int
compare_entries(const void *first, const void *second)
{
	const RowEntry *a = first;
	const RowEntry *b = second;

	if (a->place != b->place)
		return a->place > b->place ? 1 : -1;
	return (a->hash > b->hash) - (a->hash < b->hash);
}

void
page_entries_make(const EntryMaker *maker, HeapTuple rows, const TransactionId *writers, int count, PageEntries *entries)
{
	RowEntry   *entry = entries->items;
	bool		is_sorted = true;

	for (int i = 0; i < count; i++)
	{
		bool		isnull;

		entry->key = heap_getattr(&rows[i], maker->key->number, maker->desc, &isnull);
		if (isnull)
			continue;
		entry->place = maker->key->is_number ? as_number(maker->key, entry->key) : (int64) hash_value(maker->key, entry->key, 0);
		entry->hash = hash_naming(maker, &rows[i]) ^ (writers != NULL ? writers[i] : 0);
		is_sorted &= entry == entries->items || compare_entries(entry - 1, entry) <= 0;
		entry++;
	}
	entries->count = (int) (entry - entries->items);
	if (!is_sorted)
		qsort(entries->items, entries->count, sizeof(RowEntry), compare_entries);
}

void
page_entries_drop_common(PageEntries *a, PageEntries *b)
{
	int			a_count = a->count;
	int			b_count = b->count;

	if (a_count == 0 || b_count == 0)
		return;
	a->count = b->count = 0;
	for (int i = 0, j = 0; i < a_count || j < b_count;)
	{
		int			order = i == a_count ? 1 : j == b_count ? -1 : compare_entries(&a->items[i], &b->items[j]);

		if (order < 0)
			a->items[a->count++] = a->items[i];
		else if (order > 0)
			b->items[b->count++] = b->items[j];
		i += order <= 0;
		j += order >= 0;
	}
}
