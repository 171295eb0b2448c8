/*
 * The results of materializing readers.  Values are kept as text, which means
 * the same after a dump, an upgrade or a change of encoding.  A block is
 * deleted by the chunk that commits its last row.
 */

CREATE SEQUENCE stride.materialized_result_id;

CREATE TABLE stride.materialized_block (
	result_id bigint NOT NULL,
	first_row bigint NOT NULL,
	end_row bigint NOT NULL,		-- the first of the next block
	job_id bigint NOT NULL,
	instance_id bigint NOT NULL,
	fields text[] NOT NULL,			-- row after row
	PRIMARY KEY (result_id, end_row)
);
CREATE INDEX ON stride.materialized_block (instance_id);

-- Each block is read once, which does not repay compressing it.
ALTER TABLE stride.materialized_block ALTER fields SET STORAGE EXTERNAL;

