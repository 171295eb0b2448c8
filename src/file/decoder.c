/*
 * decoder.c
 *		A file's bytes as text in the server's encoding.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"

#include "compat.h"
#include "file/decoder.h"

void
decoder_init(Decoder *decoder, int encoding)
{
	int			server = GetDatabaseEncoding();

	decoder->encoding = encoding;
	decoder->conversion = InvalidOid;
	initStringInfo(&decoder->converted);

	/* Unconverted, a client-only encoding would put false delimiters in the text. */
	if (encoding == server || (server == PG_SQL_ASCII && PG_VALID_BE_ENCODING(encoding)))
		return;
	decoder->conversion = FindDefaultConversionProc(encoding, server);
	if (!OidIsValid(decoder->conversion))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FUNCTION),
				 errmsg("cannot convert from encoding \"%s\" to the database's \"%s\"",
						pg_encoding_to_char(encoding), GetDatabaseEncodingName())));
}

/* Decodes up to the first bad byte, and returns how many bytes that took. */
static inline int
decode_prefix(Decoder *decoder, const char *bytes, int size, const char **text, int *length)
{
	StringInfo	converted = &decoder->converted;

	if (!OidIsValid(decoder->conversion))
	{
		*text = bytes;
		*length = pg_encoding_verifymbstr(decoder->encoding, bytes, size);
		return *length;
	}
	enlargeStringInfo(converted, size * MAX_CONVERSION_GROWTH);
	size = pg_do_encoding_conversion_buf(decoder->conversion, decoder->encoding, GetDatabaseEncoding(),
										 (unsigned char *) unconstify(char *, bytes), size,
										 (unsigned char *) converted->data, converted->maxlen, true);
	*text = converted->data;
	*length = (int) strlen(converted->data);
	return size;
}

pg_noreturn static void
report_undecodable(const Decoder *decoder, const char *bytes, int size)
{
	if (pg_encoding_verifymbstr(decoder->encoding, bytes, size) > 0)
		report_untranslatable_char(decoder->encoding, GetDatabaseEncoding(), bytes, size);
	ereport(ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg("invalid byte sequence for encoding \"%s\": 0x%02x",
					pg_encoding_to_char(decoder->encoding), (unsigned char) bytes[0]),
			 bytes[0] == '\0' ?
			 errdetail("Text cannot hold a zero byte.  A file that is full of them is compressed, binary or UTF-16.") :
			 errdetail("If the file has another encoding, name it, as in encoding => 'WIN1252'.")));
}

const char *
decode(Decoder *decoder, const char *bytes, int *length)
{
	int			size = *length;
	const char *text;
	int			good = decode_prefix(decoder, bytes, size, &text, length);

	if (good < size)
		report_undecodable(decoder, bytes + good, size - good);
	return text;
}

char *
decode_for_display(Decoder *decoder, const char *bytes, int length)
{
	StringInfoData display;

	initStringInfo(&display);
	for (int done = 0; done < length;)
	{
		const char *text;
		int			text_length;

		done += decode_prefix(decoder, bytes + done, length - done, &text, &text_length);
		appendBinaryStringInfo(&display, text, text_length);
		if (done < length)
			appendStringInfo(&display, "\\x%02x", (unsigned char) bytes[done++]);
	}
	return display.data;
}
