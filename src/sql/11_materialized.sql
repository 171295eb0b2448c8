/*
 * The lists of rows that steps store as they begin, in the form that
 * rows/row_block.c describes.  A block is deleted by the chunk that commits its
 * last row.
 */

CREATE SEQUENCE stride.materialized_result_id;

CREATE TABLE stride.materialized_block (
	result_id bigint NOT NULL,
	first_row bigint NOT NULL,
	end_row bigint NOT NULL,		-- the first of the next block
	job_id bigint NOT NULL,
	instance_id bigint NOT NULL,
	fields text[] NOT NULL,			-- row after row
	window_end bigint NOT NULL,		-- the row after the last pass over the same pages
	packed bytea,
	PRIMARY KEY (result_id, end_row)
);
CREATE INDEX ON stride.materialized_block (instance_id);

-- Each block is read once, which does not repay compressing it.
ALTER TABLE stride.materialized_block ALTER fields SET STORAGE EXTERNAL, ALTER packed SET STORAGE EXTERNAL;

