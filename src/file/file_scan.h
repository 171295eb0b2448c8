/*
 * file_scan.h
 *		Reading files chunk by chunk, whatever their format.
 */
#ifndef STRIDE_FILE_FILE_SCAN_H
#define STRIDE_FILE_FILE_SCAN_H

#include "file/file_reader.h"

/* Makes a working Reader of a zeroed FileReader. */
extern void file_scan_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
						   const ItemEnvironment *environment);

#endif							/* STRIDE_FILE_FILE_SCAN_H */
