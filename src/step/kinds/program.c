/*
 * program.c
 *		Running an operating-system program in a process group of its own.
 *
 * A worker that is killed, or that the postmaster ends after a crash, runs no
 * cleanup.  So the group has a leader, a process that waits for the end of a
 * pipe that only the worker holds open, and then kills the group.  It is a
 * shell with a fixed script, since a plain fork would stay attached to shared
 * memory and could keep the server from restarting.  While we have not reaped
 * it, the group's id cannot pass to anyone else.
 */
#include "postgres.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "step/kinds/program.h"

#define KEPT_OUTPUT_BYTES	(64 * 1024)
#define TERMINATE_GRACE_MS	5000
#define POLL_MS				100

/* Once its output has ended, a program is usually about to exit. */
#define EXIT_POLL_MS		5

/* A pipe holds at most this many reads, unless the system's limit was raised. */
#define MAX_FINAL_READS		16

#define DESCRIPTOR_DIRECTORY "/dev/fd"
#define STANDARD_FILE_COUNT 3
#define NO_FILE				(-1)

typedef struct Pipe
{
	int			read_end;
	int			write_end;
} Pipe;

typedef struct ProcessGroup
{
	pid_t		leader;			/* 0 before it starts, and once reaped */
	pid_t		child;			/* likewise */
	int			wait_status;	/* of the child */
	int			null_device;
	Pipe		to_leader;		/* nothing is written; the leader waits for its end */
	Pipe		start_errors;
	Pipe		streams[PROGRAM_STREAM_COUNT];
	StringInfoData output[PROGRAM_STREAM_COUNT];
} ProcessGroup;

typedef struct Launch
{
	char	  **arguments;
	char	  **environment;
	const char *directory;
	int			files[STANDARD_FILE_COUNT];
	bool		ignores_signals;
} Launch;

/* What a child that could not start tells us. */
typedef struct StartError
{
	bool		in_directory;
	int			number;
} StartError;

static char **
string_array(List *strings)
{
	char	  **array = palloc0((list_length(strings) + 1) * sizeof(char *));

	for (int i = 0; i < list_length(strings); i++)
		array[i] = list_nth(strings, i);
	return array;
}

static void
close_file(int *file)
{
	if (*file != NO_FILE)
		close(*file);
	*file = NO_FILE;
}

static void
close_pipe(Pipe *ends)
{
	close_file(&ends->read_end);
	close_file(&ends->write_end);
}

static void
open_pipe(Pipe *ends)
{
	int			files[2];

	if (pipe(files) != 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not create pipe for a command: %m")));
	*ends = (Pipe) {files[0], files[1]};
}

static int
highest_open_file(void)
{
	DIR		   *directory = AllocateDir(DESCRIPTOR_DIRECTORY);
	struct dirent *entry;
	long		highest = 0;

	while ((entry = ReadDir(directory, DESCRIPTOR_DIRECTORY)) != NULL)
		highest = Max(highest, strtol(entry->d_name, NULL, 10));
	FreeDir(directory);
	return (int) highest;
}

/* Runs in the new process, with all signals blocked. */
pg_noreturn static void
become_program(const Launch *launch, pid_t group, int highest_file, int error_file)
{
	StartError	error = {0};
	sigset_t	no_signals;
	bool		ready = setpgid(0, group) == 0 && fcntl(error_file, F_SETFD, FD_CLOEXEC) == 0;

	for (int file = 0; ready && file < STANDARD_FILE_COUNT; file++)
		ready = dup2(launch->files[file], file) >= 0;
	for (int file = STANDARD_FILE_COUNT; file <= highest_file; file++)
		if (file != error_file)
			close(file);
	for (int number = 1; number < NSIG; number++)
		(void) signal(number, launch->ignores_signals ? SIG_IGN : SIG_DFL);
	sigemptyset(&no_signals);
	sigprocmask(SIG_SETMASK, &no_signals, NULL);
	environ = launch->environment;

	error.in_directory = ready && chdir(launch->directory) != 0;
	if (ready && !error.in_directory)
		execvp(launch->arguments[0], launch->arguments);
	error.number = errno;
	_exit(write(error_file, &error, sizeof(error)) < 0 ? 126 : 127);
}

/* A successful exec closes the pipe with nothing written. */
static void
await_start(ProcessGroup *group, const Launch *launch)
{
	StartError	error;
	ssize_t		length;

	close_file(&group->start_errors.write_end);
	while ((length = read(group->start_errors.read_end, &error, sizeof(error))) < 0 && errno == EINTR)
		CHECK_FOR_INTERRUPTS();
	close_pipe(&group->start_errors);
	if (length != sizeof(error))
		return;

	errno = error.number;
	if (error.in_directory)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not change to working directory \"%s\": %m", launch->directory)));
	ereport(ERROR,
			(errcode_for_file_access(),
			 errmsg("could not execute program \"%s\": %m", launch->arguments[0]),
			 errhint("The first element of argv is the program alone: a path, or a name to look for "
					 "in the command's own PATH.")));
}

static void
start_process(ProcessGroup *group, const Launch *launch, pid_t *pid)
{
	sigset_t	all_signals;
	sigset_t	saved_mask;
	int			highest_file;
	pid_t		started;

	open_pipe(&group->start_errors);
	highest_file = highest_open_file();

	/* The server's handlers must not run in the new process. */
	sigfillset(&all_signals);
	sigprocmask(SIG_SETMASK, &all_signals, &saved_mask);
	started = fork();
	if (started == 0)
		become_program(launch, group->leader, highest_file, group->start_errors.write_end);
	sigprocmask(SIG_SETMASK, &saved_mask, NULL);
	if (started < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				 errmsg("could not fork process for a command: %m")));
	*pid = started;
	await_start(group, launch);
}

static void
start_leader(ProcessGroup *group)
{
	Launch		launch = {
		.arguments = string_array(list_make3("/bin/sh", "-c", "read line; kill -s KILL 0")),
		.environment = string_array(NIL),
		.directory = "/",
		.files = {group->to_leader.read_end, group->null_device, group->null_device},
		.ignores_signals = true,
	};

	start_process(group, &launch, &group->leader);
}

static void
start_child(ProcessGroup *group, const Program *program)
{
	Launch		launch = {
		.arguments = string_array(program->arguments),
		.environment = string_array(program->environment),
		.directory = program->directory,
		.files = {group->null_device, group->streams[PROGRAM_STDOUT].write_end,
		group->streams[PROGRAM_STDERR].write_end},
	};

	start_process(group, &launch, &group->child);
	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
		close_file(&group->streams[i].write_end);
}

static void
read_stream(int *file, StringInfo output)
{
	ssize_t		length;

	enlargeStringInfo(output, KEPT_OUTPUT_BYTES);
	length = read(*file, output->data + output->len, (size_t) KEPT_OUTPUT_BYTES);
	if (length == 0 || (length < 0 && errno != EINTR))
		close_file(file);
	output->len += (int) Max(length, 0);
	if (output->len > KEPT_OUTPUT_BYTES)
	{
		memmove(output->data, output->data + output->len - (size_t) KEPT_OUTPUT_BYTES,
				(size_t) KEPT_OUTPUT_BYTES);
		output->len = KEPT_OUTPUT_BYTES;
	}
	output->data[output->len] = '\0';
}

/* Returns false if no output came in time.  A signal ends the wait. */
static bool
collect_output(ProcessGroup *group, int timeout_ms)
{
	struct pollfd files[PROGRAM_STREAM_COUNT];

	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
		files[i] = (struct pollfd) {group->streams[i].read_end, POLLIN, 0};
	if (files[PROGRAM_STDOUT].fd == NO_FILE && files[PROGRAM_STDERR].fd == NO_FILE)
		timeout_ms = Min(timeout_ms, EXIT_POLL_MS);
	if (poll(files, PROGRAM_STREAM_COUNT, timeout_ms) <= 0)
		return false;
	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
		if (files[i].revents != 0)
			read_stream(&group->streams[i].read_end, &group->output[i]);
	return true;
}

/* Waits a short while, and returns true if the child has exited. */
static bool
await_exit(ProcessGroup *group)
{
	collect_output(group, POLL_MS);
	CHECK_FOR_INTERRUPTS();
	if (!PostmasterIsAlive())
		proc_exit(1);
	if (waitpid(group->child, &group->wait_status, WNOHANG) == group->child)
		group->child = 0;
	return group->child == 0;
}

static ProgramEnd
supervise(ProcessGroup *group, const Program *program)
{
	TimestampTz since = GetCurrentTimestamp();
	ProgramEnd	end = PROGRAM_EXITED;

	while (end == PROGRAM_EXITED)
	{
		if (await_exit(group))
			return end;
		if (program->should_stop(program->arg))
			end = PROGRAM_STOPPED;
		else if (program->timeout_ms > 0 &&
				 TimestampDifferenceExceeds(since, GetCurrentTimestamp(), (int) program->timeout_ms))
			end = PROGRAM_TIMED_OUT;
	}

	kill(-group->leader, SIGTERM);
	since = GetCurrentTimestamp();
	while (!await_exit(group) && !TimestampDifferenceExceeds(since, GetCurrentTimestamp(), TERMINATE_GRACE_MS))
		continue;
	return end;
}

static void
kill_and_reap(pid_t *pid)
{
	if (*pid != 0 && kill(*pid, SIGKILL) == 0)
	{
		while (waitpid(*pid, NULL, 0) < 0 && errno == EINTR)
			continue;
	}
	*pid = 0;
}

static void
end_group(int code, Datum arg)
{
	ProcessGroup *group = (ProcessGroup *) DatumGetPointer(arg);

	if (group->leader != 0)
		kill(-group->leader, SIGKILL);

	/* The child may have left the group. */
	kill_and_reap(&group->child);
	kill_and_reap(&group->leader);
	close_file(&group->null_device);
	close_pipe(&group->to_leader);
	close_pipe(&group->start_errors);
	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
		close_pipe(&group->streams[i]);
}

/* Each byte that text cannot hold becomes a question mark. */
static char *
as_valid_text(StringInfo output)
{
	for (int done = 0; done < output->len;)
	{
		done += pg_encoding_verifymbstr(GetDatabaseEncoding(), output->data + done, output->len - done);
		if (done < output->len)
			output->data[done++] = '?';
	}
	return output->data;
}

static ProgramEnd
start_and_supervise(ProcessGroup *group, const Program *program)
{
	ProgramEnd	end;

	group->null_device = BasicOpenFile(DEVNULL, O_RDWR);
	if (group->null_device < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open file \"%s\": %m", DEVNULL)));
	open_pipe(&group->to_leader);
	start_leader(group);
	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
		open_pipe(&group->streams[i]);
	start_child(group, program);
	end = supervise(group, program);

	/* Bounded, since a process that it left behind may go on writing. */
	for (int i = 0; i < MAX_FINAL_READS && collect_output(group, 0); i++)
		continue;
	return end;
}

ProgramResult
program_run(const Program *program)
{
	ProcessGroup *group = palloc0(sizeof(ProcessGroup));
	ProgramResult *result = palloc0(sizeof(ProgramResult));

	group->null_device = NO_FILE;
	group->to_leader = group->start_errors = (Pipe) {NO_FILE, NO_FILE};
	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
	{
		group->streams[i] = (Pipe) {NO_FILE, NO_FILE};
		initStringInfo(&group->output[i]);
	}

	PG_ENSURE_ERROR_CLEANUP(end_group, PointerGetDatum(group));
	{
		result->end = start_and_supervise(group, program);
	}
	PG_END_ENSURE_ERROR_CLEANUP(end_group, PointerGetDatum(group));
	end_group(0, PointerGetDatum(group));

	result->wait_status = group->wait_status;
	for (int i = 0; i < PROGRAM_STREAM_COUNT; i++)
		result->output[i] = as_valid_text(&group->output[i]);
	return *result;
}
