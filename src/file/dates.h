/*
 * dates.h
 *		Refusing dates and times that the server would guess at, or change.
 */
#ifndef STRIDE_FILE_DATES_H
#define STRIDE_FILE_DATES_H

/* "date_order" is the reader's argument, or NULL. */
extern void check_date_is_plain(const char *text, const char *date_order);

/* For valid input of type timestamp or time, which would drop a zone. */
extern void refuse_time_zone(const char *text, Oid type);

/* Is it an array, range or composite type with a date or time somewhere in it? */
extern bool type_holds_dates(Oid type);

/* Applies both checks to those within the literal of such a type. */
extern void check_dates_within(const char *text, Oid type, const char *date_order);

#endif							/* STRIDE_FILE_DATES_H */
