/*
 * row_block.c
 *		Rows as they are stored: some columns packed, and the others as text.
 *
 * Both forms mean the same after a dump, an upgrade or a change of encoding.
 * A packed row is a byte with a bit for each null, and then its values, most
 * significant byte first.  In the array of texts, each row ends with a field
 * that is null unless the row is tied to the one before.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "storage/itemptr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "base/values.h"
#include "compat.h"
#include "rows/row_block.h"

#define MAX_PACKED_COLUMNS BITS_PER_BYTE

typedef struct ColumnFormat
{
	Oid			type;			/* as stored; never a domain, whose constraints a value may break */
	int			packed_bytes;	/* 0 for text */
	bool		is_converted;	/* the column has had its type changed since */
	FmgrInfo	output;
	FmgrInfo	input;			/* of the type that is wanted */
	Oid			ioparam;
} ColumnFormat;

struct BlockFormat
{
	int			width;
	int			packed_bytes;	/* of a row */
	int			text_fields;
	ColumnFormat columns[FLEXIBLE_ARRAY_MEMBER];
};

static int
packed_size(Oid type)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case XIDOID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case TIDOID:
		case UUIDOID:
			return get_typlen(type);
		default:
			return 0;
	}
}

BlockFormat *
block_format_for_reading(TupleDesc stored, bool is_packed, TupleDesc columns)
{
	BlockFormat *format = palloc0(offsetof(BlockFormat, columns) + stored->natts * sizeof(ColumnFormat));
	int			packed = 0;

	format->width = stored->natts;
	format->packed_bytes = is_packed;
	for (int i = 0; i < format->width; i++)
	{
		ColumnFormat *column = &format->columns[i];
		Oid			wanted = getBaseType(TupleDescAttr(columns, i)->atttypid);
		Oid			function;
		bool		is_varlena;

		column->type = getBaseType(TupleDescAttr(stored, i)->atttypid);
		column->is_converted = column->type != wanted;
		column->packed_bytes = is_packed && packed < MAX_PACKED_COLUMNS ? packed_size(column->type) : 0;
		packed += column->packed_bytes > 0;
		format->packed_bytes += column->packed_bytes;
		getTypeOutputInfo(column->type, &function, &is_varlena);
		fmgr_info(function, &column->output);
		getTypeInputInfo(wanted, &function, &column->ioparam);
		fmgr_info(function, &column->input);
	}
	format->text_fields = format->width - packed + 1;
	return format;
}

BlockFormat *
block_format_create(TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (get_typtype(column->atttypid) == TYPTYPE_PSEUDO)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot materialize column \"%s\" of type %s", NameStr(column->attname),
							format_type_be(column->atttypid)),
					 errhint("Cast it to a type that a table's column could have.")));
	}
	return block_format_for_reading(columns, true, columns);
}

static void
pack_value(const ColumnFormat *column, Datum value, char *place)
{
	uint64		number;

	if (column->type == UUIDOID)
	{
		memcpy(place, DatumGetPointer(value), UUID_LEN);
		return;
	}
	if (column->type == TIDOID)
		number = (uint64) ItemPointerGetBlockNumberNoCheck((ItemPointer) DatumGetPointer(value)) << 16 |
			ItemPointerGetOffsetNumberNoCheck((ItemPointer) DatumGetPointer(value));
	else
		number = column->packed_bytes == sizeof(int64) ? (uint64) DatumGetInt64(value) : DatumGetUInt32(value);
	number = pg_hton64(number);
	memcpy(place, (char *) &number + sizeof(number) - column->packed_bytes, column->packed_bytes);
}

static Datum
unpack_value(const ColumnFormat *column, const char *place, Chunk *chunk)
{
	uint64		number = 0;
	ItemPointer tid;

	if (column->type == UUIDOID)
		return PointerGetDatum(memcpy(chunk_allocate(chunk, UUID_LEN), place, UUID_LEN));
	for (int i = 0; i < column->packed_bytes; i++)
		number = number << BITS_PER_BYTE | (uint8) place[i];
	if (column->type != TIDOID)
		return column->packed_bytes == sizeof(int64) ? Int64GetDatum((int64) number) :
			column->packed_bytes == sizeof(int16) ? Int16GetDatum((int16) number) :
			column->type == OIDOID || column->type == XIDOID ? UInt32GetDatum((uint32) number) :
			Int32GetDatum((int32) number);
	tid = chunk_allocate(chunk, sizeof(ItemPointerData));
	ItemPointerSet(tid, (BlockNumber) (number >> 16), (OffsetNumber) number);
	return PointerGetDatum(tid);
}

static void
encode_row(const BlockFormat *format, const ChunkItem *item, char *packed, Datum *fields, bool *field_is_null)
{
	char	   *nulls = packed++;
	int			bit = 0;

	for (int i = 0; i < format->width; i++)
	{
		const ColumnFormat *column = &format->columns[i];

		if (column->packed_bytes == 0)
		{
			*field_is_null++ = item->isnull[i];
			*fields++ = item->isnull[i] ? (Datum) 0 :
				CStringGetTextDatum(OutputFunctionCall(unconstify(FmgrInfo *, &column->output), item->values[i]));
			continue;
		}
		if (item->isnull[i])
			*nulls = (char) (*nulls | 1 << bit);
		else
			pack_value(column, item->values[i], packed);
		packed += column->packed_bytes;
		bit++;
	}
	*field_is_null = !item->tied;
	if (item->tied)
		*fields = CStringGetTextDatum("");
}

void
block_encode(const BlockFormat *format, const ChunkItem *items, const int *order, ResultBlock *block)
{
	Size		rows = block->end_row - block->first_row;
	int			count = (int) rows * format->text_fields;
	Datum	   *fields = palloc(count * sizeof(Datum));
	bool	   *field_is_null = palloc(count * sizeof(bool));
	int			formats = enter_portable_formats();

	block->packed = palloc0(VARHDRSZ + rows * format->packed_bytes);
	SET_VARSIZE(block->packed, VARHDRSZ + rows * format->packed_bytes);
	for (Size row = 0; row < rows; row++)
		encode_row(format, &items[order ? order[row] : row], VARDATA(block->packed) + row * format->packed_bytes,
				   fields + row * format->text_fields, field_is_null + row * format->text_fields);
	leave_portable_formats(formats);
	block->fields = construct_md_array(fields, field_is_null, 1, &count, (int[]) {1}, TEXTOID, -1, false, TYPALIGN_INT);
}

OpenBlock
block_open(const ResultBlock *stored)
{
	OpenBlock	block = {*stored};
	int			count;

	deconstruct_array(stored->fields, TEXTOID, -1, false, TYPALIGN_INT, &block.fields, &block.field_is_null, &count);
	return block;
}

bool
block_row_is_tied(const BlockFormat *format, const OpenBlock *block, int64 row)
{
	return row < block->stored.end_row &&
		!block->field_is_null[(row - block->stored.first_row + 1) * format->text_fields - 1];
}

static Datum
parse_value(const ColumnFormat *column, char *text, Chunk *chunk)
{
	chunk->bytes += 2 * strlen(text);
	return InputFunctionCall(unconstify(FmgrInfo *, &column->input), text, column->ioparam, -1);
}

void
block_decode_row(const BlockFormat *format, const OpenBlock *block, int64 row, Chunk *chunk)
{
	int64		index = row - block->stored.first_row;
	int64		field = index * format->text_fields;
	const char *packed = format->packed_bytes > 0 ? VARDATA(block->stored.packed) + index * format->packed_bytes : "";
	unsigned	nulls = (uint8) *packed++;
	ChunkItem  *item = chunk_add_item(chunk, format->width);

	for (int i = 0; i < format->width; i++)
	{
		const ColumnFormat *column = &format->columns[i];

		item->values[i] = (Datum) 0;
		if (column->packed_bytes == 0)
		{
			item->isnull[i] = block->field_is_null[field];
			if (!item->isnull[i])
				item->values[i] = parse_value(column, TextDatumGetCString(block->fields[field]), chunk);
			field++;
			continue;
		}
		item->isnull[i] = nulls & 1;
		if (!item->isnull[i])
			item->values[i] = unpack_value(column, packed, chunk);
		if (!item->isnull[i] && column->is_converted)
			item->values[i] = parse_value(column, value_to_text(item->values[i], column->type), chunk);
		packed += column->packed_bytes;
		nulls >>= 1;
	}
	item->tied = !block->field_is_null[field];
}
