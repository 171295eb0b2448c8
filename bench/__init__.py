"""pg_stride's benchmark; README.md in this directory says how to run and extend it."""
