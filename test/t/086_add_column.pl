# The recipe of docs/migrations.md that adds a NOT NULL column.
use strict;
use warnings FATAL => 'all';

use RecipeTest;
use Test::More;

my $recipe = RecipeTest->new(
	'add_cents',
	result => q{
		SELECT concat_ws(' ', attnotnull, (SELECT bool_and(cents = total * 100) FROM orders),
						 (SELECT count(*) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c'))
		FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attname = 'cents'},
	expected => 't t 0');

$recipe->test_all;

$recipe->test_as_written('once more');

my $schema = $recipe->schema;

$recipe->value("SELECT stride.start_next('add_cents')");
like($recipe->outcome, qr/"cents" .* already exists/, 'a second run finds the column there');
$recipe->abandon;
is($recipe->schema, $schema, 'and abandoning that run does not drop it');

done_testing();
