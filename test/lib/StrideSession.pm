# A connection that stays open, for tests that hold locks or send many queries.
# An error is thrown as a hash of its sqlstate, message, detail and hint.
package StrideSession;

use strict;
use warnings FATAL => 'all';

use DBD::Pg qw(:async);
use DBI;
use Carp;
use IO::Select;

sub new
{
	my ($class, $node, $database) = @_;
	my $dbh = DBI->connect('dbi:Pg:' . $node->connstr($database // 'postgres'),
		'postgres', '', { RaiseError => 1, PrintError => 0, PrintWarn => 0, HandleError => \&throw });

	return bless { dbh => $dbh, pid => $dbh->{pg_pid} }, $class;
}

sub throw
{
	my ($text, $handle) = @_;

	return 1 if $text =~ /DESTROY failed/;

	my $dbh = $handle->{Type} eq 'st' ? $handle->{Database} : $handle;

	croak $text unless $dbh->{Active};
	die bless {
		sqlstate => $handle->state,
		message => $dbh->pg_error_field('message_primary') // $text,
		detail => $dbh->pg_error_field('message_detail') // '',
		hint => $dbh->pg_error_field('message_hint') // ''
	  },
	  'StrideSession::Error';
}

# run(SQL): any number of statements.
sub run
{
	my ($self, $sql) = @_;

	$self->{dbh}->do($sql);
	return;
}

# error_of(SQL): runs it, and returns its error if it has one.
sub error_of
{
	my ($self, $sql) = @_;

	return eval { $self->run($sql); 1 } ? undef : $@;
}

# rows(query, parameters...): a list of arrays.
sub rows
{
	my ($self, $query, @parameters) = @_;
	my $dbh = $self->{dbh};

	return @{ $dbh->selectall_arrayref(@parameters ? $dbh->prepare_cached($query) : $query, undef, @parameters) };
}

# value(query, parameters...): the first column of the first row.
sub value
{
	my ($self, @arguments) = @_;
	my ($row) = $self->rows(@arguments);

	return $row ? $row->[0] : undef;
}

# rows_while(statement, code): as rows(), but calls the code about once a
# millisecond until the statement has ended.
sub rows_while
{
	my ($self, $statement, $meanwhile) = @_;
	my $sth = $self->{dbh}->prepare($statement, { pg_async => PG_ASYNC, pg_direct => 1 });
	my $socket = IO::Select->new($self->{dbh}{pg_socket});

	$sth->execute;
	until ($sth->pg_ready)
	{
		$meanwhile->() unless $socket->can_read(0.001);
	}
	$sth->pg_result;
	return $sth->{NUM_OF_FIELDS} ? @{ $sth->fetchall_arrayref } : ();
}

package StrideSession::Error;    ## no critic (ProhibitMultiplePackages)

use overload '""' => sub { "$_[0]{sqlstate}: $_[0]{message}" }, fallback => 1;

1;
