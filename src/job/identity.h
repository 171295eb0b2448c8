/*
 * identity.h
 *		The key that tells one instance of a job from another.
 */
#ifndef STRIDE_JOB_IDENTITY_H
#define STRIDE_JOB_IDENTITY_H

#include "utils/uuid.h"

#include "query/bindings.h"

/* Of those parameters that "identity" has as members. */
extern pg_uuid_t identity_key(const Bindings *params, Jsonb *identity);

#endif							/* STRIDE_JOB_IDENTITY_H */
