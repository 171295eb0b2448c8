/*
 * place_ranges.h
 *		A set of the places of a census, as ascending ranges.
 */
#ifndef STRIDE_READER_MARK_PLACE_RANGES_H
#define STRIDE_READER_MARK_PLACE_RANGES_H

/* It includes both ends. */
typedef struct PlaceRange
{
	int64		first;
	int64		last;
} PlaceRange;

#define ALL_PLACES ((PlaceRange) {PG_INT64_MIN, PG_INT64_MAX})

typedef struct PlaceRanges
{
	PlaceRange *items;
	int			count;
	int			capacity;
} PlaceRanges;

/* It must not begin before the last.  To bound its memory, a very large set also takes in the places between. */
extern void place_ranges_add(PlaceRanges *ranges, PlaceRange range);

/* The first that does not end before the place, or NULL. */
extern const PlaceRange *place_ranges_from(const PlaceRanges *ranges, int64 place);

extern bool place_ranges_contain(const PlaceRanges *ranges, int64 place);

#endif							/* STRIDE_READER_MARK_PLACE_RANGES_H */
