/*
 * encoding.c
 *		Between a file's encoding and the server's.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "base/refusals.h"
#include "file/encoding.h"
#include "file/splitter.h"

/* Stands for input that iconv refuses.  It is invalid in UTF-8, so only its own record will fail. */
#define NOT_UTF8	'\xFF'

/* UTF-32 makes four bytes of one, and a change of shift state takes as many. */
#define MAX_ICONV_GROWTH	8

/* Leaves the text in "converted", with any mark.  False if the encoding lacks a character. */
static bool
convert_from_utf8(Encoding *encoding, const char *text, int length)
{
	StringInfo	converted = &encoding->converted;
	Span		input = {unconstify(char *, text), length};
	Span		output;

	resetStringInfo(converted);
	enlargeStringInfo(converted, (int) Min(((int64) length + 2) * MAX_ICONV_GROWTH, PG_INT32_MAX));
	output = (Span) {converted->data, converted->maxlen};
	iconv(encoding->from_utf8, NULL, NULL, NULL, NULL);
	if (iconv(encoding->from_utf8, &input.data, &input.size, &output.data, &output.size) != 0)
		return false;
	iconv(encoding->from_utf8, NULL, NULL, &output.data, &output.size);
	converted->len = (int) (output.data - converted->data);
	return true;
}

static bool
is_open(iconv_t descriptor)
{
	return (intptr_t) descriptor != -1;
}

static void
close_iconv(void *arg)
{
	Encoding   *encoding = arg;

	if (is_open(encoding->to_utf8))
		iconv_close(encoding->to_utf8);
	if (is_open(encoding->from_utf8))
		iconv_close(encoding->from_utf8);
}

/* An empty name would mean the locale's, and //IGNORE or //TRANSLIT would lose characters. */
static bool
open_iconv(Encoding *encoding)
{
	int			one_line;

	if (encoding->name[0] == '\0' || strchr(encoding->name, '/') != NULL)
		return false;
	encoding->to_utf8 = iconv_open("UTF-8", encoding->name);
	encoding->from_utf8 = iconv_open(encoding->name, "UTF-8");
	encoding->cleanup.func = close_iconv;
	encoding->cleanup.arg = encoding;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &encoding->cleanup);
	if (!is_open(encoding->to_utf8) || !is_open(encoding->from_utf8) || !convert_from_utf8(encoding, "\n", 1))
		return false;

	one_line = encoding->converted.len;
	(void) convert_from_utf8(encoding, "\n\n", 2);
	encoding->unit_size = encoding->converted.len - one_line;
	encoding->mark_size = one_line - encoding->unit_size;
	memcpy(encoding->mark, encoding->converted.data, sizeof(encoding->mark));
	return encoding->unit_size > 0 && encoding->mark_size <= (int) sizeof(encoding->mark);
}

Encoding *
encoding_open(const char *name)
{
	Encoding   *encoding = palloc0(sizeof(Encoding));
	int			server = GetDatabaseEncoding();
	int			id = PG_UTF8;

	/* The server calls code page 1252 WIN1252. */
	if (name != NULL)
		id = pg_char_to_encoding(pg_strncasecmp(name, "cp", 2) == 0 ? psprintf("win%s", name + 2) : name);
	encoding->uses_iconv = id < 0;
	encoding->id = id < 0 ? PG_UTF8 : id == PG_SQL_ASCII ? server : id;
	encoding->name = id < 0 ? name : pg_encoding_to_char(encoding->id);
	initStringInfo(&encoding->converted);
	if (encoding->uses_iconv && !open_iconv(encoding))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("encoding \"%s\" is not supported", name),
				 errhint("Give a name that PostgreSQL or \"iconv -l\" knows, such as UTF-8, cp1252 or UTF-16.")));

	/* Unconverted, a client-only encoding would put false delimiters in the text. */
	if (encoding->id == server || (server == PG_SQL_ASCII && PG_VALID_BE_ENCODING(encoding->id)))
		return encoding;
	encoding->conversion = FindDefaultConversionProc(encoding->id, server);
	if (!OidIsValid(encoding->conversion))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FUNCTION),
				 errmsg("cannot convert between encoding \"%s\" and the database's \"%s\"",
						encoding->name, GetDatabaseEncodingName())));
	return encoding;
}

void
transcode_begin(Encoding *encoding)
{
	iconv(encoding->to_utf8, NULL, NULL, NULL, NULL);
}

void
transcode_some(Encoding *encoding, Span *input, bool is_all, Span *output)
{
	while (iconv(encoding->to_utf8, &input->data, &input->size, &output->data, &output->size) == (size_t) -1 &&
		   (errno == EILSEQ || (errno == EINVAL && is_all)) && output->size > 0)
	{
		span_move(input, Min(input->size, encoding->unit_size));
		*output->data = NOT_UTF8;
		span_move(output, 1);
	}

	/* Some encodings hold a letter back, in case an accent follows. */
	if (is_all && input->size == 0)
		iconv(encoding->to_utf8, NULL, NULL, &output->data, &output->size);
}

/* Appends the text up to the first bad byte, and returns how many bytes that took. */
static int
append_decoded(const Encoding *encoding, StringInfo out, const char *bytes, int size)
{
	if (!OidIsValid(encoding->conversion))
	{
		size = pg_encoding_verifymbstr(encoding->id, bytes, size);
		appendBinaryStringInfo(out, bytes, size);
		return size;
	}
	enlargeStringInfo(out, size * MAX_CONVERSION_GROWTH);
	size = pg_do_encoding_conversion_buf(encoding->conversion, encoding->id, GetDatabaseEncoding(),
										 (unsigned char *) unconstify(char *, bytes), size,
										 (unsigned char *) out->data + out->len, out->maxlen - out->len, true);
	out->len += (int) strlen(out->data + out->len);
	return size;
}

const char *
decode(Encoding *encoding, const char *bytes, int *length)
{
	StringInfo	converted = &encoding->converted;
	int			size = *length;

	encoding->bad_bytes = NULL;
	if (!OidIsValid(encoding->conversion) && pg_encoding_verifymbstr(encoding->id, bytes, size) == size)
		return bytes;

	resetStringInfo(converted);
	for (int done = 0; (done += append_decoded(encoding, converted, bytes + done, size - done)) < size; done++)
	{
		CHECK_FOR_INTERRUPTS();
		if (encoding->bad_bytes == NULL)
		{
			encoding->bad_bytes = bytes + done;
			encoding->bad_size = size - done;
		}
		appendStringInfoChar(converted, '\0');
	}
	*length = converted->len;
	return converted->data;
}

void
report_undecodable(const Encoding *encoding)
{
	const char *bytes = encoding->bad_bytes;

	if (pg_encoding_verifymbstr(encoding->id, bytes, encoding->bad_size) > 0)
		report_untranslatable_char(encoding->id, GetDatabaseEncoding(), bytes, encoding->bad_size);
	ereport(ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 encoding->uses_iconv ? errmsg("invalid byte sequence for encoding \"%s\"", encoding->name) :
			 errmsg("invalid byte sequence for encoding \"%s\": 0x%02x", encoding->name, (unsigned char) bytes[0]),
			 bytes[0] == '\0' ?
			 errdetail("Text cannot hold a zero byte.  If the file is full of them, try encoding => 'UTF-16LE'.") :
			 errdetail("If the file has another encoding, name it, as in encoding => 'cp1252'.")));
}

char *
decode_for_display(Encoding *encoding, const char *bytes, int length)
{
	StringInfoData display;

	initStringInfo(&display);
	for (int done = 0; (done += append_decoded(encoding, &display, bytes + done, length - done)) < length; done++)
		appendStringInfo(&display, "\\x%02x", (unsigned char) bytes[done]);
	return display.data;
}

/* False if the encoding lacks a character. */
static bool
transcode_tail(Encoding *encoding, StringInfo text, int start)
{
	if (!convert_from_utf8(encoding, text->data + start, text->len - start))
		return false;
	text->len = start;
	appendBinaryStringInfo(text, encoding->converted.data + encoding->mark_size,
						   encoding->converted.len - encoding->mark_size);
	return true;
}

void
encode_tail(Encoding *encoding, StringInfo text, int start)
{
	char	   *converted = pg_server_to_any(text->data + start, text->len - start, encoding->id);

	if (converted != text->data + start)
	{
		text->len = start;
		appendStringInfoString(text, converted);
	}
	if (encoding->uses_iconv && !transcode_tail(encoding, text, start))
		ereport(ERROR,
				(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				 errmsg("line has a character with no equivalent in encoding \"%s\"", encoding->name)));
}

void
append_byte_order_mark(Encoding *encoding, StringInfo out, bool is_wanted)
{
	int			start = out->len;

	appendBinaryStringInfo(out, encoding->mark, encoding->mark_size);
	if (!is_wanted || encoding->mark_size > 0)
		return;
	appendStringInfoString(out, UTF8_BOM);
	if (encoding->id != PG_UTF8 || (encoding->uses_iconv && !transcode_tail(encoding, out, start)))
		report_invalid_option("bom", "needs an encoding of Unicode, such as UTF-8");
}
