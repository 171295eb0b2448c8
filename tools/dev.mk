# Goals for developers; see docs/development.md.

DEVELOPER_GOALS = test test-matrix test-packages test-upgrade test-live-update lint deb dist bench bench-docs oracle demo
.PHONY: $(DEVELOPER_GOALS) tidy

test: $(if $(TESTS),,lint)
	$(srcdir)/tools/run-tests $(TESTS)

test-matrix:
	$(srcdir)/tools/for-each-server $(addprefix -v ,$(VERSIONS)) $(srcdir)/tools/run-tests $(TESTS)

test-upgrade:
	$(srcdir)/tools/test-upgrade $(FROM)

lint test-packages test-live-update:
	$(srcdir)/tools/$@

deb dist:
	$(srcdir)/tools/make-$@

bench:
	$(srcdir)/bench/run bench $(BENCH)

bench-docs:
	$(srcdir)/bench/run bench.publish

oracle:
	$(srcdir)/bench/run bench.oracle $(ORACLE)

demo:
	cd $(srcdir)/demo && ../tools/with-cluster sh -c 'psql --quiet <segmentation.sql'

# Run by tools/lint in a build directory.  An object is rebuilt whenever one of
# its headers changes, so it stands for all that clang-tidy reads.
tidy: $(OBJS:.o=.tidy)

%.tidy: %.c %.o $(srcdir)/.clang-tidy
	clang-tidy --quiet $< -- -isystem $(includedir_server) $(CPPFLAGS) -DUSE_ASSERT_CHECKING -fno-caret-diagnostics
	touch $@
