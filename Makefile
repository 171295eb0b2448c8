EXTENSION = pg_stride
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(srcdir)/pg_stride.control)

srcdir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
in_srcdir = $(patsubst $(srcdir)/%,%,$(sort $(wildcard $(addprefix $(srcdir)/,$(1)))))

MODULE_big = pg_stride
OBJS := $(patsubst %.c,%.o,$(call in_srcdir,src/*.c src/*/*.c src/*/*/*.c))
PGFILEDESC = "pg_stride - batch jobs inside the database"
PG_CPPFLAGS = -I$(srcdir)/src -DSTRIDE_VERSION='"$(EXTVERSION)"'

# Export only the entry points, as PGXS does by itself from PostgreSQL 16 on.
PG_CPPFLAGS += -D'PGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -fvisibility=hidden -MMD -MP

# On Linux, iconv is part of the C library.
SHLIB_LINK = -lz -lzstd $(if $(filter linux,$(PORTNAME)),,-liconv)

SCRIPT_PARTS := $(call in_srcdir,src/sql/[0-9]*.sql)
DATA_built = pg_stride--$(EXTVERSION).sql
DATA := $(call in_srcdir,src/sql/pg_stride--*--*.sql)

REGRESS := $(basename $(notdir $(call in_srcdir,sql/*.sql)))
REGRESS_OPTS = --load-extension=pg_stride
ISOLATION := $(basename $(notdir $(call in_srcdir,test/specs/*.spec)))
ISOLATION_OPTS = --load-extension=pg_stride --inputdir=$(srcdir)/test

EXTRA_CLEAN = $(OBJS:.o=.d) $(OBJS:.o=.tidy) build

PG_CONFIG ?= pg_config

.DEFAULT_GOAL = all
include $(srcdir)/tools/dev.mk

# The developer's goals install what they lack, so they must work without PGXS.
ifneq ($(filter-out $(DEVELOPER_GOALS),$(or $(MAKECMDGOALS),all)),)

# Unless the caller names a server, the tests run on a temporary cluster of the
# installed files.
ifeq ($(PGHOST)$(PGPORT)$(PGSERVICE),)
NO_INSTALLCHECK = 1
installcheck:
	PG_CONFIG='$(PG_CONFIG)' $(srcdir)/tools/with-cluster --installed $(MAKE) -f $(srcdir)/Makefile installcheck
endif

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error "$(PG_CONFIG)" did not locate PGXS: install PostgreSQL's server headers (on Debian, postgresql-server-dev-VERSION), or set PG_CONFIG)
endif
include $(PGXS)
include $(srcdir)/tools/conda.mk

# A full VPATH would also find objects built in the source tree for another server.
VPATH =
vpath %.c $(srcdir)
vpath %.control $(srcdir)

-include $(OBJS:.o=.d)
$(OBJS): $(EXTENSION).control | object-directories
$(OBJS:.o=.bc): %.bc: %.o

.PHONY: object-directories
object-directories:
	@$(MKDIR_P) $(sort $(dir $(OBJS)))

# The directory is a prerequisite so that removing a part also counts as a change.
$(DATA_built): $(addprefix $(srcdir)/,src/sql/assemble.awk src/sql/options.txt $(SCRIPT_PARTS) src/sql)
	awk -f $(filter %.awk %.txt %.sql,$^) > $@

endif
