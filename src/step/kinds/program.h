/*
 * program.h
 *		Running an operating-system program in a process group of its own.
 */
#ifndef STRIDE_STEP_KINDS_PROGRAM_H
#define STRIDE_STEP_KINDS_PROGRAM_H

#include "nodes/pg_list.h"

/* POSIX has no header for it; only some systems declare it. */
extern char **environ;			/* NOLINT(readability-redundant-declaration) */

typedef enum ProgramStream
{
	PROGRAM_STDOUT,
	PROGRAM_STDERR
} ProgramStream;

#define PROGRAM_STREAM_COUNT (PROGRAM_STDERR + 1)

typedef enum ProgramEnd
{
	PROGRAM_EXITED,				/* by itself, or by a signal that we did not send */
	PROGRAM_TIMED_OUT,
	PROGRAM_STOPPED
} ProgramEnd;

typedef struct Program
{
	List	   *arguments;		/* strings; the first names the program */
	List	   *environment;	/* all of it, as "name=value" */
	const char *directory;
	int64		timeout_ms;		/* 0 for none */
	bool		(*should_stop) (void *arg);
	void	   *arg;
} Program;

typedef struct ProgramResult
{
	ProgramEnd	end;
	int			wait_status;

	/* The end of what it wrote, valid in the database's encoding. */
	char	   *output[PROGRAM_STREAM_COUNT];
} ProgramResult;

/* However this ends, and even if we are killed, no process of the group is left. */
extern ProgramResult program_run(const Program *program);

#endif							/* STRIDE_STEP_KINDS_PROGRAM_H */
