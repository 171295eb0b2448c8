/*
 * deparse.h
 *		From a raw tree to text with the same meaning.
 */
#ifndef STRIDE_QUERY_DEPARSE_H
#define STRIDE_QUERY_DEPARSE_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

/* Errors point into "text".  Other extensions are not told of this analysis. */
extern Query *analyze_tree(const RawStmt *raw, const char *text, ParserSetupHook setup, void *arg);

/* Call in a new GUC nest level, which must last until the text has been parsed. */
extern void set_for_deparsing(void);

/* Not for a utility statement. */
extern const char *deparse_query(const Query *query);
extern bool text_means_query(const char *sql, ParserSetupHook setup, void *arg, const Query *query);

#endif							/* STRIDE_QUERY_DEPARSE_H */
