# conda-forge's servers name conda's own compiler.  Where that is absent, use
# the system's, which may lack one of its warnings and, with glibc 2.26 or
# later, a header that is now part of locale.h.

ifneq ($(findstring -conda-linux-,$(CC)),)

# Their iconv.h hides the C library's.
SHLIB_LINK += -liconv

ifeq ($(shell command -v $(firstword $(CC))),)

CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS += -idirafter build/conda

$(OBJS): | build/conda/xlocale.h

build/conda/xlocale.h:
	$(MKDIR_P) $(@D)
	echo '#include <locale.h>' > $@

endif
endif
