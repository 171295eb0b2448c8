EXTENSION = pg_stride
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(srcdir)/pg_stride.control)

srcdir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
in_srcdir = $(patsubst $(srcdir)/%,%,$(sort $(wildcard $(addprefix $(srcdir)/,$(1)))))

MODULE_big = pg_stride
OBJS = $(patsubst %.c,%.o,$(call in_srcdir,src/*.c src/*/*.c src/*/*/*.c))
PGFILEDESC = "pg_stride - batch jobs inside the database"
PG_CPPFLAGS = -I$(srcdir)/src -DSTRIDE_VERSION='"$(EXTVERSION)"'

SCRIPT_PARTS = $(call in_srcdir,src/sql/[0-9]*.sql)
DATA_built = pg_stride--$(EXTVERSION).sql
DATA = $(call in_srcdir,src/sql/pg_stride--*--*.sql)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(call in_srcdir,src/*.h src/*/*.h src/*/*/*.h)

$(DATA_built): $(SCRIPT_PARTS)
	cat $^ > $@
