/*
 * pg_stride.h
 *		Settings, limits and SQLSTATEs of the whole extension.
 */
#ifndef PG_STRIDE_H
#define PG_STRIDE_H

#define STRIDE_EXTENSION	"pg_stride"
#define STRIDE_SCHEMA		"stride"

/* Limits; docs/reference.md states each. */
#define MAX_NAME_BYTES			200
#define MAX_STEPS				1000
#define MAX_PARAMETERS			200
#define MAX_NESTING				8
#define MAX_STEP_WORKERS		64
#define MAX_PARTITIONS			100000
#define MAX_CATCH_UP_VALUES		100000
#define MAX_CHUNK_ITEMS			1000000
#define MAX_DEFINITION_BYTES	(16 * 1024 * 1024)
#define MAX_PARAMETER_BYTES		(16 * 1024 * 1024)
#define MAX_CONTEXT_BYTES		(1024 * 1024)
#define MAX_CHUNK_BYTES			(512 * 1024 * 1024)

#define ERRCODE_STRIDE_RUNNING			MAKE_SQLSTATE('S','T','0','0','1')
#define ERRCODE_STRIDE_COMPLETED		MAKE_SQLSTATE('S','T','0','0','2')
#define ERRCODE_STRIDE_ABANDONED		MAKE_SQLSTATE('S','T','0','0','3')
#define ERRCODE_STRIDE_HELD				MAKE_SQLSTATE('S','T','0','0','4')
#define ERRCODE_STRIDE_NOT_RESTARTABLE	MAKE_SQLSTATE('S','T','0','0','5')
#define ERRCODE_STRIDE_NOT_RUNNING		MAKE_SQLSTATE('S','T','0','0','6')
#define ERRCODE_STRIDE_START_LIMIT		MAKE_SQLSTATE('S','T','0','0','7')
#define ERRCODE_STRIDE_STOPPED			MAKE_SQLSTATE('S','T','0','0','8')
#define ERRCODE_STRIDE_WAIT_TIMEOUT		MAKE_SQLSTATE('S','T','0','0','9')
#define ERRCODE_STRIDE_BAD_CHECKPOINT	MAKE_SQLSTATE('S','T','0','1','0')
#define ERRCODE_STRIDE_INTERRUPTED		MAKE_SQLSTATE('S','T','0','1','1')
#define ERRCODE_STRIDE_FLOW_FAILED		MAKE_SQLSTATE('S','T','0','1','2')
#define ERRCODE_STRIDE_UNFINISHED		MAKE_SQLSTATE('S','T','0','1','3')
#define ERRCODE_STRIDE_IRREVERSIBLE		MAKE_SQLSTATE('S','T','0','2','0')

/* In class 23, so that the default skip list covers it. */
#define ERRCODE_STRIDE_ITEM_NOT_APPLIED	MAKE_SQLSTATE('2','3','S','0','1')

/* In class 54, with the other limits. */
#define ERRCODE_STRIDE_CHUNK_TOO_LARGE	MAKE_SQLSTATE('5','4','S','0','1')

typedef enum AutoResume
{
	AUTO_RESUME_OFF,
	AUTO_RESUME_CRASH,
	AUTO_RESUME_ALWAYS
} AutoResume;

extern const char stride_version[];

extern int	stride_max_workers;
extern int	stride_auto_resume;
extern int	stride_history_retention;
extern int	stride_history_runs;
extern bool stride_fast_paths;

#endif							/* PG_STRIDE_H */
