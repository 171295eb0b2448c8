package peer;

import java.math.BigDecimal;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.LocalDate;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;

import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.job.JobInterruptedException;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.core.step.StepExecution;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.ExecutionContext;
import org.springframework.batch.infrastructure.item.ItemProcessor;
import org.springframework.batch.infrastructure.item.ItemReader;
import org.springframework.batch.infrastructure.item.ItemWriter;
import org.springframework.batch.infrastructure.item.database.builder.JdbcCursorItemReaderBuilder;
import org.springframework.core.task.SimpleAsyncTaskExecutor;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.RowMapper;

/** The timed jobs, "copy" and "update", over one range of keys for each thread. */
final class TradeJob {
    private record Trade(long id, String isin, int qty, BigDecimal price, LocalDate day) {
    }

    private record Amount(long id, String isin, BigDecimal amount, LocalDate day) {
    }

    private record Quantity(long id, int qty) {
    }

    private final Batch batch;
    private final Map<String, String> request;
    private final String source;
    private final int chunkSize;

    TradeJob(Batch batch, Map<String, String> request) {
        this.batch = batch;
        this.request = request;
        source = request.get("source");
        chunkSize = Integer.parseInt(request.get("chunk"));
    }

    JobExecution run() throws Exception {
        Step manager = new StepBuilder("trades", batch.repository).partitioner("range", this::ranges)
                .gridSize(Integer.parseInt(request.get("threads"))).taskExecutor(new SimpleAsyncTaskExecutor())
                .step(new RangeStep()).build();
        JobExecution execution = batch.run(manager, UUID.randomUUID().toString());
        execution.getAllFailureExceptions().forEach(Throwable::printStackTrace);
        return execution;
    }

    private Map<String, ExecutionContext> ranges(int count) {
        long last = new JdbcTemplate(batch.pool).queryForObject("SELECT max(id) FROM " + source, Long.class);
        Map<String, ExecutionContext> ranges = new HashMap<>();
        for (int i = 0; i < count; i++) {
            String condition = "id > " + last * i / count + " AND id <= " + last * (i + 1) / count;
            ranges.put("range" + i, new ExecutionContext(Map.of("condition", condition)));
        }
        return ranges;
    }

    /** Gives each partition a reader of its own, without the proxy that step scope puts on every read. */
    private final class RangeStep implements Step {
        @Override
        public String getName() {
            return "range";
        }

        @Override
        public void execute(StepExecution execution) throws JobInterruptedException {
            String condition = execution.getExecutionContext().getString("condition");
            Step step;
            try {
                step = request.get("job").equals("copy") ? copy(condition) : update(condition);
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
            step.execute(execution);
        }
    }

    private Step copy(String condition) throws Exception {
        return chunkStep(reader("id, isin, qty, price, d", condition, TradeJob::trade),
                trade -> new Amount(trade.id(), trade.isin(), trade.price().multiply(BigDecimal.valueOf(trade.qty())),
                        trade.day()),
                batch.<Amount>batchWriter("INSERT INTO " + request.get("target") + " VALUES (?, ?, ?, ?)",
                        (item, insert) -> {
                            insert.setLong(1, item.id());
                            insert.setString(2, item.isin());
                            insert.setBigDecimal(3, item.amount());
                            insert.setObject(4, item.day());
                        }));
    }

    private Step update(String condition) throws Exception {
        return chunkStep(reader("id, qty", condition, (row, number) -> new Quantity(row.getLong(1), row.getInt(2))),
                item -> new Quantity(item.id(), item.qty() + 1),
                batch.<Quantity>batchWriter("UPDATE " + source + " SET qty = ? WHERE id = ?", (item, update) -> {
                    update.setInt(1, item.qty());
                    update.setLong(2, item.id());
                }));
    }

    private static Trade trade(ResultSet row, int number) throws SQLException {
        return new Trade(row.getLong(1), row.getString(2), row.getInt(3), row.getBigDecimal(4),
                row.getObject(5, LocalDate.class));
    }

    private <T> ItemReader<T> reader(String columns, String condition, RowMapper<T> mapper) throws Exception {
        if (request.get("reader").equals("paging")) {
            return batch.pagingReader(source, columns, condition, chunkSize, mapper);
        }
        // The driver streams a result only inside a transaction.
        return new JdbcCursorItemReaderBuilder<T>().name("reader").dataSource(batch.pool).connectionAutoCommit(false)
                .sql("SELECT " + columns + " FROM " + source + " WHERE " + condition + " ORDER BY id")
                .fetchSize(chunkSize).verifyCursorPosition(false).rowMapper(mapper).build();
    }

    private <I, O> Step chunkStep(ItemReader<I> reader, ItemProcessor<I, O> processor, ItemWriter<O> writer) {
        return new StepBuilder("range", batch.repository).<I, O>chunk(chunkSize).transactionManager(batch.transactions)
                .reader(reader).processor(processor).writer(writer).build();
    }
}
