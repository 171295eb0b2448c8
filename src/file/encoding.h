/*
 * encoding.h
 *		Between a file's encoding and the server's.
 *
 * The server converts its own encodings, a record at a time, as for COPY.  Any
 * other, which need not be like ASCII at all, iconv turns into UTF-8 before
 * the file is cut into records.
 */
#ifndef STRIDE_FILE_ENCODING_H
#define STRIDE_FILE_ENCODING_H

#include <iconv.h>

#include "compat.h"
#include "file/compression.h"

typedef struct Encoding
{
	const char *name;
	int			id;				/* of the records; PG_UTF8 with iconv */
	StringInfoData converted;

	/* For reading. */
	Oid			conversion;		/* InvalidOid if checking the bytes is enough */
	const char *bad_bytes;		/* the first in the record in hand, or NULL */
	int			bad_size;

	bool		uses_iconv;
	iconv_t		to_utf8;
	iconv_t		from_utf8;
	int			unit_size;		/* of an ASCII character */
	int			mark_size;		/* of the byte-order mark that iconv writes by itself */
	char		mark[16];
	MemoryContextCallback cleanup;
} Encoding;

/* NULL names UTF-8.  It lasts as long as the current memory context. */
extern Encoding *encoding_open(const char *name);

/* With iconv: begins a file, and converts what is whole of its next bytes. */
extern void transcode_begin(Encoding *encoding);
extern void transcode_some(Encoding *encoding, Span *input, bool is_all, Span *output);

/*
 * A record in the server's encoding, not terminated, and valid until the next
 * call.  Updates "length".  A byte that cannot be converted becomes a zero
 * byte, which text cannot hold, so each part that is used must be checked.
 */
extern const char *decode(Encoding *encoding, const char *bytes, int *length);
pg_noreturn extern void report_undecodable(const Encoding *encoding);

static inline void
check_decoded(const Encoding *encoding, const char *part, int length)
{
	if (unlikely(encoding->bad_bytes != NULL) && memchr(part, '\0', length) != NULL)
		report_undecodable(encoding);
}

/* Never fails: a byte that cannot be converted is shown as \xNN. */
extern char *decode_for_display(Encoding *encoding, const char *bytes, int length);

/* Puts the text from "start" on into the file's encoding. */
extern void encode_tail(Encoding *encoding, StringInfo text, int start);

/* Begins a file with a byte-order mark, if one is wanted or the encoding always has one. */
extern void append_byte_order_mark(Encoding *encoding, StringInfo out, bool is_wanted);

#endif							/* STRIDE_FILE_ENCODING_H */
