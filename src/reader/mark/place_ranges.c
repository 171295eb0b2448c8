/*
 * place_ranges.c
 *		A set of the places of a census, as ascending ranges.
 */
#include "postgres.h"

#include "reader/mark/place_ranges.h"

#define MAX_PLACE_RANGES (1024 * 1024)

void
place_ranges_add(PlaceRanges *ranges, PlaceRange range)
{
	PlaceRange *last = ranges->count > 0 ? &ranges->items[ranges->count - 1] : NULL;

	if (last != NULL && (range.first <= last->last || range.first - 1 == last->last || ranges->count == MAX_PLACE_RANGES))
	{
		last->last = Max(last->last, range.last);
		return;
	}
	if (ranges->items == NULL)
		ranges->items = palloc((ranges->capacity = 16) * sizeof(PlaceRange));
	else if (ranges->count == ranges->capacity)
		ranges->items = repalloc(ranges->items, (ranges->capacity *= 2) * sizeof(PlaceRange));
	ranges->items[ranges->count++] = range;
}

const PlaceRange *
place_ranges_from(const PlaceRanges *ranges, int64 place)
{
	int			low = 0;
	int			high = ranges->count;

	while (low < high)
	{
		int			middle = low + (high - low) / 2;

		if (ranges->items[middle].last < place)
			low = middle + 1;
		else
			high = middle;
	}
	return low < ranges->count ? &ranges->items[low] : NULL;
}

bool
place_ranges_contain(const PlaceRanges *ranges, int64 place)
{
	const PlaceRange *range = place_ranges_from(ranges, place);

	return range != NULL && range->first <= place;
}
