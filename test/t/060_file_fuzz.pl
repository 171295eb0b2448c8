# Random files against a second statement of the CSV rules, written as regular
# expressions; and noise, which every reader must survive.  FUZZ_SEED and
# FUZZ_ROUNDS choose a longer run.
use strict;
use warnings FATAL => 'all';

use Encode qw(decode encode FB_CROAK LEAVE_SRC);
use IPC::Run ();
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $first_seed = $ENV{FUZZ_SEED} // 1;
my $rounds = $ENV{FUZZ_ROUNDS} // 8;

my $node = new_node('fuzz');
my $directory = PostgreSQL::Test::Utils::tempdir;

sub pick
{
	my (@choices) = @_;
	return $choices[ rand @choices ];
}

sub random_field
{
	my ($delimiter, $escape) = @_;
	my @inside = ('a', 'bc', ' ', "\xC3\xA9", $delimiter, "\n", "\r\n", "$escape\"", "$escape$escape");

	return pick('', 'x', 'word', ' y ', '5"', '\\.', '#') if rand() < 0.6;
	my $length = rand() < 0.0001 ? 45_000 : rand 6;
	return pick('', '', ' ') . '"' . join('', map { pick(@inside) } 1 .. $length) . '"';
}

# Sound records, with noise thrown at them.
sub random_file
{
	my ($delimiter, $escape, $noise) = @_;
	my @noise = ('"', '"', '""', $delimiter, "\n", "\r", ' ', '\\', "\0", "\xFF", "\xC3");
	my $text = "first${delimiter}line${delimiter}\n";

	$text .= join($delimiter, map { random_field($delimiter, $escape) } 1 .. 3) . pick("\n", "\n", "\r\n", "\n\n")
	  while length $text < 200_000;
	substr($text, 12 + rand(length($text) - 12), rand 2, pick(@noise)) for 1 .. $noise;
	return substr($text, 0, length($text) - int rand 4);
}

sub is_text
{
	my ($bytes) = @_;
	return $bytes !~ /\0/ && eval { decode('UTF-8', $bytes, FB_CROAK | LEAVE_SRC); 1 };
}

# The record's values in hex, 'bad', or nothing for an empty row.
sub expected_record
{
	my ($line, $delimiter, $escape, $quoted) = @_;
	my (@values, $filled);

	return 'bad' unless is_text($line);
	for (my $rest = $delimiter . $line; $rest ne '';)
	{
		return 'bad' unless $rest =~ s/^\Q$delimiter\E(?: *"($quoted)" *|(?! *")([^$delimiter]*))(?=\Q$delimiter\E|\z)//;
		my ($inside, $bare) = ($1, $2);
		my $value = $bare // $inside =~ s/\Q$escape\E(["\Q$escape\E])/$1/gr;

		$filled ||= $value =~ /[^ \t]/ || (defined $inside && !@values && $rest eq '');
		push @values, defined $bare && $bare eq '' ? 'null' : unpack('H*', $value);
	}
	return if !$filled;
	return @values == 3 ? join(':', @values) : 'bad';
}

# Returns the items, the bad lines, and the line of an unclosed quote.
sub expected_result
{
	my ($text, $delimiter, $escape) = @_;
	my $quoted = $escape eq '"' ? qr/(?:[^"]++|"")*+/ : qr/(?:[^"\\]++|\\["\\]?+)*+/;
	my $field = qr/ *"$quoted" *+(?:\r[^$delimiter\n]*+)?+(?![^$delimiter\n])|(?! *")[^$delimiter\n]*+/;
	my ($number, @items, @bad) = (1);

	while ($text =~ /\G(?!\z)((?:(?:$field)\Q$delimiter\E)*+(?:$field|(?= *"$quoted")[^\n]*+))(?:\n|\z)/gc)
	{
		my $line = $1;
		my $result = expected_record($line =~ s/\r+\z//r, $delimiter, $escape, $quoted);

		push @items, $result if defined $result && $result ne 'bad';
		push @bad, $number if defined $result && $result eq 'bad';
		$number += 1 + $line =~ tr/\n//;
	}
	return (\@items, \@bad, (pos($text) // 0) < length $text ? $number : undef);
}

# Stores the bytes, compressed as the name says.
sub store
{
	my ($path, $bytes) = @_;
	my $program = $path =~ /\.gz$/ ? 'gzip' : $path =~ /\.zst$/ ? 'zstd' : 'cat';

	IPC::Run::run([$program], '<', \$bytes, '>', $path) or die "$program failed";
	return;
}

# The same text in UTF-16, with half a character for each byte that is not UTF-8.
sub in_utf16
{
	my ($bytes) = @_;
	my $text = decode('UTF-8', $bytes, sub { "\x{E000}" });

	return pack('v*', 0xFEFF, map { $_ == 0xE000 ? 0xDC00 : $_ } unpack('v*', encode('UTF-16LE', $text)));
}

$node->safe_psql('postgres', 'CREATE TABLE got (n bigserial, a text, b text, c text)');

for my $seed ($first_seed .. $first_seed + $rounds - 1)
{
	srand $seed;
	my ($delimiter, $escape) = (pick(',', ';', "\t"), pick('"', '"', '\\'));
	my $text = random_file($delimiter, $escape, pick(0, 30, 300, 3000));
	my ($items, $bad, $unclosed) = expected_result($text, $delimiter, $escape);
	my $workers = 1 + $seed % 2;
	my $chunk_size = pick(37, 1000, 100_000);
	my $path = "$directory/$seed" . pick('', '', '.gz', '.zst');
	my $encoding = pick('UTF-8', 'UTF-8', 'UTF-16');

	store($path, $encoding eq 'UTF-16' ? in_utf16($text) : $text);
	$node->safe_psql(
		'postgres', qq{
		TRUNCATE got;
		SELECT stride.define_job('$seed', ARRAY[stride.chunk('load',
			stride.csv_reader('$path', 'a text, b text, c text', header => false, encoding => '$encoding',
							  delimiter => '$delimiter', escape => '$escape', raw => true),
			stride.table_writer('got'), skip_limit => 100000, workers => $workers, chunk_size => $chunk_size)])});
	my $id = start_job($node, $seed);

	is(final_status($node, $id), defined $unclosed ? 'FAILED' : 'COMPLETED', "seed $seed: status");
	if (defined $unclosed)
	{
		like($node->safe_psql('postgres', "SELECT error_message FROM stride.job_executions WHERE id = $id"),
			qr/unclosed quote .* line $unclosed of/, "seed $seed: line of the unclosed quote");

		# A failure stops the other worker wherever it is, and a file that must be converted is first read through.
		next if $workers > 1 || $path =~ /\.\w+$/ || $encoding ne 'UTF-8';
	}

	my $hex = join(', ', map { "coalesce(encode(convert_to($_, 'UTF8'), 'hex'), 'null')" } qw(a b c));
	my @got = split /\n/, $node->safe_psql('postgres', "SELECT concat_ws(':', $hex) FROM got ORDER BY n");
	my @skipped = split /\n/, $node->safe_psql('postgres',
		"SELECT line_number FROM stride.skipped_items WHERE job_execution_id = $id ORDER BY 1");

	is_deeply($workers > 1 ? [ sort @got ] : \@got, $workers > 1 ? [ sort @$items ] : $items,
		"seed $seed: " . @$items . ' items');
	is_deeply(\@skipped, $bad, "seed $seed: " . @$bad . ' bad lines');
}

$node->safe_psql('postgres', 'CREATE TYPE stay AS (guest jsonb, nights daterange[], at time)');

my @formats = (
	{
		reader => q{csv_reader(%s, 'n int, d date[], s stay, t text', escape => '\', thousands_separator => ','},
		first => "sep=;\nn;d;s;t;unused\n",
		line => qq{1,000.0;{2026-04-03,"3 Apr 2026"};"(1,\\"{\\\\\\"[2026-04-03,)\\\\\\"}\\",10:30)";'=a\\;\xC3\xA9;\\N\n}
	},
	{
		reader => q{jsonl_reader(%s, 'n int, d date[], s stay, t text'},
		first => '',
		line => qq{{"n":1e1,"d":[["2026-04-03"],[null]],"s":{"guest":[{}],"nights":["empty"]},"T\\u00e9":0,"t":"\\"\xC3\xA9"}\n}
	},
	{
		reader => q{fixed_width_reader(%s, 'n numeric, d date, t text', '{6,10,3}', skip_last_lines => 2},
		first => '',
		line => " -1.502026-04-03a\xC3\xA9b\n"
	});

# Noise makes bad lines, or at worst an unclosed quote.  Damage fails the step before it reads anything.
for my $seed ($first_seed .. $first_seed + $rounds - 1)
{
	for my $number (0 .. $#formats)
	{
		srand $seed * 3 + $number;
		my $format = $formats[$number];
		my $text = $format->{line} x 1500;
		my $path = "$directory/noise-$seed-$number" . pick('', '.gz', '.zst');
		my $encoding = pick('UTF-8', 'UTF-8', 'UTF-16', 'SJIS', 'cp850', 'ISO-2022-JP');

		substr($text, rand length $text, rand 3, pick(split(//, qq{"\\\n\r\0;,:[]{}()'0 \xFF\x83}), chr rand 256, ''))
		  for 1 .. 2000;
		$text = $format->{first} . $text . $format->{line} x 3;
		store($path, $encoding eq 'UTF-16' ? in_utf16($text) : $text);

		my $is_damaged = $path =~ /\.\w+$/ && rand() < 0.3;
		if ($is_damaged)
		{
			my $bytes = slurp_file($path);

			# The first bytes hold a time and a size of window, which no checksum covers.
			my $place = 10 + rand(length($bytes) - 10);

			substr($bytes, $place, length $bytes, rand() < 0.5 ? '' : substr($bytes, $place) ^ "\xFF");
			unlink $path;
			append_to_file($path, $bytes);
		}
		my $reader = sprintf($format->{reader}, "'$path'");
		$node->safe_psql(
			'postgres', qq{SELECT stride.define_job('$path', ARRAY[stride.chunk('load',
			stride.$reader, encoding => '$encoding'), stride.sql_writer('SELECT items::text FROM items'),
			skip_limit => 100000, workers => 1 + $seed % 2)])});
		my $id = start_job($node, $path);
		final_status($node, $id);
		like(
			$node->safe_psql(
				'postgres', "SELECT status, error_sqlstate, read_count + read_skip_count > 0, error_message
							 FROM stride.step_executions WHERE job_execution_id = $id"),
			$is_damaged ? qr/^FAILED\|22P04\|f/ : qr/^COMPLETED\|\|t|^FAILED\|22P04\|.\|unclosed quote/,
			"seed $seed: noise in format $number, $encoding");
	}
}

done_testing();
