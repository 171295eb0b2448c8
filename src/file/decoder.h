/*
 * decoder.h
 *		A file's bytes as text in the server's encoding.
 */
#ifndef STRIDE_FILE_DECODER_H
#define STRIDE_FILE_DECODER_H

#include "lib/stringinfo.h"

typedef struct Decoder
{
	int			encoding;
	Oid			conversion;		/* InvalidOid if checking the bytes is enough */
	StringInfoData converted;
} Decoder;

extern void decoder_init(Decoder *decoder, int encoding);

/* Updates "length".  The result is not terminated, and is valid until the next call. */
extern const char *decode(Decoder *decoder, const char *bytes, int *length);

/* Never fails: a byte that cannot be converted is shown as \xNN. */
extern char *decode_for_display(Decoder *decoder, const char *bytes, int length);

#endif							/* STRIDE_FILE_DECODER_H */
